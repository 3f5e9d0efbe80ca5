"""Running a program on rows, with one record for each."""

import copy
import inspect
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import dspy

from honed.core.errors import HonedError, Refused, describe
from honed.core.files import jsonable
from honed.core.protocols import Metric
from honed.core.run import Caller, Event, Usage, running
from honed.core.threads import ordered
from honed.data.originals import Swap
from honed.data.rows import Row
from honed.models.errors import ModelBusy, ModelError, ModelUnavailable
from honed.programs.base import gateway_of
from honed.programs.interface import example_for
from honed.signatures.actions import Observation

T = TypeVar("T")
R = TypeVar("R")

LONGEST_OUTAGE = 4

Fault = Literal["program", "metric", "model", "outage"]
"""Whose failure an error was. An outage, such as a lasting rate limit, says nothing about the program."""


@dataclass(frozen=True)
class Record:
    row: Row
    prediction: dspy.Prediction | None = None
    score: float = 0.0
    """From 0 to 1. A row that failed scores 0."""
    error: str | None = None
    fault: Fault | None = None
    usage: Usage = field(default_factory=Usage)
    metric_usd: float = 0.0
    """What the metric's own model calls cost."""
    metric_calls: int = 0
    feedback: str = ""
    """What the metric said about the prediction, if it gives more than a score."""
    started: float = 0.0
    seconds: float | None = None
    """With reused work counted at the time that it first took."""
    events: Sequence[Event] = ()
    """Each stage and model call, with its inputs and outputs."""
    trace: Sequence[tuple[dspy.Predict, dict[str, Any], dspy.Prediction]] = ()
    reached: Set[str] = frozenset()
    """The paths of the predictors that ran."""

    def outputs(self) -> dict[str, Any]:
        return outputs_of(self.prediction) if self.prediction is not None else {}

    def lean(self) -> "Record":
        """With only what a search needs of its steps: their costs, and what a cut-off is fitted from."""
        signs = [replace(each, inputs=None, outputs=None) for each in self.events if each.kind in ("lm", "threshold")]
        return replace(self, events=signs, trace=())


class Snapshots(list[Any]):
    """Each predictor's call as it was at the time, and none that may hold a result meant for this caller alone."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._events = events
        self.reached: set[str] = set()
        """The paths of all the predictors that ran."""

    def append(self, step: Any) -> None:
        self.reached.add(getattr(step[0], "path", ""))
        if not saw_private(self._events):
            inputs = {name: copy.copy(v) if isinstance(v, list | dict) else v for name, v in step[1].items()}
            super().append((step[0], inputs, step[2]))


def first_events(row: Row) -> list[Event]:
    """A row whose labels come from a restricted document is private from its start, whatever it retrieves."""
    return [Event.private("row")] if row.setting.get("private") else []


def saw_private(events: Sequence[Event]) -> bool:
    return any(
        event.kind == "private" or (isinstance(event.outputs, Observation) and event.outputs.private)
        for event in events
    )


def read_filtered_rows(events: Sequence[Event]) -> bool:
    return any((event.kind, event.name) == ("private", "database") for event in events)


def outputs_of(prediction: Any) -> dict[str, Any]:
    """A prediction's fields as JSON data."""
    return jsonable(dict(prediction.items()) if isinstance(prediction, dspy.Example) else {"output": prediction})


def predict(program: dspy.Module, row: Row) -> Record:
    """Run one row. Its failure goes in the record, unless every other row would fail too."""
    events = first_events(row)
    trace = Snapshots(events)
    prediction, error, fault = None, None, None
    inputs = example_for(program, row).inputs()
    started, clock = time.time(), time.perf_counter()
    with running(sink=events.append, **circumstances(row)) as run, dspy.context(trace=trace):
        run.check()
        try:
            result = program(**inputs)
            prediction = dspy.Prediction(**result) if isinstance(result, Mapping) else result
        except ModelUnavailable:
            raise
        except Exception as failure:
            error, fault = describe(failure)[:500], _whose(failure, "program")
    replayed = sum(event.seconds for event in events if event.kind == "replay")
    seconds = time.perf_counter() - clock + replayed
    usage = sum((event.usage for event in events), Usage())
    return Record(
        row,
        prediction,
        error=error,
        fault=fault,
        usage=usage,
        started=started,
        seconds=seconds,
        events=events,
        trace=trace,
        reached=trace.reached,
    )


