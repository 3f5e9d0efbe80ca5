"""The faiss indexes that propose candidates when there are too many vectors to score them all."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from honed.core import settings
from honed.retrieval.arrays import blocks, gathered

Kind = Literal["flat", "hnsw", "ivfpq"]

_LINKS = 24
_POINTS_PER_LIST = 40


@contextmanager
def threads(count: int) -> Iterator[None]:
    """OpenMP keeps this setting for each calling thread, so other searches are not affected."""
    import faiss

    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(count)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


def empty_index(kind: Kind, vectors: np.ndarray) -> Any:
    """An index that is ready to take these vectors."""
    import faiss

    count, width = vectors.shape
    if kind == "hnsw":
        index: Any = faiss.index_factory(width, f"HNSW{_LINKS},SQfp16", faiss.METRIC_INNER_PRODUCT)
        index.hnsw.efConstruction = 100
        return index
    lists = max(min(round(math.sqrt(count)), count // _POINTS_PER_LIST), 1)
    # Four bits for every two dimensions, packed so that the processor scans 32 codes at once.
    codes = width if width % 2 else width // 2
    index = faiss.index_factory(width, f"IVF{lists},PQ{codes}x4fsr", faiss.METRIC_INNER_PRODUCT)
    index.pq.cp.min_points_per_centroid = index.cp.min_points_per_centroid = 1
    sample = np.random.default_rng(0).choice(count, min(count, max(lists * _POINTS_PER_LIST, 1024)), replace=False)
    with threads(settings.cores()):
        index.train(gathered(vectors, np.sort(sample)))
    return index


def add(index: Any, vectors: np.ndarray, rows: np.ndarray) -> None:
    # Threads would link a graph in a different order each time.
    with threads(1 if hasattr(index, "hnsw") else settings.cores()):
        for some in blocks(rows):
            index.add(gathered(vectors, some))


def efforts(index: Any) -> tuple[list[int], list[int]]:
    """The reaches (efSearch or nprobe) and the rescoring depths that are worth trying, the cheapest first."""
    # Less than the least of these would save only microseconds, and fail queries that are unlike the corpus.
    if hasattr(index, "hnsw"):
        return [128, 192, 256, 384, 512, 768], [0]
    reaches = {min(max(math.ceil(index.nlist / 1.5**step), 16), index.nlist) for step in range(11)}
    return sorted(reaches), [80, 200, 500]


def candidates(index: Any, query: np.ndarray, count: int, reach: int) -> np.ndarray:
    """The positions in the index of up to `count` vectors near the query."""
    import faiss

    if hasattr(index, "hnsw"):
        effort: Any = faiss.SearchParametersHNSW()
        effort.efSearch = max(reach, count)
    else:
        effort = faiss.SearchParametersIVF()
        effort.nprobe = min(reach, index.nlist)
    found = index.search(query[None], count, params=effort)[1][0]
    return found[found >= 0]
