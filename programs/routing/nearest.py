"""The baseline classifier: each class scores the cosine of its nearest example."""

from typing import Any

import numpy as np

HIDDEN = -2.0
"""In place of a cosine, for an example that is left out."""
_BLOCK = 256


class Nearest:
    """It answers the same questions as `Ridge`. The rows are in the order of their classes."""

    def __init__(self, vectors: np.ndarray, classes: np.ndarray) -> None:
        self._vectors, self._classes = vectors, classes
        self.anchors = np.arange(len(classes))

    def arrays(self) -> dict[str, Any]:
        return {"vectors": self._vectors}

    def left_out(self, wanted: np.ndarray) -> np.ndarray:
        """The `wanted` rows' scores without that row. Any other row is taken to be plainly of its class."""
        scores = np.eye(self._classes.max() + 1, dtype=np.float32)[self._classes]
        for rows in np.array_split(wanted, len(wanted) // _BLOCK + 1):
            cosines = self._vectors[rows] @ self._vectors.T
            cosines[np.arange(len(rows)), rows] = HIDDEN
            scores[rows] = by_class(cosines, edges(self._classes))
        return scores

    def without_class(self, chosen: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self._classes == chosen))[:_BLOCK]
        return rows, by_class(self._vectors[rows] @ self._vectors.T, edges(self._classes))


def edges(classes: np.ndarray) -> np.ndarray:
    """Where each class begins among sorted rows, and where the last ends."""
    return np.searchsorted(classes, np.arange(classes[-1] + 2))


def by_class(cosines: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(cosines, starts[:-1], axis=1)
