import dspy
import pytest

import honed
from honed import HonedError
from honed.data.documents import Document, Section
from honed.programs.search import Search

from support import index_of

DOCUMENTS = [
    Document("code", "Errors", "ZX-4012 means that the lease ran out.", metadata={"type": ["pdf"]}, date="2020-01-05"),
    Document("empty", "", ""),
    Document("long", "Minutes", "The committee met and nothing happened. " * 300 + "The spare key is under the fern."),
    Document("marks", "", "***"),
    Document("pay", "Salaries", "The committee sets each salary in March.", access=("hr",), metadata={"type": ["md"]}),
    Document(
        "pets", "Animals", "Dogs may come to the office on Fridays.", metadata={"type": ["md"]}, date="2026-03-01"
    ),
]


def ids(result):
    return [hit.doc_id for hit in result.hits]


@pytest.fixture
def search():
    return Search(index_of(DOCUMENTS))


def test_documents_are_found_by_their_words_and_by_their_meaning(search):
    assert "under the fern" in search(query="where is the spare key?").hits[0].text
    search.dense_weight.value = 0
    assert ids(search(query="zx4012")) == ["code"]
    search.dense_weight.value = 1
    assert ids(search(query="can I bring my puppy", k=1)) == ["pets"]


def test_each_document_is_listed_once_however_large_k_is(search):
    assert sorted(ids(search(query="committee", k=1000))) == ["code", "long", "marks", "pets"]


@pytest.mark.parametrize("query", ["", "  ", "the of and", "?!"])
def test_a_query_with_no_terms_finds_nothing(search, query):
    assert search(query=query).hits == []


def test_a_hit_says_where_it_stands():
    text = "# Setup\n\n" + "Plug it in and wait. " * 20 + "\n\n# Faults\n\n" + "A red lamp means no paper. " * 20
    sections = (Section(0, 1, "Setup"), Section(text.index("# Faults"), 2, "Faults"))
    [hit] = Search(index_of([Document("m", "Manual", text, source="m.pdf", sections=sections)]))(query="red lamp").hits
    assert (hit.source, hit.page, hit.heading, hit.text) == ("m.pdf", 2, "Faults", text[hit.start : hit.end])


@pytest.mark.parametrize(
    "knobs", [{}, {"fusion": "rrf"}, {"feedback": 0.3}, {"rerank": 10}, {"diversity": 0.3}, {"fusion": "learned"}]
)
def test_a_restricted_document_is_found_only_by_those_on_its_list(search, knobs):
    for name, value in knobs.items():
        getattr(search, name).value = value
    search.fit([dspy.Example(query=f"when is salary {n} set", gold_ids=["pay"]) for n in range(12)])
    assert ("fusion" in search.weights) == (knobs == {"fusion": "learned"})
    with honed.caller("ann", roles="hr"):
        assert ids(search(query="when is salary set"))[0] == "pay"
    with honed.caller("bo", roles="sales"):
        assert "pay" not in ids(search(query="when is salary set", k=50))
    assert "pay" not in ids(search(query="when is salary set", k=50))
    assert search(query="when is salary set", where={"id": "pay"}).hits == []


@pytest.mark.parametrize(
    ("where", "found"),
    [
        ({"type": "PDF"}, ["code"]),
        ({"type": ["pdf", "md"]}, ["code", "pets"]),
        ({"after": "2026-03-01"}, ["pets"]),
        ({"type": "md", "before": "2021-01-01"}, []),
    ],
)
def test_filters_apply_before_the_best_are_picked(search, where, found):
    assert sorted(ids(search(query="committee", k=2, where=where))) == found


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"where": {"tpye": "md"}}, 'field "tpye"'),
        ({"where": {"after": "soon"}}, "must be a date"),
        ({"where": "type=md"}, "dictionary"),
        ({"boosts": {"md": 1}}, "FIELD=VALUE"),
        ({"k": 0}, "above 0"),
    ],
)
def test_a_mistaken_argument_is_named(search, given, problem):
    with pytest.raises(HonedError, match=problem):
        search(query="dogs", **given)


def twins():
    others = [Document(f"z{n}", "", f"Lunch is served in hall {n}.") for n in range(3)]
    old = Document("old", "Port", "The VPN uses port 443.", date="2019-01-01", metadata={"kind": ["faq"]})
    new = Document("new", "Port", "The VPN uses port 8443 these days.", date="2026-01-01")
    return Search(index_of([new, old, *others, Document("why", "Tunnels", "A VPN hides your traffic.")]))


def test_recency_and_boosts_settle_a_close_call():
    search = twins()
    assert ids(search(query="VPN port", k=1)) == ["old"]
    search.recency.value = 0.4
    assert ids(search(query="VPN port", k=1)) == ["new"]
    assert ids(search(query="VPN port", k=1, boosts={"kind=faq": 1.0})) == ["old"]


def test_diversity_passes_over_a_near_copy():
    search = twins()
    assert ids(search(query="VPN port", k=2)) == ["old", "new"]
    search.diversity.value = 0.7
    assert "new" not in ids(search(query="VPN port", k=2))


def test_learned_fusion_finds_a_document_by_the_questions_that_it_answered():
    topics = {"printer": "toner jams paper", "wifi": "wireless signal drops", "badge": "door card denied"}
    documents = [Document(name, "", f"Form {n} goes to desk {n}.") for n, name in enumerate(topics)]
    search = Search(index_of([*documents, *(Document(f"z{n}", "", f"Lunch is in hall {n}.") for n in range(9))]))
    search.fusion.value = "learned"
    endings = ["today", "again", "since Monday", "upstairs", "for everyone", "at times"]
    search.fit(
        [dspy.Example(query=f"{text} {end}", gold_ids=[name]) for name, text in topics.items() for end in endings]
    )
    assert [ids(search(query=f"help, {text}"))[0] for text in topics.values()] == list(topics)


def test_with_few_labels_learned_fusion_is_plain_fusion(search):
    plain = search(query="dogs at work").hits
    search.fusion.value = "learned"
    search.fit([dspy.Example(query="dogs", gold_ids=["code"])] * 3)
    assert search(query="dogs at work").hits == plain
