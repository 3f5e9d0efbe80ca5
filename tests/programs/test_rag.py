import json
from pathlib import Path

import dspy
import pytest

import honed
from honed import HonedError
from honed.data.documents import Document
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
from honed.programs.base import serve
from honed.programs.rag import Rag

from support import READER, index_of

DOCUMENTS = [
    Document("pets", "Animals", "Dogs may visit on Fridays. Cats are not allowed.", "https://help.example/pets"),
    Document("vpn", "VPN", "# VPN\n\nThe VPN is called Tern. A session ends after\n12 hours. It uses port 443."),
]


@pytest.fixture
def rag(project):
    return Rag(index_of(DOCUMENTS))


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


def test_a_second_hop_follows_a_title_in_the_best_passage_and_titles_lead_their_sentences(project, server):
    tern = Document("tern", "Tern", "It was written by Harbour Software.")
    rag = scripted(Rag(index_of([*DOCUMENTS, tern])), server, "Harbour Software")
    rag.passages.value, rag.sentences.value, rag.titles.value = 1, None, True
    rag(question="What is the VPN called, and who made it?")
    rag.hops.value, rag.passages.value = 2, 2
    assert [each.doc_id for each in rag(question="What is the VPN called, and who made it?").citations] == ["tern"]
    assert ["Tern: It was written" in each.last for each in server.calls] == [False, True]


def fields(server, **values):
    """A model that gives these values for whichever of them it is asked for."""

    def answer(call):
        asked = call.body["response_format"]["json_schema"]["schema"]["properties"]
        return json.dumps({name: values[name] for name in asked})

    server.answer = answer


HISTORY = [{"role": "user", "content": "Tell me about dogs."}, {"role": "assistant", "content": "They may visit."}]


@pytest.mark.parametrize(("how", "asked"), [("join", "And when?"), ("rewrite", "And when may dogs visit?")])
def test_a_follow_up_is_searched_for_in_the_light_of_the_conversation(rag, server, how, asked):
    rag = scripted(rag, server, "")
    fields(server, answer="Fridays", rewrite="And when may dogs visit?")
    rag.follow_ups.value = how
    assert rag(question="And when?", history=HISTORY).citations[0].doc_id == "pets"
    assert asked in server.calls[-1].last


@pytest.mark.parametrize(
    "knobs", [{"strategy": "expand"}, {"strategy": "hyde"}, {"strategy": "decompose"}, {"retry": True}]
)
def test_a_models_suggestion_brings_in_what_the_question_alone_missed(rag, server, knobs):
    rag, lead = scripted(rag, server, ""), "Dogs cats animals visit on Fridays, dogs and cats allowed"
    fields(
        server, answer="Fridays", keywords=lead, passage=lead, first_question=lead, second_question="", answerable="no"
    )
    rag.passages.value, rag.sentences.value = 1, None
    rag(question="Which port?")
    assert "Fridays" not in server.calls[-1].last
    for name, value in knobs.items():
        getattr(rag, name).value = value
    assert rag(question="Which port?").citations[0].doc_id == "pets"


@pytest.mark.parametrize(
    "knobs",
    [
        {"strategy": "expand"},
        {"strategy": "hyde"},
        {"strategy": "decompose"},
        {"retry": True},
        {"follow_ups": "rewrite"},
        {"picker": "encoder"},
        {"hops": 2, "titles": True},
    ],
)
def test_each_strategy_works_with_a_real_model(rag, knobs):
    rag = serve(rag, Gateway([ModelEntry(name=READER)]))
    for name, value in knobs.items():
        getattr(rag, name).value = value
    history = [{"role": "user", "content": "What is the VPN called?"}]
    assert "443" in rag(question="Which port does the VPN use?", history=history).answer


def test_the_best_passage_can_come_last(rag, server):
    rag = scripted(rag, server, "443")
    for order in ("passages", "best last"):
        rag.order.value = order
        rag(question="Which port does the VPN use?")
    assert [each.last.index("443") < each.last.index("Dogs") for each in server.calls] == [True, False]


def test_quoted_sentences_are_an_answer_that_needs_no_model(rag, server):
    rag.quotes.value = 1
    result = scripted(rag, server, "")(question="When may dogs visit?")
    assert (result.answer, result.citations[0].quote, server.calls) == (*["Dogs may visit on Fridays."] * 2, [])


def test_it_abstains_when_the_model_is_less_sure_than_the_threshold(rag):
    rag = serve(rag, Gateway([ModelEntry(name=READER)]))
    assert not rag(question="When may dogs visit?").abstained
    rag.min_confidence.value = 1.01
    assert rag(question="When may dogs visit?").abstained


def test_a_tables_row_is_read_with_its_headings_and_cited_as_it_stands(server):
    text = "| Plan | Price |\n" + "".join(f"| Basic{n} | {n} euros |\n" for n in range(80)) + "| Pro | 99 euros |"
    rag = scripted(Rag(index_of([Document("plans", "Plans", text)])), server, "99 euros")
    [citation] = rag(question="What is the price of Pro?").citations
    assert "Plan: Pro; Price: 99 euros." in server.calls[0].last
    assert citation.quote == text[citation.start : citation.end] == "| Pro | 99 euros |"


def test_a_second_hop_does_not_follow_a_title_into_a_restricted_document(server):
    tern = Document("tern", "Tern", "It was written by Harbour Software.", access=("staff",))
    rag = scripted(Rag(index_of([*DOCUMENTS, tern])), server, "nobody")
    rag.hops.value, rag.sentences.value = 2, None
    rag(question="Who wrote Tern, the VPN?")
    assert "Harbour" not in server.calls[0].text


def test_an_answer_is_withheld_if_its_document_is_withdrawn_while_the_model_writes(server):
    Path("docs").mkdir(), Path("docs/vpn.md").write_text("The VPN uses port 443."), Path("docs/b.md").write_text("Hi.")
    honed.index("docs", "ix")
    rag = scripted(Rag(honed.open_index("ix").index), server, "")

    def answer(call):
        Path("docs/vpn.md").unlink()
        honed.index("docs", "ix")
        return '{"answer": "443"}'

    server.answer = answer
    assert rag(question="Which port does the VPN use?").abstained and server.calls


@pytest.mark.parametrize(
    ("answers", "said"),
    [
        (["Fridays", "Mondays", "Fridays", "Fridays"], "Fridays"),
        (["Fridays", "Mondays", "Fridays", "Never", "Sundays"], ""),
        (["Fridays", "Unanswerable.", "unanswerable", "Unanswerable"], ""),
    ],
    ids=["most agree", "too few agree", "most decline"],
)
def test_under_a_vote_it_abstains_unless_enough_samples_agree_on_an_answer(rag, server, answers, said):
    rag = scripted(rag, server, "")
    rag.answer.strategy, rag.min_confidence.value = honed.Strategy(use="vote"), 0.6
    server.answer = lambda call: json.dumps({"reasoning": "-", "answer": answers[call.body.get("seed", 0)]})
    result = rag(question="When may dogs visit?")
    assert (result.answer, result.abstained, len(server.calls)) == (said, not said, len(answers))
