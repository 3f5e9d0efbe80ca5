import dspy
import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from honed.core.errors import Refused
from honed.data.rows import Row
from honed.evaluation.advice import doubt
from honed.evaluation.assisting import by_route
from honed.evaluation.metrics import accuracy, exact_match, f1
from honed.evaluation.ranking import mrr, ndcg, recall
from honed.evaluation.records import Record, score
from honed.evaluation.statistics import compare, interval, paired, summarise
from honed.signatures.values import Hit


def singly(values):
    return [str(number) for number in range(len(values))]


@pytest.mark.parametrize(
    ("said", "accepted", "expected"),
    [
        ("The Denver Broncos.", ["Denver Broncos"], 1),
        ("Denver", ["Denver Broncos", "Panthers"], 2 / 3),
        ("", [], 1),
        ("Denver", [], 0),
        ("", ["Denver"], 0),
    ],
)
def test_f1_follows_squad(said, accepted, expected):
    example, prediction = dspy.Example(answers=accepted), dspy.Prediction(answer=said)
    assert f1(example, prediction) == pytest.approx(expected)
    assert exact_match(example, prediction) == (expected == 1)


def test_ranking_metrics_agree_with_scikit_learn():
    grades = {"3": 2, "5": 1, "14": 1}
    example = dspy.Example(gold_ids=list(grades), grades=grades)
    found = dspy.Prediction(hits=[Hit(doc_id=str(n), score=0, text="") for n in range(20)])
    expected = ndcg_score([[grades.get(str(n), 0) for n in range(20)]], [np.arange(20, 0, -1)], k=10)
    assert (ndcg(example, found), recall(example, found), mrr(example, found)) == pytest.approx(
        (expected, 2 / 3, 1 / 4)
    )


def test_accuracy_never_passes_a_row_with_nothing_to_compare():
    with pytest.raises(Refused, match="nothing to compare"):
        accuracy(dspy.Example(text="a", team="it").with_inputs("text"), dspy.Prediction(label="it"))


class Divide(dspy.Module):
    def forward(self, by):
        return dspy.Prediction(answer=6 // by)


def test_errors_score_zero_and_are_counted_apart_from_wrong_answers():
    records = [score(Divide(), Row({"by": by}, {"answer": 3}), accuracy) for by in (0, 1, 2, 2)]
    summary = summarise(records)
    assert (summary.score, summary.errors, summary.wrong) == (50, 1, 1)
    assert records[0].error.startswith("ZeroDivisionError")


@pytest.mark.parametrize("value", [None, float("nan"), 87, "yes"])
def test_a_metric_that_returns_no_score_stops_the_run(value):
    with pytest.raises(Refused, match="number from 0 to 1"):
        score(Divide(), Row({"by": 1}, {}), lambda *_: value)


def test_a_metric_written_for_gepa_is_understood():
    def judge(gold, pred, trace, pred_name, pred_trace):
        return dspy.Prediction(score=0.25, feedback="thin")

    assert score(Divide(), Row({"by": 1}, {}), judge).score == 0.25


def test_equally_good_programs_are_seldom_told_apart_and_a_real_gain_usually_is():
    random = np.random.default_rng(0)

    def called_better(rows, win, lose):
        trials = (random.choice([100, -100, 0], rows, p=[win, lose, 1 - win - lose]) for _ in range(100))
        return sum(paired(gains, singly(gains)).verdict == "better" for gains in trials)

    assert called_better(100, 0.1, 0.1) <= 5
    assert called_better(576, 0.125, 0.075) >= 65


def test_a_handful_of_wins_is_not_enough():
    assert [paired(np.full(rows, 100.0), singly(range(rows))).verdict for rows in (4, 8)] == ["cannot tell", "better"]
    assert paired(np.full(8, -100.0), singly(range(8))).verdict == "worse"


def test_cannot_tell_says_why_when_the_interval_is_clear_of_zero():
    few, enough = (paired(np.repeat([100.0, 0.0], [wins, 65 - wins]), singly(range(65))) for wins in (5, 8))
    assert few.verdict == "cannot tell" and few.low > 0 and "only 5 rows" in few.doubt
    assert (enough.verdict, enough.doubt) == ("better", "")


def test_rows_of_one_group_count_as_one_draw():
    values = np.repeat([100.0, 0.0] * 5, 20)
    alone, grouped = interval(values, singly(values)), interval(values, np.repeat(list("abcdefghij"), 20))
    assert alone == pytest.approx((43, 57), abs=1)
    assert grouped == pytest.approx((20, 80), abs=1)


@pytest.mark.parametrize(("said", "wanted"), [("-5", "5"), ("3.5", "35"), ("C++", "C#"), ("", "A")])
def test_f1_keeps_apart_what_punctuation_alone_tells_apart(said, wanted):
    assert f1(dspy.Example(answer=wanted), dspy.Prediction(answer=said)) == 0
    assert f1(dspy.Example(answer=wanted), dspy.Prediction(answer=f"{wanted}.")) == 1


@pytest.mark.parametrize(
    ("said", "label", "same"),
    [
        (3.0, "3", 1),
        (2.5, "2.50", 1),
        ("$10.00", "$10", 1),
        (7, "007", 0),
        (10, "100", 0),
        ("Python 3.1", "Python 3.10", 0),
        ("10.0.0.1", "10.0.0.10", 0),
    ],
)
def test_accuracy_compares_numbers_by_value_and_codes_by_letter(said, label, same):
    assert accuracy(dspy.Example(n=label).with_inputs(), dspy.Prediction(n=said)) == same


@pytest.mark.parametrize(("fault", "verdict"), [("outage", "cannot tell"), ("program", "better")])
def test_a_program_is_not_better_because_the_others_server_was_down(fault, verdict):
    rows = [Row({"n": n}, {}) for n in range(20)]
    assert (
        compare([Record(row, fault=fault) for row in rows], [Record(row, score=1) for row in rows]).verdict == verdict
    )


def test_a_module_of_ones_own_is_not_taken_for_an_assistant_or_a_search_by_the_names_of_its_fields():
    row = Row({"text": "a"}, {"route": "billing"})
    ran = Record(row, dspy.Prediction(route="billing", hits=["a"], confidence=0.75), score=1)
    assert by_route([ran, Record(row, error="It failed.")]) is None
    assert doubt(ran) == 0.25
