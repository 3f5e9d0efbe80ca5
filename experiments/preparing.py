"""Reading and checking everything that a compile needs, before anything is spent or stored."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dspy

from honed.bundles.build import asks_for, construct, insists_on, program_class
from honed.bundles.bundle import write_code
from honed.bundles.code import gather, is_own
from honed.bundles.manifest import Acting, Labelling
from honed.bundles.toolfile import FOLDER as TOOLS
from honed.bundles.toolfile import gather_tools, toolbox_from
from honed.core import settings
from honed.core.errors import InputError
from honed.core.parts import predictors, walk
from honed.core.protocols import Metric
from honed.data import splits
from honed.data.documents import corpus_file, read_corpus
from honed.data.rows import Row
from honed.data.shapes import Messages, Questions, Shape, one_spelling
from honed.experiments.experiment import Experiment
from honed.experiments.labels import default_metric, find_metric, shape_of
from honed.models.embedded.encoders import Encoder
from honed.models.entry import DEFAULT_CHAT, DEFAULT_READER, ModelEntry
from honed.models.gateway import Gateway
from honed.programs.acting.planner import Planner
from honed.programs.base import serve
from honed.retrieval import store
from honed.retrieval.index import Index, Recipe
from honed.tools.stock import mark_tools

FEWEST_GROUPS = 12
"""With fewer gold documents than this, keeping each on one side would leave too little to split."""


@dataclass(frozen=True)
class Job:
    experiment: Experiment
    program: dspy.Module
    gateway: Gateway
    labelling: Labelling
    metric: Metric
    splits: splits.Splits
    must_pass: list[Row]
    index: Index | None
    acting: Acting
    notes: list[str]


def ledger(name: str) -> Path:
    return settings.home() / "splits" / f"{name}.json"


def prepare(written: Experiment, folder: Path, scratch: Path) -> Job:
    """The user's code is copied to `scratch / "bundle"` and run from there, so what is scored is what is saved."""
    experiment, name = written.found_from(folder), written.program
    files = gather(folder, [name, experiment.metric or ""], experiment.include)
    tool_files = gather_tools(experiment.tools, (folder / each for each in written.include)) if experiment.tools else {}
    code = write_code(files | {f"{TOOLS}/{file}": text for file, text in tool_files.items()}, scratch / "bundle")
    _check_keys(experiment, program_class(name, code))
    toolbox = toolbox_from(experiment.tools, tool_files) if experiment.tools else None
    acting = Acting(
        file=experiment.tools.name if experiment.tools else None,
        pins=toolbox.pins if toolbox else {},
        limits=written.limits,
        first_tool=written.first_tool,
    )
    documents = read_corpus(experiment.corpus) if experiment.corpus else []

    def make() -> tuple[dspy.Module, Index | None]:
        index = None
        if documents:
            encoder = Encoder(experiment.encoder)
            recipe = Recipe(corpus=f"{written.name}:{written.corpus}", encoder=encoder.name, revision=encoder.revision)
            index = store.build(documents, recipe, scratch / "index")
        return construct(name, code, index, experiment.encoder, toolbox, acting), index

    # Rows are checked before the slow work of indexing, unless they depend on the program's code or tools.
    made = make() if is_own(name) or name == "agent" else None
    labelling = Labelling(
        metric=written.metric or "", columns=written.columns, group=written.group, margin=written.margin
    )
    given_metric = find_metric(written.metric, name, code) if written.metric else None
    queries = corpus_file(experiment.corpus).with_name("queries.jsonl") if experiment.corpus else None
    shape = shape_of(name, made and made[0], labelling, {each.id for each in documents} or None, queries)
    rows, must_pass, notes = _read_rows(experiment, shape)

    program, index = made or make()
    mark_tools(program)
    labelling = labelling.model_copy(update={"metric": written.metric or default_metric(name, program, rows.train[0])})
    metric = given_metric or find_metric(labelling.metric, name, code)
    gateway = _gateway(experiment, program, notes)
    return Job(experiment, serve(program, gateway), gateway, labelling, metric, rows, must_pass, index, acting, notes)


