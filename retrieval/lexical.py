"""Each row's terms, and BM25 over them. bm25s indexes only lists in memory, so its matrix is written here."""

import tempfile
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from honed.retrieval import arrays
from honed.retrieval.strings import Strings, StringsWriter, ranks

FOLDER = "lexical"
POSTINGS_AT_ONCE = 2_000_000

_POSTING = np.dtype([("term", "<i4"), ("row", "<i4"), ("count", "<i4")])


class Lexical:
    def __init__(self, folder: Path) -> None:
        import bm25s

        files = arrays.load(folder / FOLDER)
        self.vocabulary = Strings(files, "vocabulary")
        self.terms, self.edges = files["terms"], files["term_edges"]
        self._rows, self._starts, self._count = files["rows"], files["starts"], len(self.edges) - 1
        self._bm25 = bm25s.BM25()
        self._bm25.nonoccurrence_array = None
        self._bm25.scores = {
            "data": files["scores"],
            "indices": self._rows,
            "indptr": self._starts,
            "num_docs": self._count,
        }

    def ids(self, terms: Iterable[str]) -> list[int]:
        """Of those that some row has."""
        return [found for found in map(self.vocabulary.place, terms) if found is not None]

    def scores(self, ids: list[int]) -> np.ndarray:
        return self._bm25.get_scores_from_ids(ids)

    def terms_of(self, row: int) -> np.ndarray:
        return self.terms[self.edges[row] : self.edges[row + 1]]

    def rows_with(self, term: int) -> np.ndarray:
        return self._rows[self._starts[term] : self._starts[term + 1]]

    def rarity(self, ids: np.ndarray) -> np.ndarray:
        return np.log((self._count + 1) / (self._starts[ids + 1] - self._starts[ids] + 0.5))


class LexicalWriter:
    """Takes the rows in order. Only the vocabulary, and each row's length, stay in memory."""

    def __init__(self, folder: Path, earlier: Lexical | None) -> None:
        self._folder, self._earlier = folder / FOLDER, earlier
        self._folder.mkdir()
        self._file = (self._folder / "unsorted").open("w+b")
        self._lengths = array("q")
        self._new = _Numbering(len(earlier.vocabulary) if earlier else 0)

    def add(self, terms: list[str]) -> None:
        # A row with no terms would have no length. No query has the empty one.
        self._file.write(ids := array("i", map(self._new.__getitem__, terms or [""])))
        self._lengths.append(len(ids))

    def take_over(self, rows: range) -> None:
        assert self._earlier
        edges = self._earlier.edges[rows.start : rows.stop + 1].tolist()
        self._file.write(self._earlier.terms[edges[0] : edges[-1]].data)
        self._lengths.extend(end - start for start, end in pairwise(edges))
        if len(self._lengths) % arrays.BLOCK < len(rows):
            arrays.release(self._earlier.terms)

    def close(self) -> None:
        self._file.close()

    def finish(self) -> None:
        self.close()
        lengths, unsorted = np.asarray(self._lengths), np.memmap(self._file.name, np.int32, "r")
        edges, (names, renumbered) = np.r_[0, lengths.cumsum()], self._vocabulary(unsorted)
        parts = (renumbered[part] for part in arrays.blocks(unsorted, POSTINGS_AT_ONCE))
        terms = arrays.save_blocks(self._folder / "terms.npy", "<i4", unsorted.shape, parts)
        del unsorted
        Path(self._file.name).unlink()
        starts = _write_matrix(terms, edges, len(names), self._folder)
        arrays.save(self._folder, StringsWriter(names).arrays("vocabulary") | {"term_edges": edges, "starts": starts})

    def _vocabulary(self, unsorted: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Terms are numbered in their own order, so that the files do not depend on what was indexed before."""
        names = [*(self._earlier.vocabulary if self._earlier else ()), *self._new]
        self._new.clear()
        used, renumbered = np.zeros(len(names), bool), np.zeros(len(names), np.int32)
        for part in arrays.blocks(unsorted, POSTINGS_AT_ONCE):
            used[part] = True
        names, renumbered[used] = ranks([name for name, kept in zip(names, used.tolist(), strict=True) if kept])
        return names, renumbered


class _Numbering(dict[str, int]):
    def __init__(self, first: int) -> None:
        self._first = first

    def __missing__(self, term: str) -> int:
        return self.setdefault(term, self._first + len(self))


def _write_matrix(terms: np.ndarray, edges: np.ndarray, width: int, folder: Path) -> np.ndarray:
    """A merge sort on disk: runs of rows are sorted by term, and then joined a stretch of terms at a time."""
    import bm25s

    counts, bounds = np.zeros(width, np.int64), [0]
    with tempfile.TemporaryFile(dir=folder) as file:
        for first, last in _stretches(edges):
            rows = np.repeat(np.arange(first, last), np.diff(edges[first : last + 1]))
            pairs = terms[edges[first] : edges[last]].astype(np.int64) << 32 | rows
            pairs, times = np.unique(pairs, return_counts=True)
            run = np.empty(len(pairs), _POSTING)
            run["term"], run["row"], run["count"] = pairs >> 32, pairs & 0xFFFFFFFF, times
            counts += np.bincount(run["term"], minlength=width)
            bounds.append(bounds[-1] + file.write(run.data) // _POSTING.itemsize)
            arrays.release(terms)
        file.flush()
        starts, runs = np.r_[0, counts.cumsum()], np.memmap(file, _POSTING, "r")
        bm25, lengths = bm25s.BM25(), np.diff(edges)
        rarity = np.log(1 + (len(lengths) - counts + 0.5) / (counts + 0.5)).astype(np.float32)
        damping = bm25.k1 * ((1 - bm25.b) + bm25.b * lengths / lengths.mean())
        with (
            arrays.appending(folder / "rows.npy", "<i4", runs.shape) as add_rows,
            arrays.appending(folder / "scores.npy", "<f4", runs.shape) as add_scores,
        ):
            for part in _merged(runs, bounds, starts):
                add_rows(part["row"])
                add_scores(rarity[part["term"]] * (part["count"] / (damping[part["row"]] + part["count"])))
    return starts


def _merged(runs: np.ndarray, bounds: list[int], starts: np.ndarray) -> Iterator[np.ndarray]:
    terms, done = np.asarray(runs["term"]), bounds[:-1]
    for _, last in _stretches(starts):
        parts = []
        for at, end in enumerate(bounds[1:]):
            start, done[at] = done[at], bisect_left(terms, last, done[at], end)
            parts.append(runs[start : done[at]].copy())
            arrays.release(runs)
        part = np.concatenate(parts)
        yield part[np.argsort(part["term"], kind="stable")]


def _stretches(edges: np.ndarray) -> Iterator[tuple[int, int]]:
    """Runs of the items that these edges part, each of about as many postings as are held at once."""
    cuts = edges.searchsorted(np.arange(0, edges[-1], POSTINGS_AT_ONCE))
    return pairwise(np.unique(np.r_[cuts, len(edges) - 1]).tolist())
