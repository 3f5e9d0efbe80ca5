"""Reading and checking everything that a compile needs, before anything is spent or stored."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import dspy

from honed.bundles.build import asks_for, construct, insists_on, program_class
from honed.bundles.bundle import write_code
from honed.bundles.code import Code, gather, is_own
from honed.bundles.databases import DatabaseUsed
from honed.bundles.manifest import FILE as MANIFEST
from honed.bundles.manifest import Acting, Labelling
from honed.bundles.spec import Spec
from honed.bundles.toolfile import FOLDER as TOOLS
from honed.bundles.toolfile import gather_tools, toolbox_from
from honed.core.errors import InputError
from honed.core.parts import predictors, walk
from honed.core.protocols import Metric
from honed.core.words import count
from honed.data import splits
from honed.data.corpus import corpus_file
from honed.data.rows import Row
from honed.evaluation.records import circumstances
from honed.experiments.assembling import assistant_parts
from honed.experiments.corpora import library_for, marked, unseen_notes
from honed.experiments.databases import checked_rows, database_for
from honed.experiments.experiment import Experiment
from honed.experiments.labels import decided, find_metric, shape_of
from honed.experiments.parts import Part, read_parts
from honed.experiments.privacy import anonymiser_for
from honed.experiments.reading import READS_ROWS, read_rows
from honed.experiments.scorers import metric_for, reply_metric
from honed.experiments.warm import Ancestor, after_review, ancestor, carried_over, unlearnt
from honed.models.gateway import Gateway
from honed.optimizers.equipping import equip, strategy_notes
from honed.optimizers.plan import Lessons
from honed.programs.agent import Agent
from honed.programs.assistant import Assistant
from honed.programs.base import serve
from honed.retrieval.catalog import may_quote
from honed.retrieval.index import Index
from honed.retrieval.library import Library
from honed.tools.stock import mark_tools


@dataclass(frozen=True)
class Job:
    experiment: Experiment
    program: dspy.Module
    gateway: Gateway
    labelling: Labelling
    metric: Metric
    splits: splits.Splits
    must_pass: list[Row]
    library: Library | None
    acting: Acting
    code: Code
    parts: list[Part]
    own_parts: list[Part]
    """As the experiment gives them, before an assistant adds its share of the rows."""
    ancestor: Ancestor | None
    start: Spec | None
    notes: list[str]
    database: DatabaseUsed | None


def prepare(written: Experiment, folder: Path, scratch: Path, earlier: Ancestor | None = None) -> Job:
    """The user's code is copied to `scratch / "bundle"` and run from there, so what is scored is what is saved."""
    experiment, name = written.found_from(folder), written.program
    if written.start_from and not earlier:
        beside = folder / written.start_from
        earlier = ancestor(str(beside) if (beside / MANIFEST).exists() else written.start_from)
    metrics = [experiment.metric or "", *(each.metric or "" for each in experiment.parts.values())]
    files = gather(folder, [name, *metrics, *experiment.setup.programs], experiment.include)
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
    library, notes = library_for(experiment)
    database = database_for(experiment)
    documents = library.documents if library else None

    def make() -> dspy.Module:
        index = Index(library) if library else None
        return construct(name, code, index, experiment.embedded_encoder, toolbox, acting, experiment.setup, database)

    # Rows are checked before any model is fetched, unless they depend on the program's code or tools.
    made = make() if is_own(name) or name in ("agent", "assistant") else None
    chosen = "rubric" if written.judge else written.metric or ""
    labelling = Labelling(
        metric=chosen,
        columns=written.columns,
        group=written.group,
        margin=written.margin,
        judge=experiment.judge,
        personal_data=written.personal_data,
    )
    if written.metric and not written.judge:
        find_metric(written.metric, name, code)
    queries = corpus_file(experiment.corpus[0]).with_name("queries.jsonl") if experiment.corpus else None
    shape = shape_of(name, made, labelling, documents, queries)
    privacy = anonymiser_for(labelling, documents, experiment.rules)
    rows, must_pass = read_rows(experiment, shape, privacy, notes)
    if library:
        rows = replace(rows, train=marked(rows.train, library), dev=marked(rows.dev, library))
        if library.suit([row.labels.get("gold_ids") or () for row in (*rows.train, *rows.dev)]):
            made = None
        notes += unseen_notes([row for each in rows.named().values() for row in each], library)
    if database:
        rows = checked_rows(rows, database, notes)

    program = made or make()
    mark_tools(program)
    labelling = decided(labelling, name, program, rows.train, notes)
    gateway = gateway_for(experiment, program, notes)
    metric = metric_for(labelling, name, code, gateway)
    gateway.taught_placeholders = bool(labelling.personal_data)
    unasked = not earlier and written.start_from is None and written.data.reviewed
    # With no search, the start is what gets registered.
    if unasked and written.optimizer.name != "none":
        earlier = after_review(written.name, name, code, rows.test, notes)
    start = None
    if earlier:
        rows = _unseen_by(earlier, rows, notes)
        start, lost = carried_over(
            earlier,
            program,
            gateway,
            partial(may_quote, library.catalog, library.documents) if library else lambda ids, _: not ids,
        )
        if lost and earlier.front:
            raise InputError(f"The experiment has changed since that front was found ({lost[0]}). Compile it again.")
        notes += [f"These settings of the earlier version no longer fit: {', '.join(lost)}."] * bool(lost)
    parts = read_parts(experiment.parts, program, code, documents, rows.test, notes, privacy)
    notes += privacy.notes()
    parts = [replace(each, lessons=Lessons(marked(each.rows, library))) if library else each for each in parts]
    own_parts = parts
    if isinstance(program, Assistant):
        parts = assistant_parts(program, parts, rows, notes, reply_metric(labelling, gateway))
    if unasked and earlier and start:
        fresh = Spec.of(program, next(iter(gateway.bindings), None))
        start = unlearnt(earlier, start, fresh, rows_seen(rows, must_pass, parts), notes)
    if parts and experiment.optimizer.name not in ("auto", "none"):
        notes.append(
            f"{experiment.optimizer.name} compiles no part on its own. The parts' rows only fit their trained modules."
        )
    _refuse_leaks(experiment.optimizer.name, program, rows, library)
    return Job(
        experiment,
        serve(program, gateway),
        gateway,
        labelling,
        metric,
        rows,
        must_pass,
        library,
        acting,
        code,
        parts,
        own_parts,
        earlier,
        start,
        notes,
        DatabaseUsed.of(database) if database else None,
    )


