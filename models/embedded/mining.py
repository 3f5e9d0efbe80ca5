"""Choosing the chunks that queries are trained against, from an index that may not fit in memory."""

from collections.abc import Callable, Sequence

import numpy as np

POOL = 16_384
"""About the most negatives kept for all queries together."""
POSITIVES = 16
"""The most positives kept for a query: those nearest to it."""

_BLOCK = 8192


def mine(
    queries: np.ndarray, positives: Sequence[Sequence[int]], vectors: np.ndarray, check: Callable[[], None]
) -> tuple[np.ndarray, list[list[int]]]:
    """The vectors of the positives and of the hardest negatives, and where each query's positives are among them."""
    relevant = [np.unique(np.asarray(rows, dtype=np.int64)) for rows in positives]
    if len(vectors) <= POOL:
        return np.array(vectors, dtype=np.float32), [rows.tolist() for rows in relevant]
    nearest = [
        rows[np.argsort(-(vectors[rows] @ query), kind="stable")[:POSITIVES]]
        for query, rows in zip(queries, relevant, strict=True)
    ]
    kept = np.unique(np.concatenate([_hardest(queries, relevant, vectors, check).ravel(), *nearest]))
    # A positive that was left out may come back as another query's negative, and is still a positive.
    return np.array(vectors[kept], dtype=np.float32), [
        np.flatnonzero(np.isin(kept, rows)).tolist() for rows in relevant
    ]


def _hardest(
    queries: np.ndarray, relevant: Sequence[np.ndarray], vectors: np.ndarray, check: Callable[[], None]
) -> np.ndarray:
    """For each query, the nearest rows that are not relevant to it."""
    count = min(max(POOL // len(queries), 8), 256)
    owners, excluded = np.repeat(np.arange(len(queries)), list(map(len, relevant))), np.concatenate(relevant)
    best, rows = np.full((len(queries), count), -np.inf, dtype=np.float32), np.zeros((len(queries), count), np.int64)
    for start in range(0, len(vectors), _BLOCK):
        check()
        scores = queries @ np.asarray(vectors[start : start + _BLOCK], dtype=np.float32).T
        here = (start <= excluded) & (excluded < start + _BLOCK)
        scores[owners[here], excluded[here] - start] = -np.inf
        # Few queries find anything nearer once the first blocks are past.
        better = np.flatnonzero(scores.max(axis=1) > best.min(axis=1))
        merged = np.hstack([best[better], scores[better]])
        top = np.argpartition(merged, -count, axis=1)[:, -count:]
        earlier = np.take_along_axis(rows[better], np.minimum(top, count - 1), axis=1)
        best[better] = np.take_along_axis(merged, top, axis=1)
        rows[better] = np.where(top < count, earlier, top - count + start)
    return rows
