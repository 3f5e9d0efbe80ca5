"""Joining a lexical and a dense ranking into one."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

Method = Literal["minmax", "rrf"]

RRF_OFFSET = 60


def fuse(
    lexical: Mapping[int, float], dense: Mapping[int, float], dense_weight: float, method: Method
) -> list[tuple[int, float]]:
    """Items with scores from 0 to 1, best first. A ranking with no weight adds no items."""
    totals: dict[int, float] = defaultdict(float)
    for scores, weight in ((lexical, 1 - dense_weight), (dense, dense_weight)):
        if scores and weight:
            for item, score in (_by_rank(scores) if method == "rrf" else _by_range(scores)).items():
                totals[item] += weight * score
    return sorted(totals.items(), key=lambda pair: (-pair[1], pair[0]))


def _by_range(scores: Mapping[int, float]) -> dict[int, float]:
    low, high = min(scores.values()), max(scores.values())
    return {item: (score - low) / (high - low) if high > low else 1.0 for item, score in scores.items()}


def _by_rank(scores: Mapping[int, float]) -> dict[int, float]:
    ranked = sorted(scores, key=lambda item: (-scores[item], item))
    return {item: (RRF_OFFSET + 1) / (RRF_OFFSET + rank) for rank, item in enumerate(ranked, start=1)}
