"""Grouping like chunks into a tree. An update keeps each unchanged chunk where it was, so few branches change."""

from dataclasses import dataclass

import numpy as np

from honed.core.run import current_run
from honed.retrieval.tree import BRANCHES

DEEPEST = 16

_ROUNDS, _SAMPLE, _BLOCK = 8, 2048, 16384
_LOPSIDED = 0.75
"""The share of a node's chunks that no one branch may have. It bounds the depth, as with copies of one text."""


@dataclass(frozen=True)
class Cluster:
    rows: np.ndarray
    """In the order of its children."""
    children: list["Cluster"]
    """None for a cluster of a few chunks."""


def cluster(rows: np.ndarray, vectors: np.ndarray, branches: np.ndarray, depth: int = 0) -> Cluster:
    """`branches[row, depth]` is the branch that a row took before, or -1. It is overwritten with those taken now."""
    if len(rows) <= BRANCHES:
        branches[rows, depth:] = -1
        return Cluster(rows, [])
    current_run().check()
    labels = branches[rows, depth].astype(int)
    if 2 * np.count_nonzero(labels >= 0) > len(rows):
        _place(rows, vectors, labels)
    if labels.min() < 0 or np.bincount(labels).max() > (1 + _LOPSIDED) / 2 * len(rows):
        branches[rows, depth:] = -1
        labels = _split(rows, vectors)
    if len(rows) > BRANCHES ** (DEEPEST - depth - 1):
        labels = np.arange(len(rows)) * BRANCHES // len(rows)
    branches[rows[labels != branches[rows, depth]], depth:] = -1
    branches[rows, depth] = labels
    children = [cluster(rows[labels == each], vectors, branches, depth + 1) for each in np.unique(labels)]
    return Cluster(np.concatenate([each.rows for each in children]), children)


def _place(rows: np.ndarray, vectors: np.ndarray, labels: np.ndarray) -> None:
    """Give each new row the branch that it is most like."""
    if (new := labels < 0).any():
        kept = _sampled(np.flatnonzero(~new))
        names = np.unique(labels[kept])
        labels[new] = names[_nearest(rows[new], vectors, _centres(vectors[rows[kept]], labels[kept]))]


def _split(rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Spherical k-means, begun from rows that are far apart. It has no randomness, so a build can be repeated."""
    count, sample = min(BRANCHES, -(-2 * len(rows) // BRANCHES)), vectors[_sampled(rows)]
    typical = sample @ sample.mean(axis=0)
    # An outlier would keep a branch to itself.
    usual = sample[np.argsort(-typical, kind="stable")[: max(count, len(sample) * 3 // 4)]]
    centres = usual[:1]
    for _ in range(count - 1):
        centres = np.vstack([centres, usual[(usual @ centres.T).max(axis=1).argmin()]])
    for _ in range(_ROUNDS):
        centres = _centres(sample, (sample @ centres.T).argmax(axis=1))
    labels = _nearest(rows, vectors, centres)
    even = np.bincount(labels).max() <= _LOPSIDED * len(rows)
    return labels if even else np.argsort(np.argsort(labels, kind="stable")) * count // len(rows)


def _sampled(items: np.ndarray) -> np.ndarray:
    return items[:: -(-len(items) // _SAMPLE)]


def _centres(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return unit((np.unique(labels)[:, None] == labels).astype(np.float32) @ vectors)


def _nearest(rows: np.ndarray, vectors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    blocks = (vectors[rows[start : start + _BLOCK]] for start in range(0, len(rows), _BLOCK))
    return np.concatenate([(block @ centres.T).argmax(axis=1) for block in blocks])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
