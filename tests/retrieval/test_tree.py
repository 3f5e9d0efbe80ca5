import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import honed
from honed.core.run import listening
from honed.data.documents import Document
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
from honed.programs.base import serve
from honed.programs.rag import Rag
from honed.programs.search import Search
from honed.retrieval.clustering import DEEPEST, cluster, unit

from exporting import save
from support import index_of

SUBJECTS = {
    "The {} is ripe, and sweet to eat.": "apple pear plum peach mango cherry",
    "The {} is in the garage for new tyres.": "van lorry bus taxi tractor jeep",
    "The {} plays a solo in the orchestra.": "violin cello flute oboe horn harp",
}
DOCUMENTS = [Document(name, "", text.format(name)) for text, names in SUBJECTS.items() for name in names.split()]
FRUIT = "Which fruit is ripe and sweet?"


def summaries(snapshot):
    tree = snapshot.tree
    below = (snapshot.owners[tree.order[node["first"] : node["last"]]] for node in tree.nodes)
    return [({snapshot.catalog.ids[n] for n in owners}, tree.summary(at).text) for at, owners in enumerate(below)]


def told(search, **inputs):
    return " ".join(step.summary for hit in search(query=FRUIT, k=20, **inputs).hits for step in hit.path)


def test_a_broad_question_raises_what_a_summary_stands_for_and_a_narrow_one_does_not():
    search = Search(index_of(DOCUMENTS, tree="extractive"))
    raised = [hit for hit in search(query=FRUIT, k=20).hits if hit.path]
    assert len(raised) > 2 and all("sweet" in hit.text and "sweet" in hit.path[0].summary for hit in raised)
    assert not any(hit.path for hit in search(query="tractor").hits)
    for ids, text in summaries(search.index.snapshot):
        assert set(text.splitlines()) <= {each.text for each in DOCUMENTS if each.id in ids}


def test_a_summary_has_one_access_list_and_is_used_only_if_all_of_it_is_allowed():
    closed = {"apple", "pear", "plum"}
    search = Search(index_of([replace(d, access=("hr",) * (d.id in closed)) for d in DOCUMENTS], tree="extractive"))
    assert all(ids <= closed or not ids & closed for ids, _ in summaries(search.index.snapshot))
    assert "mango" in told(search) and not any(name in told(search) for name in closed)
    with honed.caller("ann", roles=["hr"]):
        assert "apple" in told(search)
        assert "apple" not in told(search, where={"id": [each.id for each in DOCUMENTS if each.id != "pear"]})


@pytest.mark.parametrize("change", [[], [replace(DOCUMENTS[0], access=("hr",))]], ids=["deleted", "restricted"])
def test_an_update_writes_only_the_summaries_above_a_change_and_keeps_none_of_the_old(server, change):
    server.answer = lambda call: json.dumps(
        {"summary": " ".join(f"SAID{d.id}" for d in DOCUMENTS if d.id in call.last)}
    )
    honed.index(save(DOCUMENTS), "ix", tree="written", writer=server.entry())
    search, calls = honed.open_index("ix"), len(server.calls)
    before = summaries(search.index.snapshot)
    assert calls == len(before) and "SAIDapple" in before[-1][1]
    honed.index(save([*change, *DOCUMENTS[1:]]), "ix")
    assert 0 < len(server.calls) - calls <= sum("apple" in ids for ids, _ in before) < calls
    assert not any(b"SAIDapple" in file.read_bytes() for file in Path("ix").rglob("*") if file.is_file())


def test_the_reader_may_be_shown_a_summary_and_still_cites_a_document(server):
    server.answer = lambda call: json.dumps({"summary": "Orchard news.", "answer": "the mango"})
    honed.index(save(DOCUMENTS), "ix", tree="written", writer=server.entry())
    rag = serve(Rag(honed.open_index("ix").index), Gateway([ModelEntry(**server.entry())]))
    rag.search.tree_weight.value, rag.passages.value, rag.sentences.value = 0.9, 6, None
    for rag.summaries.value in (False, True):
        with listening() as heard:
            [citation] = rag(question="Orchard news: which fruit is ripe?").citations
        assert citation.quote == "The mango is ripe, and sweet to eat."
        assert (
            ("Orchard news." in server.calls[-1].last) == rag.summaries.value == any(e.kind == "private" for e in heard)
        )


def test_a_corpus_of_one_chunk_needs_no_summary():
    search = Search(index_of([DOCUMENTS[0], Document("empty", "", "")], tree="extractive", graph="names"))
    assert [hit.doc_id for hit in search(query=FRUIT, where={"id": "apple"}).hits] == ["apple"]


def test_copies_of_one_text_and_steady_growth_leave_the_tree_shallow():
    vectors = np.vstack([unit(np.random.default_rng(0).normal(size=(200, 8))), np.tile(np.eye(8)[0], (3000, 1))])
    branches = np.full((len(vectors), DEEPEST), -1, np.int8)
    for count in (200, 300, 450, 700, 1100, 2000, 3200):
        root = cluster(np.arange(count), vectors, branches)
    assert sorted(root.rows) == list(range(3200)) and (branches >= 0).sum(axis=1).max() < 12


def test_a_small_chunk_is_matched_and_its_whole_parent_is_returned_once():
    text = " ".join(each.text for each in DOCUMENTS * 2)
    search = Search(index_of([Document("all", "", text)], child_tokens=16, chunk_tokens=512), passages=True)
    assert len(search.index.snapshot.chunks) > len(DOCUMENTS)
    assert [hit.text for hit in search(query="oboe").hits] == [text]
