"""Measuring how many of the truly nearest vectors a search finds, when there are no real queries to hand."""

from collections.abc import Callable

import numpy as np

from honed.retrieval.arrays import BLOCK, gathered, release

Search = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]

PROBES = 200
NEAREST = 10

_BLENDS = np.array([[1, 0.6, 0, 0], [1, 1, 1, 1]], dtype=np.float32)
"""Half of the probes have a clear subject. The others are vague, and near to nothing."""
_ROUNDING = 1e-5


class Probes:
    """Stand-ins for queries: each is a blend of stored vectors, none of which counts as an answer.

    A stored vector lies in the middle of its own list or links, and so is an easier query than any real one.
    """

    def __init__(self, vectors: np.ndarray) -> None:
        self._sources = np.random.default_rng(0).integers(len(vectors), size=(PROBES, _BLENDS.shape[1]))
        blended = gathered(vectors, self._sources.ravel()).reshape(*self._sources.shape, -1)
        queries = np.einsum("ps,psd->pd", np.resize(_BLENDS, self._sources.shape), blended)
        self._queries = queries / np.maximum(np.linalg.norm(queries, axis=1, keepdims=True), np.float32(1e-9))
        best = np.full((PROBES, NEAREST), -np.inf, dtype=np.float32)
        for start in range(0, len(vectors), BLOCK):
            scores = self._queries @ vectors[start : start + BLOCK].T
            probe, which = np.nonzero((self._sources >= start) & (self._sources < start + BLOCK))
            scores[probe, self._sources[probe, which] - start] = -np.inf
            best = np.partition(np.hstack([best, scores]), -NEAREST)[:, -NEAREST:]
            release(vectors)
        # Judged by score and not by row, since one duplicate is as good as another.
        self._bars = best.min(axis=1) - _ROUNDING

    def recall(self, search: Search, needed: float) -> float:
        """The share of the nearest that it finds. It stops early, and gives 0, once `needed` is out of reach."""
        missed, total = 0, PROBES * NEAREST
        for query, sources, bar in zip(self._queries, self._sources, self._bars, strict=True):
            rows, scores = search(query, NEAREST + len(sources))
            found = np.count_nonzero((scores >= bar) & (rows[:, None] != sources).all(axis=1))
            missed += max(NEAREST - int(found), 0)
            if 1 - missed / total < needed:
                return 0.0
        return 1 - missed / total
