"""How a program's labelled files are read and scored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import dspy

from honed.bundles.code import Code, is_own
from honed.bundles.manifest import Labelling
from honed.core.errors import InputError, suggest
from honed.core.parts import walk
from honed.core.protocols import Metric
from honed.data.documents import Document
from honed.data.exchanges import Exchanges
from honed.data.fields import Fields
from honed.data.rows import Row
from honed.data.shapes import Queries, Shape
from honed.data.tasks import Tasks
from honed.evaluation.metrics import METRICS
from honed.evaluation.replies import are_english, are_long
from honed.programs.agent import Agent
from honed.programs.assistant import Assistant
from honed.programs.catalog import PROGRAMS
from honed.programs.interface import interface


def default_metric(program: str, module: dspy.Module, train: Sequence[Row]) -> str:
    """For a user's own program, it goes by the outputs and the labels."""
    found = _own_default(module, train[0]) if is_own(program) else PROGRAMS[program].metrics[0]
    return "key_facts" if found == "f1" and _wants_key_facts(train) else found


def decided(
    labelling: Labelling, program: str, module: dspy.Module, train: Sequence[Row], notes: list[str]
) -> Labelling:
    """With its metric, which is chosen once, and by the train rows alone."""
    metric = labelling.metric or default_metric(program, module, train)
    foreign = are_long(_references(train)) and not are_english(_references(train))
    if foreign and not labelling.metric and metric in ("f1", "handled"):
        notes.append(
            "The references are long and not in English, so they are scored by word overlap, which rewards copying "
            "greetings. Add judge: MODEL."
        )
    long_replies = isinstance(module, Assistant) and _wants_key_facts(train)
    return labelling.model_copy(update={"metric": metric, "long_replies": long_replies})


def check_metric(name: str, program: str) -> None:
    known = [*METRICS, "rubric"] if is_own(program) else PROGRAMS[program].metrics
    if not is_own(name) and name not in known:
        raise InputError(
            f'{program} has no metric "{name}". {suggest(name, known)} Your own is written module:function.'
        )


def find_metric(name: str, program: str, code: Code) -> Metric:
    check_metric(name, program)
    if name == "rubric":
        raise InputError("The metric rubric needs the key judge, and is for the whole program, not for a part.")
    if not callable(metric := code.get(name) if is_own(name) else METRICS[name]):
        raise InputError(f'The metric "{name}" must be a function of an example and a prediction.')
    return metric


def shape_of(
    program: str,
    module: dspy.Module | None,
    labelling: Labelling,
    documents: Mapping[str, Document] | None,
    queries: Path | None,
) -> Shape:
    """The reader for a program's rows. Only an agent, an assistant or a user's own program has to be made first."""
    common: dict[str, Any] = {"renamed": labelling.columns, "group": labelling.group, "documents": documents}
    if isinstance(assistant := module, Assistant):
        kind: type[Shape] = Exchanges
        common["route_of"] = lambda label: assistant.routes.of(label).name
        common["tools"] = assistant.agent and {name: each.spec for name, each in assistant.agent.tools().tools.items()}
    elif agent := _acting_part(module):
        kind = Tasks
        common["tools"] = {name: each.spec for name, each in agent.tools().tools.items()}
    elif is_own(program) and module and _queries(module):
        kind = PROGRAMS["sql"].shape
    elif is_own(program):
        abstains = "abstained" in interface(module).outputs
        return fields_of(module, blank_labels=abstains or is_own(labelling.metric), **common)
    else:
        kind = PROGRAMS[program].shape
    if kind is Queries:
        common["queries"] = queries
    shape = kind(keep_others=is_own(labelling.metric), **common)
    known = [*shape.needs.required, *shape.needs.optional]
    aliases = {alias: name for name, others in shape.needs.aliases.items() for alias in others}
    for name in labelling.columns:
        if name not in known and name not in aliases and not shape.keep_others:
            raise InputError(f'columns: {program} reads no "{name}". {suggest(name, known)} Your heading goes second.')
    return replace(shape, renamed={aliases.get(name, name): heading for name, heading in labelling.columns.items()})


def fields_of(module: dspy.Module, **settings: Any) -> Fields:
    found = interface(module)
    return Fields(inputs=found.inputs, optional=found.optional, outputs=found.outputs, **settings)


def _own_default(module: dspy.Module, row: Row) -> str:
    if isinstance(module, Assistant):
        return "handled"
    if _acting_part(module):
        return "task_success"
    if _queries(module):
        return "execution"
    outputs = interface(module).outputs
    if "answer" in row.labels and outputs.get("answer", str) is str:
        return "f1"
    return "ndcg" if "gold_ids" in row.labels and "hits" in outputs else "accuracy"


def _references(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """A task's answer is scored with its calls."""
    return [row.labels for row in rows if "expected" not in row.labels]


def _wants_key_facts(rows: Sequence[Row]) -> bool:
    return are_long(_references(rows)) and are_english(_references(rows))


def _queries(module: dspy.Module) -> bool:
    """Whether it holds a database and takes only a question, and so can be labelled like `sql`."""
    holds = any(getattr(type(part), "answers_queries", False) for _, part in walk(module))
    return holds and [*interface(module).inputs] == ["question"]


def _acting_part(module: dspy.Module | None) -> Agent | None:
    """The agent that a module is or wraps, if it takes an agent's inputs and so can be labelled like one."""
    if module is None or not {"request"} <= interface(module).inputs.keys() <= {"request", "history"}:
        return None
    return next((part for _, part in walk(module) if isinstance(part, Agent)), None)