def _check_keys(experiment: Experiment, maker: Any) -> None:
    """Each of these keys is given to a parameter of the program's constructor."""
    name = experiment.program
    for key, parameter in {"corpus": "index", "tools": "tools", "limits": "limits", "first_tool": "first_tool"}.items():
        if getattr(experiment, key) and not asks_for(maker, parameter):
            mend = f", or give its constructor the parameter {parameter}" if is_own(name) else ""
            raise InputError(
                f"The program {name} {'searches' if key == 'corpus' else 'takes'} no {key}. Remove {key}{mend}."
            )
        if not getattr(experiment, key) and insists_on(maker, parameter):
            needed = "a corpus. Add corpus: FOLDER" if key == "corpus" else f"{key}. Add that key"
            raise InputError(f"The program {name} needs {needed}.")


def _read_rows(experiment: Experiment, shape: Shape) -> tuple[splits.Splits, list[Row], list[str]]:
    files = {name: path for name, path in [*experiment.data, ("must_pass", experiment.must_pass)] if path}
    given = {name: shape.read(path) for name, path in files.items()}
    notes = []
    if isinstance(shape, Messages):
        known = [row.stratum for row in given["train"]]
        given = {name: one_spelling(rows, known) for name, rows in given.items()}
        labels = {row.stratum for row in given["train"]}
        if len(labels) < 2:
            raise InputError(f'{files["train"]} has only one label, "{labels.pop()}". A router needs at least two.')
        if unseen := sorted({row.stratum for rows in given.values() for row in rows} - labels - {"oos"}):
            notes.append(f"No train row has the label {', '.join(unseen[:5])}, so those rows will be wrong.")
    if isinstance(shape, Questions) and (blank := sum(not row.labels["answers"] for row in given["train"])):
        if blank == len(given["train"]):
            raise InputError(f'{files["train"]}: "answers" is empty in every row. Fill it in.')
        notes.append(f"{blank} rows of {files['train'].name} have no answer, and count as unanswerable.")
    must_pass = given.pop("must_pass", [])
    if not experiment.group and len({row.group for row in given["train"] if row.group}) < FEWEST_GROUPS:
        given = {name: [replace(row, group=None) for row in rows] for name, rows in given.items()}

    rows = splits.split(
        given, splits.recall(ledger(experiment.name)), experiment.seed, strict_groups=bool(experiment.group)
    )
    cases = {row.key for row in must_pass}
    if steering := sum(row.key in cases for row in rows.test):
        if steering == len(rows.test):
            raise InputError("Every test row is also in must_pass, which steers the compile. Use other rows for one.")
        notes.append(f"{steering} test rows are also in must_pass, which steers the compile, so they are not scored.")
        rows = replace(rows, test=[row for row in rows.test if row.key not in cases])
    return rows, must_pass, rows.notes + notes


def _gateway(experiment: Experiment, program: dspy.Module, notes: list[str]) -> Gateway:
    for path, predictor in predictors(program).items():
        if predictor.lm is not None:
            raise InputError(f'The predictor "{path}" sets its own LM. Remove that, and list the model under models.')
    if predictors(program) or is_own(experiment.program) or is_own(experiment.metric or ""):
        acts = any(isinstance(part, Planner) for _, part in walk(program))
        default = [ModelEntry(name=DEFAULT_CHAT if acts else DEFAULT_READER)] if predictors(program) else []
        gateway = Gateway(experiment.models or default, experiment.rules)
    else:
        gateway = Gateway([])
        if experiment.models or experiment.rules:
            notes.append(f"{experiment.program} prompts no language model, so models and rules have no effect.")
    budget = experiment.budget
    for name, model in gateway.models.items():
        if model.entry.paid and not (budget.usd or budget.lm_calls):
            raise InputError(f"{name} may cost money. Set a limit, such as budget: {{usd: 5}} or {{lm_calls: 2000}}.")
        if (budget.usd or (experiment.limits and experiment.limits.usd)) and model.price is None:
            raise InputError(
                f"The price of {name} is not known, so a usd limit cannot be kept. Add price: {{input: X, output: Y}} "
                "to its entry, in dollars for a million tokens."
            )
        if model.price is None:
            notes.append(f"The price of {name} is not known, so its calls are missing from every cost shown.")
        if budget.usd and model.entry.provider == "server" and not model.entry.price:
            notes.append(f"{name} is on this machine and counts as free. If it relays to a paid model, give its price.")
    return gateway
