"""The score for each value of each column of the labelled file."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from honed.data.rows import as_text
from honed.experiments.report.content import Column, Slice
from honed.experiments.report.discretion import Discretion
from honed.experiments.report.masking import Masked

MOST_COLUMNS = 60
MOST_VALUES = 200
LONGEST_VALUE = 80
"""A column with longer values is prose, and is sliced by length."""
BINS = 5
BLANK, RARE = "(blank)", "(rarer values)"

_NUMBER = re.compile(r"[-+]?\d{1,15}(?:\.\d+)?(?:e[-+]?\d\d?)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].*)?")
_PERIODS = (("day", 10, 14), ("month", 7, 24), ("year", 4, math.inf))
"""Each with the length of its part of a date, and the most slices that it may give."""
_PLACEHOLDER_NUMBER = re.compile(r"(?<=[A-Z])_\d+(?=\])")
"""It differs from row to row, and would part rows that are alike."""
_FIRST = ("label", "route", "expected")
_ALSO_UNDER = {"intent": "label", "answer": "answers", "grades": "gold_ids", "history": "conversation"}

Parting = tuple[list[str], list[str]]
"""The slices' names in order, and each row's slice."""


def sliced(
    rows: Sequence[Masked], baseline: Sequence[Masked] | None, discretion: Discretion
) -> list[tuple[Column, list[int]]]:
    """Each column that parts the rows, with the number of each row's slice."""
    scores = np.array([100 * each.record.score for each in rows])
    before = np.array([100 * each.record.score for each in baseline]) if baseline else None
    _, groups = np.unique([each.record.row.cluster for each in rows], return_inverse=True)
    found = []
    for heading, (names, values) in _partings(rows, discretion).items():
        if len(names) < 2:
            continue
        number_of = {name: number for number, name in enumerate(names)}
        numbers, slices = np.array([number_of[each] for each in values]), []
        for number, name in enumerate(names):
            mine = numbers == number
            low, high = wilson(scores[mine], groups[mine])
            was = None if before is None else before[mine].mean()
            slices.append(
                Slice(name=name, rows=mine.sum(), score=scores[mine].mean(), low=low, high=high, baseline=was)
            )
        found.append((Column(name=heading, slices=slices), numbers.tolist()))
    return found


def wilson(scores: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """A 95% interval. A bootstrap would call three right rows certain, and be slow for hundreds of slices.

    Rows count for less as far as those of one group move together.
    """
    share, apart = scores.mean() / 100, scores - scores.mean()
    spread, sizes = apart @ apart, np.bincount(groups)
    alike = (np.bincount(groups, apart) ** 2).sum() / spread if spread > 1e-9 else 1.0
    count = len(scores) / max(alike, 1.0) if np.count_nonzero(sizes) > 1 else 1.0
    pull = 1.96**2 / count
    middle, reach = share + pull / 2, math.sqrt(max(pull * share * (1 - share), 0) + pull**2 / 4)
    return max(100 * (middle - reach) / (1 + pull), 0.0), min(100 * (middle + reach) / (1 + pull), 100.0)


def _partings(rows: Sequence[Masked], discretion: Discretion) -> dict[str, Parting]:
    shown = [each.labels | each.inputs for each in rows]
    given = [each.cells for each in rows]
    used, unused = discretion.read, dict.fromkeys(name for cells in given for name in cells)
    headings = [*(each for each in _FIRST if each in used), *(each for each in unused if each not in used), *used]
    found = {}
    if {each.record.row.stratum for each in rows} == {"answerable", "unanswerable"}:
        found["answerable"] = _by_value([("no", "yes")[bool(each.labels["answers"])] for each in rows])
    for heading in list(dict.fromkeys(headings))[:MOST_COLUMNS]:
        if _ALSO_UNDER.get(heading) in used:
            continue
        values = [_flat(each.get(heading), heading) for each in (shown if heading in used else given)]
        values = [_PLACEHOLDER_NUMBER.sub("", each) for each in values]
        if personal := discretion.is_personal(heading):
            how, (names, values) = "", _by_value(values)
        else:
            how, (names, values) = _parted(values, is_choice=heading in _FIRST)
        if not how:
            safe = discretion.names(heading, [each for each in names if each not in (BLANK, RARE)], personal)
            names, values = ([safe.get(each, each) for each in side] for side in (names, values))
        found[f"{discretion.heading(heading)}{how}"] = list(dict.fromkeys(names)), values
    lengths = [sum(len(str(value)) for value in each.inputs.values()) for each in rows]
    if not any(f"{name}, by length" in found for name in rows[0].inputs):
        found["input, by length"] = _binned(lengths, " characters")
    return found


def _flat(value: Any, heading: str) -> str:
    """A list of calls is their names, and a list of other objects its length."""
    if not isinstance(value, list):
        return as_text(value)
    if all(isinstance(each, dict) and "name" in each for each in value):
        return " + ".join(sorted({str(each["name"]) for each in value})) or "(no call)" * (heading == "expected")
    return str(len(value)) if any(isinstance(each, dict) for each in value) else ", ".join(map(as_text, value))


def _parted(values: list[str], *, is_choice: bool) -> tuple[str, Parting]:
    """How the column is parted, as an addition to its heading, and the parting."""
    counts = Counter(filter(None, values))
    if is_choice or not counts:
        return "", _by_value(values, fewest=1)
    if all(map(_NUMBER.fullmatch, counts)):
        if len(counts) > 2 * BINS or 2 * len(counts) > max(counts.total(), 2 * BINS):
            return ", by size", _binned([float(each) if each else None for each in values], "")
        names, values = _by_value(values, fewest=1)
        return "", (sorted(names, key=lambda name: math.inf if name == BLANK else float(name)), values)
    if all(map(_DATE.fullmatch, counts)):
        unit, length = next(each for each in _PERIODS if len({v[: each[1]] for v in counts}) <= each[2])[:2]
        values = [each[:length] or BLANK for each in values]
        return f", by {unit}", (sorted(set(values)), values)
    shared = sum(count for value, count in counts.items() if count > 1 and len(value) <= LONGEST_VALUE)
    if 2 * shared < counts.total():
        return ", by length", _binned([len(each) or None for each in values], " characters")
    return "", _by_value(values)


def _by_value(values: list[str], fewest: int = 2) -> Parting:
    """A value that only one row has says nothing about a score, and may say much about a person."""
    counts = Counter(each for each in values if each and (fewest == 1 or len(each) <= LONGEST_VALUE))
    kept = {value: None for value, count in counts.most_common(MOST_VALUES) if count >= fewest}
    values = [each if each in kept else RARE if each else BLANK for each in values]
    return list(dict.fromkeys([*kept, *(each for each in (RARE, BLANK) if each in values)])), values


def _binned(numbers: Sequence[float | None], unit: str) -> Parting:
    """About as many rows in each bin. The edges are rounded, so that none is somebody's number."""
    quantiles = np.quantile([each for each in numbers if each is not None], np.arange(1, BINS) / BINS)
    edges = sorted({float(f"{each:.{2 if unit else 4}g}") for each in quantiles})
    words = [f"{each:.12g}" for each in edges]
    between = [f"{low} to under {high}{unit}" for low, high in pairwise(words)]
    names = [f"under {words[0]}{unit}", *between, f"{words[-1]}{unit} or more"]
    values = [BLANK if each is None else names[np.searchsorted(edges, each, "right")] for each in numbers]
    present = set(values)
    return [each for each in (*names, BLANK) if each in present], values
