"""What each part of an assistant learns from: its share of the assistant's rows, and any rows of its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import dspy

from honed.core.errors import InputError, suggest
from honed.core.protocols import Metric
from honed.data.rows import Row, folded
from honed.data.shapes import OUT_OF_SCOPE, Messages, one_spelling
from honed.data.splits import Splits
from honed.evaluation.metrics import METRICS
from honed.experiments.parts import Part, unseen
from honed.optimizers.plan import Lessons
from honed.programs.assistant import Assistant
from honed.programs.assisting.settings import OTHERWISE, PERSON, UNANSWERED, Routes
from honed.programs.assisting.small_talk import PHRASES
from honed.signatures.acting import KNOWLEDGE

ASKING_FOR_A_PERSON = (
    "I want to talk to a person",
    "can I speak to a human please",
    "put me through to an agent",
    "get me a real person",
    "human please",
    "yes, pass it to a person",
    "is there someone I can talk to instead of a bot?",
    "please escalate this",
    "have somebody from your team look at it",
    "I need a live representative",
)


def assistant_parts(
    assistant: Assistant, given: Sequence[Part], rows: Splits, notes: list[str], reading: Metric | None = None
) -> list[Part]:
    """Parts are compiled without the dev rows, which are kept for the whole, and are then fitted on those too.

    `reading` scores long replies.
    """
    own = {part.path: part for part in given}
    early = _lessons(assistant, rows.train, lambda path: unseen(own[path].rows, rows.dev) if path in own else [])
    late = _lessons(assistant, [*rows.train, *rows.dev], lambda path: own[path].rows if path in own else [])
    _check_labels(assistant.routes, {row.stratum for row in late["router"]}, notes)
    metrics = {
        "router": _same_route(assistant.routes),
        "rag": reading or METRICS["f1"],
        "agent": METRICS["task_success"],
        "sql": METRICS["execution"],
    }
    parts = []
    for path in (each for each in early if getattr(assistant, each)):
        chosen = path in own and own[path].chosen_metric
        metric = own[path].metric if chosen else metrics.get(path)
        parts.append(Part(path, metric, Lessons(early[path]), final=Lessons(late[path])))
    return [*parts, *(part for path, part in own.items() if path not in early)]


def _lessons(assistant: Assistant, rows: Sequence[Row], own: Callable[[str], Sequence[Row]]) -> dict[str, list[Row]]:
    """A follow-up teaches no part, since it is the assistant that works out what it means."""
    alone = [row for row in rows if "conversation" not in row.inputs]
    questions = [
        replace(row, inputs={"question": row.inputs["text"]})
        for row in alone
        if "answers" in row.labels and row.labels.get("route") == "rag"
    ]
    tasks = [
        replace(row, inputs={"request": row.inputs["text"]}, labels={"answers": [], **row.labels})
        for row in alone
        if "expected" in row.labels
    ]
    routed = [(row, row.labels.get("label") or row.labels.get("route")) for row in alone]
    routed += [(row, "rag") for row in own("rag")]
    routed += [(row, "sql") for row in own("sql") if not row.labels.get("unanswerable")]
    routed += [(row, _route_of_task(row, assistant)) for row in own("agent")]
    messages = [
        *own("router"),
        *(_message(row, label) for row, label in routed if label and "history" not in row.inputs),
    ]
    messages += _usual(assistant.routes, messages)
    once = {row.key: row for row in reversed(one_spelling(messages, [row.stratum for row in messages]))}
    questions += own("rag")
    solved = [replace(row, inputs={"question": row.inputs["text"]}) for row in alone if "sql" in row.labels]
    lessons = {"router": [*once.values()][::-1], "rag": questions, "agent": [*tasks, *own("agent")], "cache": questions}
    return lessons | {"sql": [*solved, *own("sql")]}


def _route_of_task(row: Row, assistant: Assistant) -> str | None:
    calls = {each["name"] for each in row.labels["expected"]}
    return "agent" if calls - {KNOWLEDGE.name} else "rag" if calls and assistant.rag else None


def _message(row: Row, label: str) -> Row:
    text = next(value for value in row.inputs.values() if isinstance(value, str))
    message = Messages.of(text, label, row.origin)
    private = {"private": True} if row.setting.get("private") else {}
    return replace(message, labels=message.labels | private, setting=row.setting)


def _usual(routes: Routes, messages: Iterable[Row]) -> Iterator[Row]:
    """Any assistant is greeted, and is asked for a person, whether or not its labels show that."""
    labels = {row.stratum for row in messages}
    chatty = next((each for each in sorted(labels) if routes.of(each).to in ("small_talk", "chat")), "small_talk")
    for label, texts in ((chatty, PHRASES), (PERSON, ASKING_FOR_A_PERSON)):
        yield from (Messages.of(text, label, "built in") for text in texts)


def _same_route(routes: Routes) -> Callable[[dspy.Example, dspy.Prediction], bool]:
    return lambda example, prediction: routes.of(example.label) == routes.of(prediction.intent)


def _check_labels(routes: Routes, labels: set[str], notes: list[str]) -> None:
    known = {folded(each) for each in labels} | {OUT_OF_SCOPE, OTHERWISE, UNANSWERED}
    left = sorted(each for each in labels if not routes.names(each))
    for label in (each for each in routes.given if folded(each) not in known):
        # With a route for every label, this one is no misspelling: its rows were merged, deleted or held out.
        if left:
            raise InputError(f'routes: no row has the label "{label}". {suggest(label, sorted(labels)[:200])}')
        notes.append(f'No row to learn from has the label "{label}", so its entry under routes is not used.')
    if left and OTHERWISE not in routes.given:
        listed = ", ".join(left[:8]) + f" and {len(left) - 8} more" * (len(left) > 8)
        notes.append(f"These labels are not under routes, so they lead to {routes.of(OTHERWISE).name}: {listed}.")
