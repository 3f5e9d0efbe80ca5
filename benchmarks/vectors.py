"""Build time, update time, query time and recall of each kind of vector index, on synthetic clustered vectors."""

import argparse
import platform
import statistics
import tempfile
from pathlib import Path

import numpy as np

from honed.core.settings import cores
from honed.retrieval import vectors as module
from honed.retrieval.vectors import Vectors, write_vectors

from harness import _processor, timed

WIDTH, QUERIES, BLOCK = 384, 200, 20_000
# Sentence embeddings vary along far fewer directions than they have dimensions.
DIRECTIONS, TOPICS = 64, 500


def fill(points, seed):
    shared, random = np.random.default_rng(0), np.random.default_rng(seed)
    centres = shared.standard_normal((TOPICS, DIRECTIONS), dtype=np.float32)
    basis = shared.standard_normal((DIRECTIONS, WIDTH), dtype=np.float32) / DIRECTIONS**0.5
    for start in range(0, len(points), BLOCK):
        count = min(BLOCK, len(points) - start)
        latent = centres[random.integers(TOPICS, size=count)] + random.standard_normal((count, DIRECTIONS), "f")
        block = latent @ basis + 0.3 * random.standard_normal((count, WIDTH), "f")
        points[start : start + count] = block / np.linalg.norm(block, axis=1, keepdims=True)
    return points


def searched(vectors, queries, k=10, allowed=None):
    """The median milliseconds, and each query's rows."""
    runs = [timed(vectors.search, query, k, allowed) for query in queries]
    return 1000 * statistics.median(seconds for seconds, _ in runs), [set(rows.tolist()) for _, (rows, _) in runs]


def recall(found, truth):
    return statistics.mean(len(rows & best) / len(best) for rows, best in zip(found, truth, strict=True))


def main(size, kinds, work):
    points = fill(np.lib.format.open_memmap(work / "points.npy", "w+", np.float32, (size, WIDTH)), seed=1)
    queries = fill(np.empty((QUERIES, WIDTH), np.float32), seed=2)
    changed = np.lib.format.open_memmap(work / "changed.npy", "w+", np.float32, points.shape)
    changed[:], kept = points, np.arange(size)
    fill(changed[: size // 100], seed=3)
    kept[: size // 100] = -1
    cases = {"top 10": (10, None), "top 100": (100, None), "top 10 of half": (10, kept % 2 == 0)}
    flat = {}
    limits = {"flat": (size, size), "hnsw": (size // 4, size), "ivfpq": (size // 4, 0)}
    for kind in ["flat", *kinds]:
        module.FLAT_UP_TO, module.HNSW_UP_TO = limits[kind]
        building, _ = timed(write_vectors, points, work / kind)
        opening, vectors = timed(Vectors, work / kind)
        updating, _ = timed(write_vectors, changed, work / f"{kind}-updated", vectors, kept)
        megabytes = sum(file.stat().st_size for file in (work / kind).iterdir()) / 1e6
        print(
            f"{kind} (built as {vectors.kind}, fitted recall {vectors.recall:.3f}): build {building:.1f} s, "
            f"update of 1% {updating:.1f} s, open {opening * 1000:.0f} ms, {megabytes:.0f} MB"
        )
        for case, (k, allowed) in cases.items():
            milliseconds, found = searched(vectors, queries, k, allowed)
            slow, truth = flat.setdefault(case, (milliseconds, found))
            speed = f"{milliseconds:.2f} ms, {slow / milliseconds:.1f}x flat"
            print(f"  {case}: {speed}, recall {recall(found, truth):.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=50_000, help="the number of vectors")
    parser.add_argument("--kinds", nargs="+", choices=["hnsw", "ivfpq"], default=["hnsw", "ivfpq"])
    arguments = parser.parse_args()
    print(f"{_processor()}, {cores()} cores, Python {platform.python_version()}; {arguments.size} x {WIDTH}")
    with tempfile.TemporaryDirectory(prefix="honed-benchmark-") as folder:
        main(arguments.size, arguments.kinds, Path(folder))
