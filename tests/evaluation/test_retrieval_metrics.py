import dspy
import ir_measures
import pytest
from hypothesis import given
from hypothesis import strategies as st

from honed.data.documents import Document
from honed.data.rows import Row
from honed.evaluation.diagnosis import diagnose
from honed.evaluation.metrics import METRICS
from honed.evaluation.records import score
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
from honed.programs.base import serve
from honed.programs.rag import Rag
from honed.signatures.values import Citation, Hit

from support import index_of

ids = st.sampled_from("abcdefghijklmnop")
MEASURES = {"ndcg": "nDCG@10", "recall": "R@10", "precision": "P@10", "mrr": "RR@10", "map": "AP@10"}


@given(st.lists(ids, min_size=1, unique=True), st.dictionaries(ids, st.integers(1, 3), min_size=1))
def test_ranking_metrics_agree_with_ir_measures(ranking, grades):
    example = dspy.Example(gold_ids=list(grades), grades=grades)
    prediction = dspy.Prediction(hits=[Hit(doc_id=each, score=0, text="") for each in ranking])
    run = {"q": {each: float(-rank) for rank, each in enumerate(ranking)}}
    for name, measure in MEASURES.items():
        expected = ir_measures.parse_measure(measure).calc_aggregate({"q": grades}, run)
        assert METRICS[name](example, prediction) == pytest.approx(expected)


def said(answer, *quotes):
    return dspy.Prediction(answer=answer, citations=[Citation(doc_id=f"d{n}", quote=q) for n, q in enumerate(quotes)])


@pytest.mark.parametrize(
    ("answer", "faithful"),
    [
        ("30 days", 1),
        ("Refunds are paid within 30 days.", 1),
        ("Refunds are paid within 60 days.", 0),
        ("Refunds are not paid within 30 days.", 0),
        ("Refunds are paid within 30 days. Shipping is always free.", 0.5),
    ],
)
def test_faithfulness_is_the_share_of_sentences_that_the_citations_bear_out(answer, faithful):
    example = dspy.Example(question="When do I get my money?", answers=["30 days"])
    assert METRICS["faithfulness"](example, said(answer, "All refunds are paid within 30 days.")) == faithful


@pytest.mark.parametrize("gold", [{"gold_ids": ["d0"]}, {"gold_quotes": ["within 30 days"]}, {}])
def test_citation_precision_goes_by_the_best_labels_that_the_row_has(gold):
    prediction = said("30 days", "Refunds are paid within 30 days.", "Dogs are welcome.")
    assert METRICS["citation_precision"](dspy.Example(answers=["30 days"], **gold), prediction) == 0.5


def test_relevance_tells_an_answer_from_a_remark():
    example = dspy.Example(question="How long does a refund take?", answers=["30 days"])
    assert METRICS["relevance"](example, said("30 days", "A refund takes 30 days.")) > 0.9
    assert METRICS["relevance"](example, said("Fridays", "Dogs may visit on Fridays.")) < 0.1


@pytest.mark.parametrize("name", ["citation_precision", "faithfulness", "relevance"])
def test_abstaining_scores_only_where_there_is_no_answer(name):
    assert [METRICS[name](dspy.Example(question="?", answers=each), said("")) for each in ([], ["x"])] == [1, 0]


DOCUMENTS = [
    Document("vpn", "VPN", "The VPN uses port 443. Its maker is Harbour Software."),
    Document("long", "Printers", "Printer toner is kept upstairs. " * 60 + "Ask Odile."),
    Document("pay", "Pay", "Wages arrive on the 25th.", access=("hr",)),
    Document("pets", "Pets", "Dogs may visit on Fridays."),
]


@pytest.mark.parametrize(
    ("question", "answers", "gold", "reply", "cause"),
    [
        ("Which port does the VPN use?", ["9999"], [], "443", "not in the index"),
        ("When do wages arrive at the VPN?", ["25th"], ["pay"], "443", "not in the index"),
        ("Which port does the VPN use?", ["Fridays"], ["pets"], "443", "not retrieved"),
        ("Which port does the VPN use?", ["Fridays"], [], "443", "not retrieved"),
        ("Where is printer toner kept?", ["Odile"], ["long"], "upstairs", "cut by chunking"),
        ("Which port does the VPN use?", ["Harbour Software"], ["vpn"], "443", "cut by pruning"),
        ("Which port does the VPN use?", ["443"], ["vpn"], "80", "misread"),
        ("Which port does the VPN use?", ["443"], ["vpn"], "unanswerable", "abstained"),
        ("Which port does the VPN use?", [], [], "443", "did not abstain"),
    ],
)
def test_a_wrong_answer_is_traced_to_the_step_that_lost_it(server, question, answers, gold, reply, cause):
    server.answer = lambda call: f'{{"answer": "{reply}"}}'
    rag = serve(Rag(index := index_of(DOCUMENTS)), Gateway([ModelEntry(**server.entry())]))
    rag.passages.value = rag.sentences.value = 1
    row = Row({"question": question}, {"answers": answers, "gold_ids": gold}, origin="q.csv, row 2")
    [finding] = diagnose([score(rag, row, METRICS["f1"])], index.snapshot).findings
    assert (finding.cause, finding.rows) == (cause, ["q.csv, row 2"]) and finding.remedy
