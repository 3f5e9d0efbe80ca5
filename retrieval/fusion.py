"""Joining a lexical and a dense ranking into one."""

from typing import Literal

import numpy as np

Method = Literal["minmax", "rrf", "learned"]

RRF_OFFSET = 60


def fuse(lexical: np.ndarray, dense: np.ndarray, dense_weight: float, method: Method) -> np.ndarray:
    """Scores from 0 to 1. NaN is for an item that a ranking lacks, or that no ranking with any weight has."""
    scale = by_rank if method == "rrf" else by_range
    weighted = [(scores, weight) for scores, weight in ((lexical, 1 - dense_weight), (dense, dense_weight)) if weight]
    found = np.logical_or.reduce([~np.isnan(scores) for scores, _ in weighted])
    return np.where(found, sum(weight * scale(scores) for scores, weight in weighted), np.nan)


def by_range(scores: np.ndarray) -> np.ndarray:
    known = ~np.isnan(scores)
    if not known.any() or not (spread := np.ptp(scores[known])):
        return known.astype(float)
    return np.where(known, (scores - scores[known].min()) / spread, 0.0)


def by_rank(scores: np.ndarray) -> np.ndarray:
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    return np.where(np.isnan(scores), 0.0, (RRF_OFFSET + 1) / (RRF_OFFSET + 1 + ranks))