def score(program: dspy.Module, row: Row, metric: Metric) -> Record:
    record = predict(program, row)
    return record if record.error else judged(program, record, metric)


def judged(program: dspy.Module, record: Record, metric: Metric) -> Record:
    row = record.row
    gateway, judging = gateway_of(program), list[Event]()
    try:
        # A metric that asks a model goes through the gateway too, under the same budget.
        # It is not a step of the program, and is never the teacher's.
        with (
            dspy.context(honed_gateway=None, trace=None),
            gateway.serving() if gateway else dspy.context(),
            running(sink=judging.append),
        ):
            value = metric(example_for(program, row), record.prediction, *no_trace(metric))
    except ModelUnavailable:
        raise
    except Exception as failure:
        return replace(record, error=f"The metric failed: {describe(failure)[:500]}", fault=_whose(failure, "metric"))
    return replace(
        record,
        score=_in_range(value, row),
        feedback=str(getattr(value, "feedback", "") or ""),
        metric_usd=sum(event.usage.usd for event in judging),
        metric_calls=sum(event.usage.calls for event in judging),
    )


def score_all(program: dspy.Module, rows: Iterable[Row], metric: Metric) -> Iterator[Record]:
    return until_outage(in_order(lambda row: score(program, row, metric), rows, program))


def until_outage(records: Iterable[Record]) -> Iterator[Record]:
    """A lasting outage ends the work, so that it is not mistaken for a poor program."""
    in_a_row = 0
    for record in records:
        if (in_a_row := in_a_row + 1 if record.fault == "outage" else 0) >= LONGEST_OUTAGE:
            raise ModelUnavailable(f"{LONGEST_OUTAGE} rows in a row met an outage. {record.error}")
        yield record


def in_order(work: Callable[[T], R], items: Iterable[T], program: dspy.Module) -> Iterator[R]:
    """`map`, on as many threads as the program's models can serve."""
    return ordered(work, items, rows_at_once(program))


def rows_at_once(program: dspy.Module) -> int:
    gateway = gateway_of(program)
    return gateway.concurrency(batched=bool(dspy.settings.get("honed_batched"))) if gateway else 1


def require_some_success(records: Sequence[Record]) -> None:
    if all(record.error for record in records):
        raise HonedError(f"The program failed on every row. For {records[0].row.origin}: {records[0].error}")


def circumstances(row: Row) -> dict[str, Any]:
    given = row.setting
    user = row.originals.user(given.get("user")) if row.originals else given.get("user")
    caller = Caller(user, frozenset(given.get("roles", ())), given.get("tenant"))
    run = {"results": given.get("results", ()), "swap": row.originals and Swap(row.originals)}
    return run | ({"caller": caller} if caller != Caller() else {})


def _whose(failure: Exception, otherwise: Fault) -> Fault:
    if isinstance(failure, ModelBusy):
        return "outage"
    return "model" if isinstance(failure, ModelError | dspy.AdapterParseError) else otherwise


def no_trace(metric: Metric) -> list[None]:
    """None for each further argument that a metric insists on, as those written for DSPy's optimizers do."""
    extra = list(inspect.signature(metric).parameters.values())[2:]
    return [None for each in extra if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD]


def _in_range(value: Any, row: Row) -> float:
    given = getattr(value, "score", value)
    if hasattr(given, "__float__") and -1e-9 <= float(given) <= 1 + 1e-9:
        return min(max(float(given), 0.0), 1.0)
    raise Refused(f"The metric returned {given!r} for {row.origin}. It must return a boolean or a number from 0 to 1.")
