"""The router's classifier: kernel ridge regression over embeddings and character n-grams.

Two texts are alike by a blend of the cosine of their embeddings and the cosine of their n-grams. The embeddings bring
meaning, and the n-grams bring the product names and codes that an encoder has never seen. Training is one linear solve,
and what a row or a whole class would score had it been left out follows from the same factor.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from honed.core.protocols import Weights
from honed.core.run import current_run
from honed.programs.routing import grams

EXACT_ROWS = 20_000
"""Up to here every row is an anchor, which takes 1.6 GB to solve."""
ANCHORS = 6_000
"""The anchors of a larger set. Memory then stays flat, and time grows in step with the rows."""

_BLOCK = 1024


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
        counts = grams.counted(texts)
        rarity = grams.rarities(counts)
        return cls(vectors, grams.weighted(counts, rarity).T.tocsr(), rarity, characters, sharpness)

    @classmethod
    def load(cls, weights: Weights) -> Self:
        parts = weights["gram_weights"], weights["gram_anchors"], weights["gram_starts"]
        postings = sparse.csr_array(parts, shape=(grams.BUCKETS, len(weights["vectors"])))
        return cls(weights["vectors"], postings, weights["rarity"], *weights["blend"].tolist())

    def arrays(self) -> dict[str, Any]:
        postings = self.postings
        held = {"gram_weights": postings.data, "gram_anchors": postings.indices, "gram_starts": postings.indptr}
        return {"vectors": self.vectors, "rarity": self.rarity, "blend": [self.characters, self.sharpness], **held}

    def __call__(self, texts: Sequence[str], vectors: np.ndarray) -> np.ndarray:
        return self.given(texts, vectors @ self.vectors.T)

    def given(self, texts: Sequence[str], cosines: np.ndarray) -> np.ndarray:
        """The same, from the cosines of the texts' embeddings with the anchors'."""
        alike = (1 - self.characters) * cosines - 1
        if self.characters:
            alike += self.characters * grams.cosines(texts, self.postings, self.rarity)
        alike *= self.sharpness
        return np.exp(alike, out=alike)


class Ridge:
    """A solved classifier, which can say what it would have made of rows that it had not been shown."""

    def __init__(
        self,
        texts: Sequence[str],
        vectors: np.ndarray,
        classes: np.ndarray,
        characters: float,
        sharpness: float,
        ridge: float,
    ) -> None:
        from scipy.linalg import cho_solve, cholesky

        self._texts, self._vectors, self._classes = texts, vectors, classes
        self._settings, self._exact = (characters, sharpness, ridge), len(texts) <= EXACT_ROWS
        self.anchors = np.arange(len(texts)) if self._exact else _spread(classes, ANCHORS)
        self.kernel = Kernel.over(
            [texts[at] for at in self.anchors.tolist()], vectors[self.anchors], characters, sharpness
        )

        system = np.empty((len(self.anchors), len(self.anchors)), dtype=np.float32 if self._exact else np.float64)
        for places, alike in self._blocks(self.anchors):
            system[places] = alike
        if self._exact:
            wanted = self._targets(self.anchors)
        else:
            system *= ridge
            wanted = np.zeros((len(self.anchors), classes.max() + 1))
            for rows, alike in self._blocks(np.arange(len(texts))):
                alike = alike.astype(np.float64)
                system += alike.T @ alike
                wanted += alike.T @ self._targets(rows)
        system[np.diag_indices_from(system)] += ridge if self._exact else 1e-6
        # The matrix is symmetric, and its transpose has the layout that lets LAPACK work in place.
        self._factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        solved = cho_solve((self._factor, True), wanted, check_finite=False)
        self.coefficients = np.ascontiguousarray(solved, dtype=np.float32)

    def arrays(self) -> dict[str, Any]:
        return {**self.kernel.arrays(), "coefficients": self.coefficients}

    def left_out(self, wanted: np.ndarray) -> np.ndarray:
        """Every row's scores without that row. With anchors, only the `wanted` and the badly fitted are corrected."""
        rows = np.arange(len(self._texts))
        if self._exact:
            return self._targets(rows) - self.coefficients / np.einsum("ij,ij->j", *[self._inverse] * 2)[:, None]
        scores, asked = self._targets(rows), np.isin(rows, wanted)
        for block, alike in self._blocks(rows):
            missed = scores[block] - alike @ self.coefficients
            doubtful = asked[block] | (missed.max(axis=1) > 0.5)
            leverage = np.square(alike[doubtful] @ self._inverse.T).sum(axis=1)
            missed[doubtful] /= np.maximum(1 - leverage, 1e-6)[:, None]
            scores[block] -= missed
        return scores

    def without_class(self, chosen: int) -> tuple[np.ndarray, np.ndarray]:
        """The anchors of a class, and their scores had the whole class been left out."""
        rows = np.flatnonzero(self._classes[self.anchors] == chosen)
        exact = self if self._exact else self._on_anchors
        columns = exact._inverse[:, rows]
        missed = np.linalg.solve(columns.T @ columns, exact.coefficients[rows])
        return self.anchors[rows], exact._targets(rows) - missed

    @cached_property
    def _inverse(self) -> np.ndarray:
        """Of the factor, whose memory it takes over."""
        from scipy.linalg import get_lapack_funcs

        current_run().check()
        return get_lapack_funcs("trtri", [self._factor])(self._factor, lower=True, overwrite_c=True)[0]

    @cached_property
    def _on_anchors(self) -> "Ridge":
        texts = [self._texts[at] for at in self.anchors.tolist()]
        return Ridge(texts, self.kernel.vectors, self._classes[self.anchors], *self._settings)

    def _blocks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Places in `rows`, and those rows' likeness to the anchors."""
        for places in np.array_split(np.arange(len(rows)), len(rows) // _BLOCK + 1):
            current_run().check()
            yield places, self.kernel([self._texts[at] for at in rows[places]], self._vectors[rows[places]])

    def _targets(self, rows: np.ndarray) -> np.ndarray:
        return (self._classes[rows, None] == np.arange(self._classes.max() + 1)).astype(np.float32)


def train(texts: Sequence[str], vectors: np.ndarray, classes: np.ndarray, **settings: float) -> dict[str, Any]:
    """The kernel's arrays, and a coefficient for each anchor and class."""
    return Ridge(texts, vectors, classes, **settings).arrays()


def _spread(classes: np.ndarray, size: int) -> np.ndarray:
    """A seeded sample that takes from each class in turn, so that rare ones are in it. It keeps the rows' order."""
    order = np.random.default_rng(0).permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    place_in_class = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return np.sort(order[np.argsort(place_in_class, kind="stable")[:size]])
