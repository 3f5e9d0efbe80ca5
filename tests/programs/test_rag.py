import dspy
import pytest

from honed import HonedError
from honed.data.documents import Document
from honed.models.embedded.encoders import Encoder
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
from honed.programs.base import serve
from honed.programs.rag import Rag
from honed.retrieval import store
from honed.retrieval.index import Recipe

from support import READER

DOCUMENTS = [
    Document("pets", "Animals", "Dogs may visit on Fridays. Cats are not allowed.", "https://help.example/pets"),
    Document("vpn", "VPN", "# VPN\n\nThe VPN is called Tern. A session ends after\n12 hours. It uses port 443."),
]


@pytest.fixture
def rag(project):
    recipe = Recipe(corpus="test", encoder=Encoder.default, revision=Encoder().revision)
    return Rag(store.build(DOCUMENTS, recipe, project / "index"))


def scripted(rag, server, text):
    server.answer = lambda call: f'{{"answer": "{text}"}}'
    return serve(rag, Gateway([ModelEntry(**server.entry())]))


def test_an_answer_cites_the_sentence_that_it_came_from(rag):
    result = serve(rag, Gateway([ModelEntry(name=READER)]))(question="After how long does a VPN session end?")
    assert (result.answer.strip("."), result.abstained) == ("12 hours", False)
    assert [(each.doc_id, each.quote, each.title) for each in result.citations] == [
        ("vpn", "A session ends after\n12 hours.", "VPN")
    ]


def test_only_the_best_sentences_are_sent(rag, server):
    rag.sentences.value = 1
    [citation] = scripted(rag, server, "Fridays")(question="When may dogs visit?").citations
    assert "Dogs may visit" in server.calls[0].last and "Cats" not in server.calls[0].last
    assert citation.url == "https://help.example/pets"


def test_an_answer_drawn_from_two_sentences_cites_both(rag, server):
    result = scripted(rag, server, "Tern, on port 443")(question="Which VPN and port?")
    assert {each.quote for each in result.citations} == {"The VPN is called Tern.", "It uses port 443."}


@pytest.mark.parametrize("question", ["", "Who composed the opera Tosca?"])
def test_with_nothing_relevant_it_abstains_and_calls_no_model(rag, server, question):
    result = scripted(rag, server, "Puccini")(question=question)
    assert (result.answer, result.citations, result.abstained, server.calls) == ("", [], True, [])


def test_a_model_that_declines_makes_it_abstain(rag, server):
    assert scripted(rag, server, "Unanswerable.")(question="Who runs the VPN?").abstained


def test_it_is_a_plain_module_under_dspys_own_lm(rag):
    with dspy.context(lm=dspy.utils.DummyLM([{"answer": "443"}]), adapter=dspy.ChatAdapter()):
        assert rag(question="Which port does the VPN use?").answer == "443"


@pytest.mark.parametrize("question", [None, "x" * 100_001], ids=["none", "huge"])
def test_a_question_that_is_no_question_is_refused(rag, question):
    with pytest.raises(HonedError, match='"question"'):
        rag(question=question)


def test_a_second_hop_follows_the_best_sentence_and_titles_lead_their_sentences(project, server):
    tern = Document("tern", "Tern", "It was written by Harbour Software.")
    recipe = Recipe(corpus="test", encoder=Encoder.default, revision=Encoder().revision)
    rag = scripted(Rag(store.build([*DOCUMENTS, tern], recipe, project / "index")), server, "Harbour Software")
    rag.passages.value, rag.sentences.value, rag.titles.value = 1, 1, True
    rag(question="What is the VPN called, and who made it?")
    rag.hops.value = 2
    assert [each.doc_id for each in rag(question="What is the VPN called, and who made it?").citations] == ["tern"]
    assert ["Tern: It was written" in each.last for each in server.calls] == [False, True]
