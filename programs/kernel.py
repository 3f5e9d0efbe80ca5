"""The router's classifier: kernel ridge regression over embeddings and character n-grams.

Two texts are alike by a blend of the cosine of their embeddings and the cosine of their n-grams. The embeddings bring
meaning, and the n-grams bring the product names and codes that an encoder has never seen. Training is one linear solve.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from honed.core.protocols import Weights

EXACT_ROWS = 16_000
"""Up to here every row is an anchor, which takes 1 GB to solve."""
ANCHORS = 6_000
"""The anchors of a larger set. Memory then stays flat, and time grows in step with the rows."""

_BUCKETS = 2**18
_GRAM_SIZES = (3, 4, 5)
_BLOCK = 1024
_CALIBRATION_ROWS = 1000


@dataclass(frozen=True)
class Kernel:
    """How alike any text is to each of a fixed set of anchors."""

    vectors: np.ndarray
    postings: Any
    """The anchors' n-gram weights, one row for each n-gram."""
    rarity: np.ndarray
    characters: float
    sharpness: float

    @classmethod
    def over(cls, texts: Sequence[str], vectors: np.ndarray, characters: float, sharpness: float) -> Self:
        counts = _gram_counts(texts)
        rarity = (np.log((1 + len(texts)) / (1 + np.bincount(counts.indices, minlength=_BUCKETS))) + 1).astype(
            np.float32
        )
        return cls(vectors, _weighted(counts, rarity).T.tocsr(), rarity, characters, sharpness)

    @classmethod
    def load(cls, weights: Weights) -> Self:
        parts = weights["gram_weights"], weights["gram_anchors"], weights["gram_starts"]
        postings = sparse.csr_array(parts, shape=(_BUCKETS, len(weights["vectors"])))
        return cls(weights["vectors"], postings, weights["rarity"], *weights["blend"].tolist())

    def arrays(self) -> dict[str, Any]:
        postings = self.postings
        grams = {"gram_weights": postings.data, "gram_anchors": postings.indices, "gram_starts": postings.indptr}
        return {"vectors": self.vectors, "rarity": self.rarity, "blend": [self.characters, self.sharpness], **grams}

    def __call__(self, texts: Sequence[str], vectors: np.ndarray) -> np.ndarray:
        alike = (1 - self.characters) * (vectors @ self.vectors.T)
        if self.characters:
            alike += self.characters * (_weighted(_gram_counts(texts), self.rarity) @ self.postings).toarray()
        return np.exp(self.sharpness * (alike - 1))


def train(
    texts: Sequence[str], vectors: np.ndarray, classes: np.ndarray, characters: float, sharpness: float, ridge: float
) -> dict[str, Any]:
    """The kernel's arrays, a coefficient for each anchor and class, and the scale that turns scores into odds."""
    from scipy.linalg import cho_solve, cholesky, solve_triangular

    count = len(texts)
    exact = count <= EXACT_ROWS
    anchors = np.arange(count) if exact else _spread(classes, ANCHORS)
    kernel = Kernel.over([texts[i] for i in anchors.tolist()], vectors[anchors], characters, sharpness)

    def rows(chosen: np.ndarray) -> np.ndarray:
        return kernel([texts[i] for i in chosen], vectors[chosen])

    def targets(chosen: np.ndarray) -> np.ndarray:
        return (classes[chosen, None] == np.arange(classes.max() + 1)).astype(np.float32)

    system = np.empty((len(anchors), len(anchors)), dtype=np.float32 if exact else np.float64)
    for start in range(0, len(anchors), _BLOCK):
        system[start : start + _BLOCK] = rows(anchors[start : start + _BLOCK])
    if exact:
        wanted = targets(anchors)
    else:
        system *= ridge
        wanted = np.zeros((len(anchors), classes.max() + 1))
        for block in np.array_split(np.arange(count), count // _BLOCK + 1):
            alike = rows(block).astype(np.float64)
            system += alike.T @ alike
            wanted += alike.T @ targets(block)
    system[np.diag_indices_from(system)] += ridge if exact else 1e-6
    # The matrix is symmetric, and its transpose has the layout that lets LAPACK work in place.
    factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    coefficients = cho_solve((factor, True), wanted, check_finite=False)

    # What each sampled row would score had it been left out follows from its leverage, with no second solve.
    sample = np.random.default_rng(0).permutation(count)[:_CALIBRATION_ROWS]
    alike = rows(sample)
    probe = (anchors[:, None] == sample).astype(np.float32) if exact else alike.T
    reach = np.square(solve_triangular(factor, probe, lower=True, check_finite=False)).sum(axis=0)
    freedom = np.maximum(ridge * reach if exact else 1 - reach, 1e-6)
    left_out = targets(sample) - (targets(sample) - alike @ coefficients) / freedom[:, None]
    scale = _calibrated(left_out, classes[sample])
    return {**kernel.arrays(), "coefficients": np.ascontiguousarray(coefficients, dtype=np.float32), "scale": scale}


def probabilities(scores: np.ndarray, scale: float) -> np.ndarray:
    odds = np.exp(scale * (scores - scores.max(axis=-1, keepdims=True)))
    return odds / odds.sum(axis=-1, keepdims=True)


def _calibrated(scores: np.ndarray, classes: np.ndarray) -> float:
    """The scale under which held-out rows are likeliest."""

    def fit(scale: float) -> float:
        return np.log(probabilities(scores, scale)[np.arange(len(classes)), classes] + 1e-9).sum()

    return float(max(np.geomspace(1, 30, 40), key=fit))


def _spread(classes: np.ndarray, size: int) -> np.ndarray:
    """A seeded sample that takes from each class in turn, so that rare ones are in it."""
    order = np.random.default_rng(0).permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    place_in_class = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return order[np.argsort(place_in_class, kind="stable")[:size]]


def _gram_counts(texts: Sequence[str]) -> Any:
    buckets, counts = [], []
    for text in texts:
        letters = np.frombuffer(f" {' '.join(text.casefold().split())} ".encode("utf-32-le"), dtype="<u4")
        hashed, grams = np.zeros(len(letters) + 1, dtype=np.uint64), []
        for size in range(1, max(_GRAM_SIZES) + 1):
            hashed = (hashed[:-1] + letters[size - 1 :]) * np.uint64(0x9E3779B97F4A7C15)
            if size in _GRAM_SIZES:
                grams.append(hashed >> np.uint64(64 - _BUCKETS.bit_length() + 1))
        found, times = np.unique(np.concatenate(grams), return_counts=True)
        buckets.append(found.astype(np.int32))
        counts.append(times.astype(np.float32))
    starts = np.cumsum([0, *map(len, buckets)], dtype=np.int32)
    return sparse.csr_array((np.concatenate(counts), np.concatenate(buckets), starts), shape=(len(texts), _BUCKETS))


def _weighted(counts: Any, rarity: np.ndarray) -> Any:
    """Counts as TF-IDF rows of unit length."""
    values = (1 + np.log(counts.data)) * rarity[counts.indices]
    row_of = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    lengths = np.sqrt(np.bincount(row_of, np.square(values))).astype(np.float32)
    return sparse.csr_array((values / lengths[row_of], counts.indices, counts.indptr), shape=counts.shape)
