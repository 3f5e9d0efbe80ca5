"""Scoring a compiled program on labelled rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import dspy

from honed.bundles.databases import Whereabouts
from honed.bundles.rebinding import Rebinding
from honed.bundles.toolfile import Tools
from honed.core.errors import InputError
from honed.core.parts import walk
from honed.core.protocols import Metric
from honed.core.run import running
from honed.data.tables import tidy
from honed.evaluation.assisting import OnRoute, by_route
from honed.evaluation.conduct import Conduct, conduct, tool_notes
from honed.evaluation.diagnosis import Diagnosis, diagnose
from honed.evaluation.records import Record, require_some_success
from honed.evaluation.robustness import Change, robustness
from honed.evaluation.routing import Routing, routing
from honed.evaluation.scoring import measure, scoring
from honed.evaluation.statistics import Gain, Summary, compare, summarise
from honed.experiments.grades import caution
from honed.experiments.reading import is_among, rows_for
from honed.experiments.references import bundle_behind, open_bundle, served
from honed.experiments.scorers import Scorer
from honed.models.tab import open_tab
from honed.programs.agent import Agent
from honed.programs.assistant import Assistant
from honed.retrieval.index import snapshot_of
from honed.tools.stock import mark_tools


@dataclass(frozen=True)
class Evaluation(Summary):
    """The result of `honed.evaluate`. Scores are points from 0 to 100."""

    metric: str
    caution: str | None
    """Why the metric may not be one to go by."""
    tuned_rows: int
    """Rows that the program was compiled on. With any, the score flatters it."""
    conduct: Conduct | None
    """How an agent or `tool_call` used its tools."""
    diagnosis: Diagnosis | None
    """For a program that searches: its other scores, and where its wrong answers were lost."""
    routes: dict[str, OnRoute] | None
    """For an assistant: how the rows of each route fared."""
    routing: Routing | None
    """For a router: its accuracy in scope, its recall out of it, its calibration and its confusions."""
    without: dict[str, Gain]
    """With `ablate`, how the score changes when each tool is taken away."""
    robustness: dict[str, Change]
    """With `perturb`, how often answers change under `typos`, other `names` and other `genders`."""
    notes: list[str]
    records: list[Record] = field(repr=False)


def evaluate(
    program: str | Path | dspy.Module,
    data: str | Path,
    *,
    metric: str | Metric | None = None,
    models: Rebinding | None = None,
    tools: Tools | None = None,
    database: Whereabouts | None = None,
    trust: bool = False,
    ablate: bool = False,
    perturb: bool = False,
    seed: int = 0,
) -> Evaluation:
    """Score a reference, or a program from `honed.load`, on a labelled file. `seed` is that of `perturb`."""
    if isinstance(program, dspy.Module):
        if any(each is not None for each in (models, tools, database)):
            raise InputError("This program is loaded already. Give models=, tools= and database= to honed.load.")
        bundle, trusted = bundle_behind(program)
        trust = trust or trusted
    else:
        bundle = open_bundle(program)
        program = served(bundle, models, trust, tools, database)
    mark_tools(program)
    scorer, data, snapshot = Scorer.of(bundle, program, trust, metric), Path(data), snapshot_of(program)
    rows, metric = rows_for(data, bundle.manifest, program, scorer.labelling), scorer.metric
    scorer.check_judge()

    with scoring():
        records = measure(program, rows, metric, f"Scoring {data.name}")
        require_some_success(records)
        without = _ablation(program, records, metric) if ablate else {}
        changes = robustness(program, records, metric, seed) if perturb else {}
    tuned = sum(is_among(row, bundle.tuned) for row in rows)
    notes = [f"The program was compiled on {tuned} of these {len(rows)} rows, which flatters it."] if tuned else []
    if isinstance(program, Assistant):
        known, labels = {*map(tidy, program.router.labels)}, {row.labels.get("label", "oos") for row in rows}
        if new := sorted(each for each in labels if tidy(each) not in known and not program.routes.names(each)):
            usual = program.routes.of(new[0]).name
            notes.append(f"The assistant knows no label {', '.join(new[:5])}, so those rows should go to {usual}.")
    summary = asdict(summarise(records))
    return Evaluation(
        **summary,
        metric=scorer.labelling.metric,
        caution=caution(bundle.manifest.name, scorer.labelling, bundle.ref or f"{bundle.folder} {data}"),
        tuned_rows=tuned,
        conduct=conduct(records),
        diagnosis=diagnose(records, snapshot),
        routes=by_route(records),
        routing=routing(records),
        without=without,
        robustness=changes,
        notes=scorer.notes + notes + error_notes(records) + tool_notes(records),
        records=records,
    )


def _ablation(program: dspy.Module, records: Sequence[Record], metric: Metric) -> dict[str, Gain]:
    def agents(module: dspy.Module) -> list[Agent]:
        return [part for _, part in walk(module) if isinstance(part, Agent)]

    if not agents(program):
        raise InputError("Only an agent has tools of its own to take away. Leave out ablate.")
    changes = {}
    # Most rows never needed the tool, so most replies can be reused.
    with open_tab(None) as tab, running(memo={}, tab=tab):
        for name in dict.fromkeys(name for agent in agents(program) for name in agent.tools().tools):
            for agent in agents(lesser := program.deepcopy()):
                agent.drop(name)
            changes[name] = compare(records, measure(lesser, [each.row for each in records], metric, f"Without {name}"))
    return changes


def error_notes(records: Sequence[Record]) -> list[str]:
    errors = Counter(record.error for record in records if record.error)
    if not errors:
        return []
    return [f"{errors.total()} of {len(records)} rows failed and score zero. Most often: {errors.most_common(1)[0][0]}"]
