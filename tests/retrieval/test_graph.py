import json
from dataclasses import replace
from pathlib import Path

import dspy
import numpy as np
import pytest

import honed
from honed.core.errors import BundleError
from honed.core.run import listening
from honed.data.corpus import Corpus
from honed.data.documents import Document
from honed.optimizers.demos import demo_of
from honed.programs.search import Search
from honed.retrieval import walking
from honed.retrieval.entities import key_of, names
from honed.retrieval.languages import language_of
from honed.retrieval.library import Library
from honed.retrieval.recipe import IndexSettings, Recipe

from exporting import save
from support import cli, index_of

TERN = Document("tern", "Tern", "Tern is the VPN client. It is made by Harbour Software.")
HARBOUR = Document("harbour", "Harbour Software", "A firm of forty people, founded in Bergen.")
OTHERS = [Document(f"o{n}", f"Note {n}", f"The maker of client {n} was founded in a city.") for n in range(6)]
QUESTION = "In which city was the maker of Tern founded?"


def paths(search, query=QUESTION, **inputs):
    hits = search(query=query, k=100, **inputs).hits
    return {hit.doc_id: [(step.doc_id, step.entity) for step in hit.path] for hit in hits if hit.path}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("However, Ann Lee joined the Bank of England.", ["Ann Lee", "Bank of England"]),
        (
            "The ERR-4012 fault hits max_retries at vpn.example.com, e.g. in v2.1.",
            ["ERR-4012", "max_retries", "vpn.example.com", "v2.1"],
        ),
        ("鲁迅写了《狂人日记》和Python3的书。", ["狂人日记", "Python3"]),
        ("トヨタは米国でプリウスを売る。", ["トヨタ", "プリウス"]),
    ],
)
def test_names_are_capitalised_runs_identifiers_and_what_a_script_sets_apart(text, expected):
    assert [text[start:end] for start, end in names(text, language_of(text))] == expected
    assert key_of("ERR-4012") == key_of("err 4012") == key_of("ERR4012") != key_of("ERR-4013")


def test_a_walk_finds_the_passage_that_only_another_leads_to_and_says_how():
    def best(**settings):
        return Search(index_of([TERN, HARBOUR, *OTHERS], **settings))(query=QUESTION, k=2).hits

    assert "harbour" not in [hit.doc_id for hit in best()] and "path" not in best()[0].model_dump()
    asked, stated = best(graph="names")[1].path
    assert (asked.entity, asked.doc_id, stated.entity, stated.doc_id) == ("Tern", "", "Harbour Software", "tern")
    assert stated.relation == TERN.text[stated.start : stated.end] == "It is made by Harbour Software."


@pytest.mark.parametrize(
    ("text", "title", "query"),
    [
        ("鲁迅出生于绍兴的一个家庭。", "绍兴", "鲁迅出生"),
        ("ولد الكاتب في القاهرة القديمة.", "القاهرة", "أين ولد الكاتب"),
        ("Visitors use the guest network.", "Guest network", "visitors"),
    ],
)
def test_a_title_is_followed_where_no_capital_marks_it(text, title, query):
    found = paths(Search(index_of([Document("a", "", text), Document("b", title, "12 34")], graph="names")), query)
    assert found["b"][-1][0] == "a" and found["b"][-1][1].casefold() == title.casefold()


def test_hidden_and_filtered_documents_neither_carry_a_walk_nor_steer_it():
    shown = [TERN, replace(HARBOUR, title="Firm", text="Harbour Software was founded in Bergen."), *OTHERS]
    # Enough to make a hub, and a longer name that would be matched first.
    more = [Document(f"h{n}", "Maker of Tern", "Tern and Harbour Software.") for n in range(walking.HUB + 1)]
    alone = paths(Search(index_of(shown, graph="names")))
    assert alone["harbour"][-1] == ("tern", "Harbour Software")
    search = Search(index_of([*shown, *(replace(each, access=("hr",)) for each in more)], graph="names"))
    assert paths(search) == alone
    with honed.caller("ann", roles=["hr"]):
        assert paths(search, where={"id": [each.id for each in shown]}) == alone
        seen = paths(search)
    assert "h0" in seen and "harbour" not in seen


def test_a_restricted_passage_leads_on_only_for_its_readers_and_what_it_finds_teaches_no_prompt():
    search = Search(index_of([replace(TERN, access=("hr",)), HARBOUR], graph="names"))
    assert paths(search) == {}
    with honed.caller("ann", roles=["hr"]), listening() as heard:
        [hit] = search(query=QUESTION, k=1, boosts={"id=tern": -1}).hits
    assert hit.doc_id == "harbour" and "private" in [event.kind for event in heard]
    assert demo_of(dspy.Signature("hits -> answer"), {"hits": [hit]}, {"answer": "Bergen"}, heard) is None


