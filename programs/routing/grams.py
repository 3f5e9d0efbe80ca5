"""Character n-grams, hashed into a fixed number of buckets and weighted by TF-IDF."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

BUCKETS = 2**18
_SIZES = (3, 4, 5)


def counted(texts: Sequence[str]) -> Any:
    buckets, counts = zip(*map(_grams, texts), strict=True)
    starts = np.cumsum([0, *map(len, buckets)], dtype=np.int32)
    return sparse.csr_array((np.concatenate(counts), np.concatenate(buckets), starts), shape=(len(texts), BUCKETS))


def rarities(counts: Any) -> np.ndarray:
    holders = np.bincount(counts.indices, minlength=BUCKETS)
    return (np.log((1 + counts.shape[0]) / (1 + holders)) + 1).astype(np.float32)


def weighted(counts: Any, rarity: np.ndarray) -> Any:
    """Counts as TF-IDF rows of unit length."""
    values = (1 + np.log(counts.data)) * rarity[counts.indices]
    row_of = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    lengths = np.sqrt(np.bincount(row_of, np.square(values))).astype(np.float32)
    return sparse.csr_array((values / lengths[row_of], counts.indices, counts.indptr), shape=counts.shape)


def cosines(texts: Sequence[str], postings: Any, rarity: np.ndarray) -> np.ndarray:
    """Each text's cosine with each column of `postings`."""
    asked = weighted(counted(texts), rarity)
    found = np.empty((len(texts), postings.shape[1]), dtype=np.float32)
    # Nearly every pair of texts shares an n-gram, so a sparse result would only be slower.
    for row, start, end in zip(found, asked.indptr, asked.indptr[1:], strict=False):
        row[:] = asked.data[start:end] @ postings[asked.indices[start:end]]
    return found


def _grams(text: str) -> tuple[np.ndarray, np.ndarray]:
    letters = np.frombuffer(f" {' '.join(text.casefold().split())} ".encode("utf-32-le", "replace"), dtype="<u4")
    hashed, grams = np.zeros(len(letters) + 1, dtype=np.uint64), []
    for size in range(1, max(_SIZES) + 1):
        hashed = (hashed[:-1] + letters[size - 1 :]) * np.uint64(0x9E3779B97F4A7C15)
        if size in _SIZES:
            grams.append(hashed >> np.uint64(64 - BUCKETS.bit_length() + 1))
    found, times = np.unique(np.concatenate(grams), return_counts=True)
    return found.astype(np.int32), times.astype(np.float32)
