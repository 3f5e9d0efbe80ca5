from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from honed import HonedError
from honed.data.documents import Document
from honed.models.embedded.encoders import Encoder
from honed.retrieval import store
from honed.retrieval.fusion import fuse
from honed.retrieval.index import Index, Recipe

scores = st.dictionaries(st.integers(0, 20), st.floats(-50, 50, width=16), max_size=12)
methods = st.sampled_from(["minmax", "rrf"])


@given(scores, scores, st.floats(0.01, 0.99), methods)
def test_fusion_ranks_each_found_item_once_between_zero_and_one(lexical, dense, weight, method):
    fused = fuse(lexical, dense, weight, method)
    assert sorted(item for item, _ in fused) == sorted(lexical.keys() | dense.keys())
    assert all(1 + 1e-9 >= a >= b >= 0 for (_, a), (_, b) in pairwise(fused))


@given(scores, scores, st.floats(0.01, 0.99), methods)
def test_an_item_that_leads_both_rankings_leads_the_fused_one(lexical, dense, weight, method):
    assert fuse({**lexical, 99: 60}, {**dense, 99: 60}, weight, method)[0][0] == 99


@given(scores, scores, methods)
def test_a_ranking_with_no_weight_has_no_say(lexical, dense, method):
    assert fuse(lexical, dense, 0.0, method) == fuse(lexical, {}, 0.0, method)


DOCUMENTS = [
    Document("code", "Errors", "ZX4012 means that the lease ran out."),
    Document("empty", "", ""),
    Document("long", "Minutes", "The committee met and nothing happened. " * 300 + "The spare key is under the fern."),
    Document("marks", "", "***"),
    Document("pets", "Animals", "Dogs may come to the office on Fridays."),
]


@pytest.fixture
def index(project):
    recipe = Recipe(corpus="test", encoder=Encoder.default, revision=Encoder().revision)
    return store.build(DOCUMENTS, recipe, project / "scratch")


def test_documents_are_found_by_their_words_and_by_their_meaning(index):
    assert index.search("zx4012", 1, dense_weight=0)[0].doc_id == "code"
    assert index.search("can I bring my puppy", 1, dense_weight=1)[0].doc_id == "pets"
    assert "under the fern" in index.search("where is the spare key?", 1)[0].text


def test_each_document_is_listed_once_however_large_k_is(index):
    assert sorted(hit.doc_id for hit in index.search("committee", 1000)) == ["code", "long", "marks", "pets"]


@pytest.mark.parametrize("query", ["", "  ", "the of and", "?!"])
def test_a_query_with_no_terms_finds_nothing(index, query):
    assert index.search(query, 5) == []


def test_the_same_documents_give_the_same_snapshot_and_are_not_indexed_again(index, project):
    assert store.build(DOCUMENTS, index.recipe, project / "again").snapshot == index.snapshot
    store.make_current(index)
    assert store.build(DOCUMENTS, index.recipe, project / "unused").snapshot == index.snapshot
    assert not (project / "unused").exists()


def test_a_damaged_index_is_refused(index):
    (index.folder / "vectors.faiss").write_bytes(b"")
    with pytest.raises(HonedError, match="is damaged"):
        Index(index.folder, index.snapshot)
