"""Nearest unit vectors by inner product: exactly for a small corpus, and at a measured recall for a large one."""

import json
import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from honed.core.files import write_json
from honed.retrieval import approximate, arrays
from honed.retrieval.approximate import Kind
from honed.retrieval.arrays import mapped
from honed.retrieval.recall import NEAREST, Probes

FILE = "vectors.npy"
_INDEX = "vectors.faiss"
FLAT_UP_TO = 50_000
HNSW_UP_TO = 200_000
RECALL = 0.975
"""Of the ten nearest, on probes. It is above the 0.95 that is promised because probes are only a sample."""
REBUILD_AFTER = 0.25
"""The share of rows added and removed, over any number of updates, at which an index is built afresh."""

_ROWS_PER_CANDIDATE = 25
"""About as many rows can be scored exactly in the time that an index takes to propose one."""


@dataclass(frozen=True)
class _Facts:
    kind: Kind = "flat"
    recall: float = 1.0
    reach: int = 0
    """efSearch or nprobe."""
    depth: int = 0
    """The candidates that are scored exactly, beyond twice those asked for."""
    changed: int = 0
    """The rows added and removed since the last full build."""


@dataclass(frozen=True)
class _Searcher:
    exact: np.ndarray
    facts: _Facts
    index: Any = None
    rows: np.ndarray | None = None
    """The row at each position in the index, or -1 where it has been removed."""
    frugal: bool = False
    """It keeps none of the exact vectors in memory, and is slower for that."""

    def search(self, query: np.ndarray, k: int, allowed: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        with approximate.threads(1):
            rows = self._proposed(query, k, allowed)
            if rows is None:
                rows = np.arange(len(self.exact)) if allowed is None else np.flatnonzero(allowed)
            if self.frugal:
                scores = _scores(arrays.gathered(self.exact, rows), np.arange(len(rows)), query)
            else:
                scores = _scores(self.exact, rows.astype(np.int64, copy=False), query)
        best = np.flatnonzero(scores >= (np.partition(scores, -k)[-k] if len(rows) > k else -np.inf))
        best = best[np.lexsort((rows[best], -scores[best]))[:k]]
        return rows[best].astype(np.int64), scores[best]

    def _proposed(self, query: np.ndarray, k: int, allowed: np.ndarray | None) -> np.ndarray | None:
        """Rows among which the best will be, or None where it is as quick or safer to score every allowed row.

        A faiss selector fills the list with whatever allowed rows it passes, however far away. Here the search
        widens until enough allowed rows are among the nearest of all, so a filter costs time and not recall.
        """
        count = len(self.exact) if allowed is None else int(np.count_nonzero(allowed))
        if self.rows is None or (allowed is not None and count <= FLAT_UP_TO):
            return None
        wanted, share = self.facts.depth + 2 * k, count / len(self.rows)
        # The effort was fitted to the ten nearest, and the hundredth is further afield.
        reach = self.facts.reach * max(k / (2 * NEAREST), 1) ** 0.5
        for widening in (1 / share, 4 / share, 16 / share):
            asked = math.ceil(wanted * widening)
            if asked > count or (allowed is not None and asked * _ROWS_PER_CANDIDATE > count):
                break
            near = self.rows[approximate.candidates(self.index, query, asked, math.ceil(reach * widening))]
            rows = near[near >= 0]
            if allowed is not None:
                rows = rows[allowed[rows]]
            if len(rows) >= max(k, min(wanted, len(near) * share) / 2):
                return rows
        return None


class Vectors:
    """Never changes once written, so any number of threads share it. The exact vectors are mapped, not read."""

    def __init__(self, folder: Path) -> None:
        import faiss

        facts = _Facts(**json.loads((folder / "vectors.json").read_text(encoding="utf-8")))
        self.kind, self.recall = facts.kind, facts.recall
        self.exact = mapped(folder / FILE, scattered=facts.kind != "flat")
        self._facts, self._rows = facts, None
        if facts.kind != "flat":
            self._read, self._rows = arrays.reader(folder / _INDEX), mapped(folder / "vector_rows.npy")
        self._graph = faiss.read_index(str(folder / _INDEX), faiss.IO_FLAG_MMAP_IFC) if facts.kind == "hnsw" else None

    @cached_property
    def _searcher(self) -> _Searcher:
        # faiss cannot map the packed codes of IVF-PQ, so they are left on disk until they are searched.
        return _Searcher(self.exact, self._facts, self._copy() if self.kind == "ivfpq" else self._graph, self._rows)

    def _copy(self) -> Any:
        """Of the faiss index, in memory. The file may have been deleted since it was opened."""
        import faiss

        done = 0

        def more(count: int) -> bytes:
            nonlocal done
            done += count
            return self._read(done - count, done)

        return faiss.read_index(faiss.PyCallbackIOReader(more))  # type: ignore[attr-defined]

    def search(self, query: np.ndarray, k: int, allowed: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The `k` nearest of the rows that the mask allows and their exact scores, best first and then by row."""
        count, width = self.exact.shape
        query = np.ascontiguousarray(query, dtype=np.float32).ravel()
        if len(query) != width:
            raise ValueError(f"The query has {len(query)} dimensions and the vectors {width}. Use the same encoder.")
        if allowed is not None and (allowed.dtype != bool or allowed.shape != (count,)):
            raise ValueError(f"`allowed` must be {count} booleans, one for each vector.")
        if k < 1 or not query.any() or not np.isfinite(query).all():
            return np.empty(0, np.int64), np.empty(0, np.float32)
        return self._searcher.search(query, k, allowed)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def write_vectors(
    vectors: np.ndarray, folder: Path, earlier: Vectors | None = None, kept: np.ndarray | None = None
) -> None:
    """Write the files that `Vectors` opens. `kept[i]` is row i's number in `earlier`, or -1 if it is new."""
    folder.mkdir(parents=True, exist_ok=True)
    if vectors.ndim != 2:
        raise ValueError(f"Vectors must be the rows of a matrix, not of shape {vectors.shape}.")
    arrays.save_blocks(folder / FILE, "<f4", vectors.shape, map(finite, arrays.blocks(vectors)))
    index_vectors(folder, earlier, kept)


def finite(vectors: np.ndarray) -> np.ndarray:
    if not np.isfinite(vectors := np.ascontiguousarray(vectors, "<f4")).all():
        raise ValueError("Some vectors hold NaN or infinity. Check the encoder that made them.")
    return vectors


def index_vectors(folder: Path, earlier: Vectors | None, kept: np.ndarray | None) -> None:
    """As `write_vectors`, for vectors that are in their file already."""
    import faiss

    exact, searcher = mapped(folder / FILE), None
    if earlier is not None and kept is not None and min(len(exact), len(earlier.exact)) > FLAT_UP_TO:
        searcher = _updated(exact, earlier, np.asarray(kept))
    searcher = searcher or _built(exact)
    if searcher.rows is not None:
        faiss.write_index(searcher.index, str(folder / _INDEX))
        np.save(folder / "vector_rows.npy", searcher.rows, allow_pickle=False)
    write_json(folder / "vectors.json", asdict(searcher.facts))


def _built(exact: np.ndarray) -> _Searcher:
    above: dict[Kind, int] = {"ivfpq": max(HNSW_UP_TO, FLAT_UP_TO), "hnsw": FLAT_UP_TO}
    for kind in (kind for kind, size in above.items() if len(exact) > size):
        index, rows = approximate.empty_index(kind, exact), np.arange(len(exact), dtype=np.int32)
        approximate.add(index, exact, rows)
        if fitted := _fitted(_Searcher(exact, _Facts(kind), index, rows)):
            return fitted
    return _Searcher(exact, _Facts())


def _updated(exact: np.ndarray, earlier: Vectors, kept: np.ndarray) -> _Searcher | None:
    """The earlier index with the new rows added. Removed ones stay in it, where they still guide a graph search."""
    if kept.shape != (len(exact),) or kept.max() >= len(earlier.exact):
        raise ValueError("`kept` must give each vector's row in the earlier vectors, or -1.")
    # The last entry stays -1, for the positions that were empty already. A repeated row keeps its position once.
    now = np.full(len(earlier.exact) + 1, -1, dtype=np.int32)
    before, first = np.unique(kept, return_index=True)
    now[before[before >= 0]] = first[before >= 0]
    new = np.flatnonzero(~np.isin(np.arange(len(exact)), now)).astype(np.int32)
    removed = len(earlier.exact) - (len(exact) - len(new))
    facts = replace(earlier._facts, changed=earlier._facts.changed + len(new) + removed)
    if facts.changed > REBUILD_AFTER * len(exact) or exact.shape[1] != earlier.exact.shape[1]:
        return None
    if earlier._rows is None:
        return _Searcher(exact, facts)
    index = earlier._copy()
    approximate.add(index, exact, new)
    return _fitted(_Searcher(exact, facts, index, np.concatenate([now[earlier._rows], new])))


def _fitted(searcher: _Searcher) -> _Searcher | None:
    """With the least effort that reaches the recall, starting from any that it has. None if no effort does."""
    probes = Probes(searcher.exact)
    reaches, depths = approximate.efforts(searcher.index)

    def tried(reach: int, depth: int) -> _Searcher | None:
        trial = replace(searcher, facts=replace(searcher.facts, reach=reach, depth=depth), frugal=True)
        recall = probes.recall(trial.search, RECALL)
        return replace(trial, facts=replace(trial.facts, recall=round(recall, 4))) if recall >= RECALL else None

    if searcher.facts.reach and (unchanged := tried(searcher.facts.reach, searcher.facts.depth)):
        return unchanged
    for reach in (reach for reach in reaches if reach >= searcher.facts.reach):
        if deepest := tried(reach, depths[-1]):
            return next(filter(None, (tried(reach, depth) for depth in depths[:-1])), deepest)
    return None


def _scores(exact: np.ndarray, rows: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Without copying the rows or waking BLAS's threads."""
    import faiss

    scores = np.empty(len(rows), dtype=np.float32)
    if len(rows):
        pointers = map(faiss.swig_ptr, (scores, query, exact, rows))
        faiss.fvec_inner_products_by_idx(*pointers, len(query), 1, len(rows))  # type: ignore[attr-defined]
    return scores
