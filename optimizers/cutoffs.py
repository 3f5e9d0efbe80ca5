"""Fitting cut-offs from stored records: a program's thresholds, and the confidence below which a cascade goes on."""

from collections.abc import Sequence

import numpy as np

from honed.evaluation.records import Record
from honed.optimizers.objective import Objective, Standing

ALWAYS, NEVER = -1e30, 1e30
"""Values of a threshold that every score passes, and none."""


def fit_threshold(
    path: str, passed: Sequence[Record], barred: Sequence[Record], objective: Objective, now: float
) -> float | None:
    """`passed` and `barred` are the same rows with the threshold at either extreme. None if `now` is as good as any."""
    scores = [
        next((e.confidence for e in each.events if e.kind == "threshold" and e.name == path), None) for each in passed
    ]
    return _best_cut(scores, _table(passed), _table(barred), objective, now)


def fit_cascade(cheap: Sequence[Record], strong: Sequence[Record], objective: Objective) -> float | None:
    """The confidence below which a row should go on to the strong model. None if one model alone does as well."""
    confidences = [min((e.confidence or 0.0 for e in each.events if e.kind == "lm"), default=None) for each in cheap]
    first, second = _table(cheap), _table(strong)
    # A row that is passed on has paid for both.
    second[:, 1:] += first[:, 1:]
    cut = _best_cut(confidences, first, second, objective, 0.0)
    return cut if cut is not None and any(each and each >= cut for each in confidences) else None


def _table(records: Sequence[Record]) -> np.ndarray:
    return np.array([(100 * each.score, each.usage.usd, each.seconds or 0.0, each.usage.tokens) for each in records])


def _best_cut(
    scores: Sequence[float | None], above: np.ndarray, below: np.ndarray, objective: Objective, now: float
) -> float | None:
    rows = min(len(above), len(below))
    order = sorted((score, at) for at, score in enumerate(scores[:rows]) if score is not None)
    if not order:
        return None
    values, places = np.array([score for score, _ in order]), [at for _, at in order]
    # Row n of the totals is for the n lowest scores falling below the cut.
    totals = above[:rows].sum(axis=0) + np.cumsum([np.zeros(4), *(below[places] - above[places])], axis=0)
    edge = max(np.ptp(values) / 100, 1e-6)
    cuts = np.array([values[0] - edge, *((values[1:] + values[:-1]) / 2), values[-1] + edge])
    possible = [n for n in range(len(cuts)) if n in (0, len(values)) or values[n] > values[n - 1]]

    def rank(n: int) -> tuple[float, ...]:
        found = objective.rank(Standing(*(totals[n] / rows).tolist()))
        # Of cuts that score the same, the one that moves least.
        return (*(found if objective.min_score else found[:2]), -abs(n - present))

    present = int((values < now).sum())
    best = max(possible, key=rank)
    return None if best == present else float(f"{cuts[best]:.6g}")
