"""Intervals and paired verdicts. Scores here are points from 0 to 100, and groups are resampled whole."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from honed.core.words import count
from honed.data.rows import Row
from honed.evaluation.records import Record

DRAWS = 10_000
ALPHA = 0.05
_FEWEST_GROUPS = 6
"""With fewer, even a win on every one of them could be chance."""

Verdict = Literal["better", "worse", "cannot tell"]


@dataclass(frozen=True)
class Summary:
    score: float
    low: float
    high: float
    rows: int
    errors: int
    """Rows that failed to run. They score zero, and are not counted under `wrong`."""
    wrong: int
    """Rows that ran and scored zero."""
    latency_ms: float | None
    """The median. None if the rows were not timed."""
    p95_ms: float | None
    tokens: float
    """For each row, as is `usd`."""
    usd: float


@dataclass(frozen=True)
class Gain:
    """How far one program is ahead of another on the same rows."""

    points: float
    low: float
    high: float
    verdict: Verdict
    doubt: str = ""
    """Why it cannot tell, where the interval alone seems to."""


def summarise(records: Sequence[Record]) -> Summary:
    scores = np.array([100 * record.score for record in records])
    low, high = interval(scores, [record.row.cluster for record in records])
    times = [1000 * record.seconds for record in records if record.seconds is not None and not record.error]
    median, slow = np.percentile(times, [50, 95]).tolist() if times else (None, None)
    return Summary(
        score=float(scores.mean()),
        low=low,
        high=high,
        rows=len(records),
        errors=sum(record.error is not None for record in records),
        wrong=sum(record.error is None and record.score == 0 for record in records),
        latency_ms=median,
        p95_ms=slow,
        tokens=float(np.mean([record.usage.tokens for record in records])),
        usd=float(np.mean([record.usage.usd for record in records])),
    )


def compare(before: Sequence[Record], after: Sequence[Record], alpha: float = ALPHA) -> Gain:
    gains = np.array([100 * (new.score - old.score) for old, new in zip(before, after, strict=True)])
    groups = [record.row.cluster for record in before]
    gain = paired(gains, groups, alpha)
    # A program is not better just because the other's server was down.
    outages = np.array([record.fault == "outage" for record in before])
    if gain.verdict == "better" and outages.any() and paired(gains * ~outages, groups, alpha).verdict != "better":
        return replace(gain, verdict="cannot tell", doubt="The gain rests on an outage of the baseline's server.")
    return gain


def detectable_gain(rows: Sequence[Row]) -> float:
    """The gain in points that is called better four times in five, if two programs differ on a fifth of the rows."""
    groups = len({row.cluster for row in rows})
    if groups < _FEWEST_GROUPS:
        return 100.0
    # Rows of a group tend to move together, so each adds less than a row of its own would.
    independent = len(rows) / (1 + 0.1 * (len(rows) / groups - 1))
    # On few rows, the programs have to differ on more than a fifth for any gain to show.
    return min(100 * max(2.8 * math.sqrt(0.2 / independent), 2.8**2 / independent), 100.0)


def paired(gains: np.ndarray, groups: Sequence[str], alpha: float = ALPHA) -> Gain:
    """A verdict needs an interval clear of zero and a sign-flip test, since the interval trusts tiny samples."""
    low, high = interval(gains, groups, alpha)
    totals, _ = _by_group(gains, groups)
    totals = totals[totals != 0]
    random, as_extreme = np.random.default_rng(0), 0
    for draws in _batches(len(totals)):
        flipped = (2 * random.integers(2, size=(draws, len(totals))) - 1) @ totals
        as_extreme += int((np.abs(flipped) >= abs(totals.sum()) - 1e-9).sum())
    gain, chance = Gain(float(gains.mean()), low, high, "cannot tell"), (as_extreme + 1) / (DRAWS + 1)
    if low <= 0 <= high:
        return gain
    if chance <= alpha:
        return replace(gain, verdict="better" if low > 0 else "worse")
    differ = count(len(totals), "row" if len(set(groups)) == len(groups) else "group")
    doubt = f"The interval is too narrow, as it rests on a change in only {differ}."
    return replace(gain, doubt=f"{doubt} Chance alone gives such a gap {chance:.1%} of the time.")


def interval(values: np.ndarray, groups: Sequence[str], alpha: float = ALPHA) -> tuple[float, float]:
    """A percentile bootstrap interval for the mean."""
    totals, sizes = _by_group(values, groups)
    # Most groups are alike (one row, right or wrong), so it is enough to draw how many of each kind there are.
    kinds, counts = np.unique(np.column_stack([totals, sizes]), axis=0, return_counts=True)
    random, means = np.random.default_rng(0), []
    for draws in _batches(len(kinds)):
        drawn = random.multinomial(len(totals), counts / len(totals), size=draws) @ kinds
        means.append(drawn[:, 0] / drawn[:, 1])
    low, high = np.quantile(np.concatenate(means), [alpha / 2, 1 - alpha / 2]).tolist()
    return low, high


def _by_group(values: np.ndarray, groups: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    _, group_of = np.unique(groups, return_inverse=True)
    return np.bincount(group_of, values), np.bincount(group_of)


def _batches(width: int) -> Iterator[int]:
    """The draws, in batches that keep memory flat."""
    size = max(1, 2_000_000 // max(width, 1))
    return (min(size, DRAWS - done) for done in range(0, DRAWS, size))
