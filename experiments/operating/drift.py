"""Whether live traffic still resembles the rows that a version was compiled on."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from honed.experiments.operating.familiarity import FEWEST, Familiar, stems_of

ALPHA = 0.005
"""For each of the two tests, so that a report of unchanged traffic says drifted about once in a hundred times."""
LISTED = 10
_NOTICEABLE = 0.03
"""With enough traffic any difference is significant. A smaller share of it than this is not worth an alarm."""


@dataclass(frozen=True)
class Shift:
    label: str
    expected: float
    seen: float


@dataclass(frozen=True)
class Drift:
    verdict: Literal["drifted", "steady", "cannot tell"]
    inputs: int
    """The different ones that were compared."""
    unfamiliar: float = 0.0
    expected: float = 0.0
    p: float = 1.0
    inputs_drifted: bool = False
    labels_p: float | None = None
    labels_drifted: bool = False
    shifts: Sequence[Shift] = ()
    least_familiar: Sequence[dict[str, str]] = ()


def drift(familiar: Familiar, live: Iterable[tuple[str, str, str | None]]) -> Drift:
    """`live` is each turn's id, message and label. A message counts once, so one client's retries raise no alarm."""
    turns = list({stems: turn for turn in live if (stems := stems_of(turn[1]))}.values())
    if min(len(turns), familiar.rows) < FEWEST:
        return Drift("cannot tell", len(turns))
    from scipy.stats import betabinom

    scored = zip(familiar.strangeness([text for _, text, _ in turns]), turns, strict=True)
    strange = sorted((each for each in scored if each[0] > familiar.limit), key=lambda each: -each[0])
    # The limit is itself drawn from a sample, which makes the count above it beta-binomial.
    p = float(betabinom.sf(len(strange) - 1, len(turns), familiar.above, familiar.rows + 1 - familiar.above))
    share, expected = len(strange) / len(turns), familiar.above / (familiar.rows + 1)
    labels_p, shifts = _label_shift(familiar.labels, Counter(label for *_, label in turns if label))
    moved = p < ALPHA and share - expected >= _NOTICEABLE
    shifted = (
        labels_p is not None
        and labels_p < ALPHA
        and sum(abs(each.seen - each.expected) for each in shifts) / 2 >= _NOTICEABLE
    )
    least = [{"id": turn[0], "text": turn[1]} for _, turn in strange[:LISTED]]
    verdict: Any = "drifted" if moved or shifted else "steady"
    return Drift(verdict, len(turns), share, expected, p, moved, labels_p, shifted, shifts[:5], least)


def _label_shift(before: Mapping[str, int], now: Mapping[str, int]) -> tuple[float | None, list[Shift]]:
    """A permutation test of Pearson's statistic, which stays exact however few rows a label has."""
    labels, sizes = sorted({*before, *now}), (sum(before.values()), sum(now.values()))
    if min(sizes) < FEWEST:
        return None, []
    seen, both = np.array([now.get(each, 0) for each in labels]), np.array([before.get(each, 0) for each in labels])
    both += seen
    dealt = np.random.default_rng(0).multivariate_hypergeometric(both, sizes[1], 1999)
    statistic = ((np.vstack([seen, dealt]) - both * sizes[1] / sum(sizes)) ** 2 / both).sum(axis=1)
    shifts = [Shift(each, before.get(each, 0) / sizes[0], now.get(each, 0) / sizes[1]) for each in labels]
    p = float(np.mean(statistic >= statistic[0] - 1e-9))
    return p, sorted(shifts, key=lambda each: -abs(each.seen - each.expected))
