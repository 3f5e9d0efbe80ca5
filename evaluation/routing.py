"""What a router's records say beyond its accuracy, and which of its labelled rows are probably wrong."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import dspy
import numpy as np

from honed.core.parts import walk
from honed.data.rows import Row
from honed.data.shapes import OUT_OF_SCOPE
from honed.evaluation.records import Record
from honed.programs.router import Router

BINS = 15
MOST_CONFUSIONS = 10


@dataclass(frozen=True)
class Confusion:
    label: str
    routed_to: str
    rows: int
    example: str


@dataclass(frozen=True)
class Routing:
    in_scope: float | None
    """The points of accuracy on rows that are in scope, where `oos` is wrong. None if there are no such rows."""
    out_of_scope_recall: float | None
    turned_away: float | None
    """The percentage of rows in scope that were called `oos`."""
    calibration_error: float
    """From 0 to 1: how far confidence is from accuracy, on average over 15 bins of equal width."""
    asked_a_model: float
    """The percentage of rows for which a language model was called."""
    confusions: list[Confusion]
    """The commonest first."""


@dataclass(frozen=True)
class Suspect:
    origin: str
    text: str
    label: str
    likelier: str
    chance: float
    """Of the likelier label, for a classifier that has not seen the row."""
    odds: float
    """How many times likelier that is than the row's own label."""


def routing(records: Sequence[Record]) -> Routing | None:
    """None unless the rows have an `intent`, and the predictions one too, with a `confidence`."""
    answered = [(each.row, each.outputs()) for each in records if each.prediction is not None]
    if not answered or not all("intent" in each.row.labels for each in records):
        return None
    if not all("intent" in said and isinstance(said.get("confidence"), int | float) for _, said in answered):
        return None
    pairs = [(str(each.row.labels["intent"]), str(each.outputs().get("intent"))) for each in records]
    inside = [(label, said) for label, said in pairs if label != OUT_OF_SCOPE]
    confused: dict[tuple[str, str], list[Row]] = {}
    for pair, record in zip(pairs, records, strict=True):
        if record.prediction is not None and not _same(*pair):
            confused.setdefault(pair, []).append(record.row)
    commonest = Counter({pair: len(rows) for pair, rows in sorted(confused.items())}).most_common(MOST_CONFUSIONS)
    return Routing(
        in_scope=_percentage([_same(*pair) for pair in inside]),
        out_of_scope_recall=_percentage([said == OUT_OF_SCOPE for label, said in pairs if label == OUT_OF_SCOPE]),
        turned_away=_percentage([said == OUT_OF_SCOPE for _, said in inside]),
        calibration_error=calibration_error(
            [said["confidence"] for _, said in answered],
            [_same(str(row.labels["intent"]), str(said["intent"])) for row, said in answered],
        ),
        asked_a_model=100 * fmean(each.usage.calls > 0 for each in records),
        confusions=[Confusion(*pair, count, _text(confused[pair][0])) for pair, count in commonest],
    )


def calibration_error(confidences: Sequence[float], right: Sequence[bool]) -> float:
    sure = np.clip(confidences, 0, 1)
    bins = np.minimum((sure * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, sure - np.array(right))).sum() / len(sure))


def suspects(program: dspy.Module, rows: Iterable[Row]) -> list[Suspect]:
    """Those of the rows that the program's routers were fitted on and doubt, the most doubted first."""
    heads = [part.head for _, part in walk(program) if isinstance(part, Router)]
    labelled = [(row, _text(row), str(row.labels["label"])) for row in rows if heads and "label" in row.labels]
    found = [
        Suspect(row.origin, text, label, *doubt)
        for row, text, label in labelled
        for head in heads
        if (doubt := head.doubt(text, label))
    ]
    return sorted(found, key=lambda each: -each.odds)


def routing_notes(program: dspy.Module) -> list[str]:
    """What the program's routers left out, and which of their rules the rows speak against."""
    return [note for _, part in walk(program) if isinstance(part, Router) for note in part.notes()]


def _same(label: str, said: str) -> bool:
    return label.casefold() == said.casefold()


def _percentage(marks: Sequence[bool]) -> float | None:
    return 100 * fmean(marks) if marks else None


def _text(row: Row) -> str:
    return str(row.inputs.get("text", next(iter(row.inputs.values()), "")))