def test_a_long_document_that_the_query_names_does_not_crowd_out_its_own_best_chunk():
    text = "\n\n".join(
        [*(f"Part {n} is bolted to the frame with care." for n in range(90)), "The fuse is behind the seat."]
    )
    search = Search(index_of([Document("m", "Kestrel", text), *OTHERS], graph="names", chunk_tokens=16), passages=True)
    hits = search(query="Where is the fuse of the Kestrel?", k=100).hits
    assert "fuse" in hits[0].text and sum(bool(hit.path) for hit in hits) == 2


def test_an_update_gives_the_graph_of_a_fresh_build_and_its_files_are_checked():
    honed.index(save([*OTHERS, TERN, HARBOUR]), "ix", graph="names", child_tokens=16)
    search = honed.open_index("ix")
    assert "via Tern (in the query) > Harbour Software (in tern)" in cli("search", "ix", QUESTION).stdout
    now = save([HARBOUR, *OTHERS[2:], replace(TERN, text="Tern is the VPN client."), replace(HARBOUR, id="copy")])
    honed.index(now, "ix")
    honed.index(now, "fresh", graph="names", child_tokens=16)
    assert "harbour" not in paths(search) and search.index.snapshot.id == honed.open_index("fresh").index.snapshot.id
    np.save(next(Path("fresh").glob("*/graph/rows.npy")), np.zeros(1))
    with pytest.raises(BundleError, match="damaged"):
        honed.open_index("fresh")


def test_a_models_facts_are_asked_for_once_and_count_only_where_the_passage_has_them(server):
    facts = "Tern | runs on | blue boxes\nTern | made by | Invented Firm"
    server.answer = lambda call: json.dumps({"facts": facts if "Tern" in call.last else "rack | holds | blue boxes"})
    documents = [replace(TERN, text="Tern runs on blue boxes."), Document("rack", "", "The rack holds blue boxes.")]
    honed.index(
        save([*documents, Document("x", "Invented Firm", "Nothing.")]), "ix", graph="written", writer=server.entry()
    )
    search = honed.open_index("ix")
    found = {hit.doc_id: hit.path for hit in search(query="What does Tern need?").hits}
    assert (found["rack"][-1].entity, found["rack"][-1].relation) == ("blue boxes", "runs on") and not found["x"]
    honed.index(save([documents[1], Document("y", "", "A new page.")]), "ix")
    assert len(server.calls) == 4 and b"runs on" not in search.index.snapshot.written[:]


def test_a_compile_tries_a_graph_or_a_tree_only_where_rows_need_several_documents():
    def offered(gold, **given):
        library = Library("x", Corpus(OTHERS), given=IndexSettings(**given), minutes=1)
        library.suit([gold] * 5)
        return library.choices["graph"][1:] + library.choices["tree"][1:]

    assert (offered("a"), offered("ab"), offered("abc")) == ([], ["names"], ["names", "extractive"])
    assert offered("ab", graph="none") == []


def test_an_index_with_no_graph_or_tree_keeps_the_id_that_its_versions_know_it_by():
    stored = Recipe(encoder={"name": "local/x"}, revision="1").model_dump()
    assert not stored.keys() & {"graph", "tree", "child_tokens"}


def test_the_compiler_turns_the_graph_on_for_rows_that_need_it(store):
    firms = [f"{a}{b}" for a in ("Vor", "Kel", "Zan", "Mip") for b in ("dax", "lune", "trio", "quist", "bek")]
    tools = [Document(f"t{n}", f"Tool T{n}", f"Tool T{n} is made by {firm} Works.") for n, firm in enumerate(firms)]
    makers = [Document(f"m{n}", f"{firm} Works", "A firm in the city of Bergen.") for n, firm in enumerate(firms)]
    rows = [
        {"query": f"In which city is the firm behind Tool T{n}?", "gold_ids": [f"t{n}", f"m{n}"]}
        for n in range(len(firms))
    ]
    Path("q.json").write_text(json.dumps(rows))
    fixed = {"chunker": "structure", "chunk_tokens": 224, "prefix": "headings"}
    experiment = {"name": "s", "program": "search", "corpus": save(tools + makers), "data": "q.json", "index": fixed}
    result = honed.compile(experiment)
    assert "index.graph: none -> names" in result.changes
    assert paths(honed.load(result.ref), rows[3]["query"])["m3"][-1] == ("t3", "Vorquist Works")
