import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from honed.core.files import checksums
from honed.retrieval import approximate
from honed.retrieval import vectors as module
from honed.retrieval.vectors import Vectors, write_vectors

SIZE, WIDTH = 4000, 32
LIMITS = {"flat": (SIZE * 2, SIZE * 2), "hnsw": (200, SIZE * 2), "ivfpq": (200, 200)}


def clustered(count, seed, width=WIDTH):
    centres = np.random.default_rng(0).normal(size=(40, width))
    random = np.random.default_rng(seed)
    points = centres[random.integers(40, size=count)] + 0.8 * random.normal(size=(count, width))
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)


POINTS, QUERIES = clustered(SIZE, 1), clustered(100, 2)


def written(points, folder, *earlier):
    write_vectors(points, folder, *earlier)
    return Vectors(folder)


def recall(vectors, points, allowed=None):
    found = 0
    for query in QUERIES:
        rows, scores = vectors.search(query, 10, allowed)
        truth = points @ query if allowed is None else np.where(allowed, points @ query, -9)
        assert len(set(rows)) == 10 and rows.min() >= 0 and (np.diff(scores) <= 0).all()
        assert np.allclose(scores, truth[rows], atol=1e-5)
        found += np.count_nonzero(truth[rows] >= np.sort(truth)[-10])
    return found / (10 * len(QUERIES))


@pytest.fixture(scope="module", params=LIMITS)
def kind(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "FLAT_UP_TO", LIMITS[request.param][0])
        patch.setattr(module, "HNSW_UP_TO", LIMITS[request.param][1])
        # At this size, scoring every allowed row would always be quicker, and filters would never meet the index.
        patch.setattr(module, "_ROWS_PER_CANDIDATE", 1)
        yield request.param


@pytest.fixture(scope="module")
def folder(kind, tmp_path_factory):
    folder = tmp_path_factory.mktemp(kind)
    write_vectors(POINTS, folder)
    return folder


@pytest.fixture
def vectors(folder):
    return Vectors(folder)


def test_the_kind_follows_the_size_and_finds_the_nearest_for_unseen_queries(kind, vectors):
    assert vectors.kind == kind
    assert min(vectors.recall, recall(vectors, POINTS)) >= (1 if kind == "flat" else 0.95)
    assert np.array_equal(vectors.exact, POINTS) and not vectors.exact.flags.writeable


@pytest.mark.parametrize("share", [0.01, 0.2, 0.6, 1])
def test_a_filter_lets_nothing_else_through_and_costs_no_recall(vectors, share):
    assert recall(vectors, POINTS, np.random.default_rng(3).random(SIZE) < share) >= 0.95


def test_a_filter_that_follows_the_subject_costs_no_recall(vectors):
    assert recall(vectors, POINTS, POINTS @ POINTS[0] > 0.1) >= 0.95


def test_asking_for_more_than_there_is_gives_all_there_is(vectors):
    assert sorted(vectors.search(QUERIES[0], SIZE * 10)[0]) == list(range(SIZE))
    assert sorted(vectors.search(QUERIES[0], 10, np.arange(SIZE) < 3)[0]) == [0, 1, 2]


def test_a_search_that_means_nothing_finds_nothing(vectors):
    nobody = np.zeros(SIZE, dtype=bool)
    for arguments in [(np.zeros(WIDTH), 5), (np.full(WIDTH, np.nan), 5), (QUERIES[0], 0), (QUERIES[0], 5, nobody)]:
        assert [len(found) for found in vectors.search(*arguments)] == [0, 0]


def test_a_query_or_mask_of_the_wrong_shape_is_refused(vectors):
    with pytest.raises(ValueError, match="same encoder"):
        vectors.search(np.ones(WIDTH + 1), 5)
    with pytest.raises(ValueError, match="booleans"):
        vectors.search(QUERIES[0], 5, np.ones(SIZE + 1, dtype=bool))


def test_threads_and_copies_share_the_vectors_and_agree(vectors):
    def nearest(query):
        return copy.deepcopy(vectors).search(query, 10)[0].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(nearest, QUERIES)) == list(map(nearest, QUERIES))


def test_the_same_vectors_give_the_same_files(folder, vectors, tmp_path):
    write_vectors(vectors.exact, tmp_path)
    assert checksums(tmp_path) == checksums(folder)


def test_small_changes_reuse_the_index_and_removed_rows_are_never_found(kind, vectors, tmp_path, monkeypatch):
    monkeypatch.setattr(approximate, "empty_index", None)
    random, points = np.random.default_rng(4), POINTS
    for step in range(2):
        staying = random.permutation(len(points))[60:]
        kept = np.concatenate([np.full(40, -1), staying, staying[:5]])
        points = np.vstack([clustered(40, 5 + step), points[kept[40:]]])
        vectors = written(points, tmp_path / str(step), vectors, kept)
        assert vectors.kind == kind and recall(vectors, points) >= 0.95
        assert recall(vectors, points, np.arange(len(points)) % 2 == 0) >= 0.95
        assert vectors.search(points[7], 1)[0].tolist() == [7]
        assert vectors.search(points[40], 2)[0].tolist() == [40, len(points) - 5]


def test_a_large_change_gives_the_files_of_a_fresh_build(vectors, tmp_path):
    write_vectors(POINTS[:1000], tmp_path / "updated", vectors, np.arange(1000))
    write_vectors(POINTS[:1000], tmp_path / "fresh")
    assert checksums(tmp_path / "updated") == checksums(tmp_path / "fresh")


def test_an_index_that_cannot_reach_the_recall_gives_way_to_exact_search(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "FLAT_UP_TO", 200)
    monkeypatch.setattr(module, "HNSW_UP_TO", 200)
    monkeypatch.setattr(approximate, "candidates", lambda index, query, count, reach: np.arange(count))
    vectors = written(POINTS[:1000], tmp_path)
    assert (vectors.kind, vectors.recall) == ("flat", 1.0)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < POINTS[:1000].nbytes * 1.01


def test_vectors_of_an_odd_width_and_many_duplicates_are_searched(kind, tmp_path):
    points = np.repeat(clustered(20, 6, width=7), 30, axis=0)
    assert written(points, tmp_path).search(points[45], 5)[1] == pytest.approx([1] * 5)


def test_no_vectors_are_an_empty_index_and_broken_ones_are_refused(tmp_path):
    assert len(written(POINTS[:0], tmp_path / "none").search(QUERIES[0], 3)[0]) == 0
    with pytest.raises(ValueError, match="NaN"):
        write_vectors(np.full((2, 4), np.nan), tmp_path / "broken")