def rows_seen(rows: splits.Splits, must_pass: list[Row], parts: list[Part]) -> list[Row]:
    """All that a compile learns from or is steered by."""
    return [*rows.train, *rows.dev, *must_pass, *(row for part in parts for row in part.rows)]


def _refuse_leaks(optimizer: str, program: dspy.Module, rows: splits.Splits, library: Library | None) -> None:
    """These optimizers write instructions from the rows themselves."""
    secrets = any(part.toolbox.keeps_secrets for _, part in walk(program) if isinstance(part, Agent))
    closed = bool(library and library.catalog.restricted.any())
    restricted = any(
        row.setting.get("private") or (closed and "caller" in circumstances(row)) for row in (*rows.train, *rows.dev)
    )
    if (optimizer == "gepa" and secrets) or (optimizer in READS_ROWS and restricted):
        raise InputError(f"{optimizer} would write one caller's results into everyone's prompt. Use optimizer: auto.")


def _check_keys(experiment: Experiment, maker: Any) -> None:
    """Each of these keys is given to a parameter of the program's constructor."""
    name = experiment.program
    if experiment.team and name == "assistant" and not experiment.tools:
        raise InputError("An assistant's team works with its tools. Add tools: tools.py, or remove team.")
    for key in ("corpus", "database", "tools", "limits", "first_tool", "team"):
        parameter = "index" if key == "corpus" else key
        if getattr(experiment, key) and not asks_for(maker, parameter):
            mend = f", or give its constructor the parameter {parameter}" if is_own(name) else ""
            raise InputError(
                f"The program {name} {'searches' if key == 'corpus' else 'takes'} no {key}. Remove {key}{mend}."
            )
        if not getattr(experiment, key) and insists_on(maker, parameter):
            needed = "a corpus. Add corpus: FOLDER" if key == "corpus" else f"{key}. Add that key"
            raise InputError(f"The program {name} needs {needed}.")
    for key in experiment.model_fields_set & {"rung", "chain", "reflexion"}:
        if not asks_for(maker, key) or not (experiment.tools or experiment.corpus):
            raise InputError(f"{key} is for an agent, and the program {name} takes none. Remove {key}.")
    for key in experiment.model_fields_set & {"intents", "routes", "guards", "memory", "cache", "drafts"}:
        if not asks_for(maker, key):
            raise InputError(f"The program {name} takes no {key}. Remove {key}, or use program: assistant.")


def gateway_for(experiment: Experiment, program: dspy.Module, notes: list[str]) -> Gateway:
    if not (predictors(program) or is_own(experiment.program) or is_own(experiment.metric or "")):
        if experiment.rules or ((experiment.models or experiment.teacher) and not experiment.index.written):
            notes.append(f"{experiment.program} prompts no language model, so models and rules have no effect.")
        if experiment.strategy.model_fields_set:
            notes.append(f"{experiment.program} prompts no language model, so strategy has no effect.")
        return Gateway([])
    priced = bool((experiment.limits and experiment.limits.usd) or experiment.objective.max_usd_per_1000)
    gateway, costs = equip(
        program,
        experiment.models,
        experiment.teacher,
        experiment.budget,
        rules=experiment.rules,
        needs_prices=priced,
        judge=experiment.judge.model if experiment.judge else None,
        strategies=experiment.strategy,
    )
    notes += costs + strategy_notes(program, gateway)
    return gateway


def _unseen_by(earlier: Ancestor, rows: splits.Splits, notes: list[str]) -> splits.Splits:
    """Without the test rows that the version to start from was compiled on."""
    test = [row for row in rows.test if row.key not in earlier.bundle.tuned]
    if not test:
        raise InputError("start_from: that version was compiled on every test row. Use other rows, or start afresh.")
    if len(test) < len(rows.test):
        notes.append(f"Not scored: {count(len(rows.test) - len(test), 'test row')} that start_from was compiled on.")
    return replace(rows, test=test)
