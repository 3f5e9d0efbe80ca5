"""The metrics for `assistant`, and its score on each route."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import dspy

from honed.core.errors import Refused
from honed.core.protocols import Metric
from honed.evaluation.calls import task_success
from honed.evaluation.execution import execution
from honed.evaluation.records import Record
from honed.evaluation.wording import contains, overlap, words

_NO_ANSWER = ("decline", "escalate", "blocked")


def handled(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """By the outcome where the row gives one, whichever route reached it, and otherwise by the route."""
    return _handled(example, prediction, _same_words)


def handled_by(reading: Metric) -> Metric:
    """`handled`, with a metric for long replies in the place of word overlap."""
    return lambda example, prediction: _handled(example, prediction, reading)


def _handled(example: dspy.Example, prediction: dspy.Prediction, reading: Metric) -> Any:
    if example.get("sql"):
        return float(_route(prediction) == "sql" and execution(example, prediction))
    if _route(prediction) in _NO_ANSWER or prediction.get("abstained") or prediction.get("withheld"):
        unanswerable = example.get("answers") == [] and not example.get("expected")
        if example.get("answers") or example.get("expected") or unanswerable:
            return float(unanswerable)
    if "expected" in example:
        done = task_success(example, prediction if "steps" in prediction else prediction.copy(steps=[]))
        return done if example.expected else done * route_accuracy(example, prediction)
    return reading(example, prediction) if "answers" in example else route_accuracy(example, prediction)


def _same_words(example: dspy.Example, prediction: dspy.Prediction) -> float:
    if prediction.route != "rag":
        return float(any(contains(prediction.answer, each) for each in example.answers))
    return max((overlap(words(prediction.answer), words(each)) for each in example.answers), default=0.0)


def route_accuracy(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """A question that was escalated for want of an answer did go to `rag` first."""
    went = {_route(prediction), *["rag"] * bool(prediction.get("abstained"))}
    return float("route" not in example or example.route in went)


@dataclass(frozen=True)
class OnRoute:
    rows: int
    reached: float
    """The share of them that went there, in points."""
    score: float
    went: dict[str, int]
    """Where the others went."""


def by_route(records: Sequence[Record]) -> dict[str, OnRoute] | None:
    """For each route that rows should have taken. None for a program that has no routes."""
    # A module of the user's own may have a column "route" too.
    if not any("guards" in each.outputs() for each in records if "route" in each.row.labels):
        return None
    wanted = defaultdict(list)
    for record in records:
        if "route" in record.row.labels and (record.error or "guards" in record.outputs()):
            wanted[record.row.labels["route"]].append(record)
    found = {}
    for route, rows in sorted(wanted.items(), key=lambda each: -len(each[1])):
        astray = Counter(
            each.outputs().get("route", "an error")
            for each in rows
            if each.prediction is None or not route_accuracy(dspy.Example(route=route), each.prediction)
        )
        score = 100 * fmean(each.score for each in rows)
        found[route] = OnRoute(len(rows), 100 * (1 - astray.total() / len(rows)), score, dict(astray.most_common()))
    return found


def _route(prediction: dspy.Prediction) -> str:
    if not isinstance(prediction, dspy.Example) or "route" not in prediction:
        raise Refused('This metric needs an output "route", as assistant has.')
    return prediction.route
