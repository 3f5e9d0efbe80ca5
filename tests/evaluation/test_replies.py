import dspy
import numpy as np
import pytest
from scipy.stats import spearmanr

from honed.evaluation.agreement import agreement
from honed.evaluation.assisting import handled_by
from honed.evaluation.coverage import key_facts
from honed.evaluation.grounding import share_held
from honed.evaluation.metrics import f1
from honed.evaluation.replies import key_facts_in

OPENING = "Hi [NAME_1],\n\nSorry to hear that, and thanks for getting in touch. "
CLOSING = "\n\nLet me know if you need anything else.\n\nBest regards,\nSam\nAcme Support"
FACTS = "Shoes can be returned within 14 days. Swiftpost collects returns on Mondays."


def example(facts=FACTS, **labels):
    labels = {"answers": [OPENING + facts + CLOSING]} | labels
    return dspy.Example(question="Can I return my shoes?", **labels).with_inputs("question")


def scored(reply, facts=FACTS, **labels):
    return key_facts(example(facts, **labels), dspy.Prediction(answer=reply))


@pytest.mark.parametrize(
    ("reply", "facts"),
    [
        (
            OPENING + FACTS + CLOSING,
            ["Shoes can be returned within 14 days.", "Swiftpost collects returns on Mondays."],
        ),
        ("Sorry for the wait, but we can't speed it up. Thanks, Tom", ["We can't speed it up."]),
        ("Your email is person1@example.com. Order [ORDER_1] has shipped.", ["Order [ORDER_1] has shipped."]),
        ("Steps:\r\n1. Open the app\r\n- Tap Billing\r\n\r\nCheers,\r\n[NAME_2]", ["Open the app", "Tap Billing"]),
        ("It is free.\n\nBest,\nJo\nP.S. The sale ends on Friday.", ["It is free.", "The sale ends on Friday."]),
        ("It is free.\n\nOn 3 May 2024, Ann wrote:\n> Is it $5?", ["It is free."]),
        ("Thanks. The fee is $5.", ["The fee is $5."]),
        ("For any other questions, call 555 0100 or write.", ["For any other questions, call 555 0100 or write."]),
        ("Best before dates are on the lid.", ["Best before dates are on the lid."]),
        ("<p>Morning Tom,</p><p>It is <b>free</b>.</p><p>Regards,<br>Ann</p>", ["It is free."]),
        ("It is free.\n\nFrom: Tom\nSent: Monday\nTo: help\n\nIs it $5?", ["It is free."]),
        ("It is free.\nRegards,\n[NAME_1]\n\nThis email is confidential.", ["It is free."]),
        ("Hello", []),
        ("Dear customer,\nIt is free. Regards, Sam at Acme", ["It is free."]),
        ("Use this.\n\nExpress Shipping", ["Use this.", "Express Shipping"]),
        ("30 days", ["30 days"]),
        (OPENING + CLOSING, []),
        ("", []),
    ],
)
def test_the_facts_of_a_reply_are_what_is_left_without_its_courtesies(reply, facts):
    assert key_facts_in(reply) == facts


@pytest.mark.parametrize("piece", ["here ", "thanks\n", "Best ", "sorry, but ", "Hi A ", "\n", "Thanks A, "])
def test_a_very_long_odd_reply_keeps_its_fact(piece):
    reply = piece * (50_000 // len(piece)) + "x."
    assert "5 days" in " ".join(key_facts_in(f"The refund takes 5 days. {reply}"))


def test_a_paraphrase_beats_the_right_boilerplate_where_word_overlap_says_the_opposite():
    right = "You have two weeks to send shoes back. Every Monday, Swiftpost picks up returned parcels."
    wrong = OPENING + FACTS.replace("14", "60") + CLOSING
    assert scored(right).score == 1 > 0.2 > scored(wrong).score
    assert f1(example(), dspy.Prediction(answer=right)) < f1(example(), dspy.Prediction(answer=wrong))


@pytest.mark.parametrize(
    ("true", "false"), [("14", "30"), ("Mondays", "Fridays"), ("can be", "cannot be"), ("Swiftpost", "Parcelnet")]
)
def test_a_wrong_particular_or_a_denial_is_a_contradiction(true, false):
    facts = "Shoes can be returned within 14 days. Returns are collected by Swiftpost on Mondays."
    result = scored(facts.replace(true, false), facts)
    assert result.score < 0.2
    assert "contradicts" in result.feedback and false in result.feedback


@pytest.mark.parametrize("hedge", ["Shoes can be returned within 30 days.", "Shoes can't be returned within 14 days."])
def test_saying_it_both_ways_is_a_contradiction(hedge):
    assert scored(f"{FACTS} {hedge}").score < 0.2


def test_two_numbers_that_change_places_are_a_contradiction():
    assert scored("Post costs £9 and express costs £4.", "Post costs £4 and express costs £9.").score == 0


def test_boilerplate_earns_nothing_and_a_whole_page_little():
    assert scored(OPENING + "It's lovely to hear from you." + CLOSING).score == 0
    page = " ".join(f"Branch {n} of the shop has a car park and a cafe." for n in range(15))
    dumped = scored(f"{page} {FACTS}")
    assert dumped.score < 0.2 and "words" in dumped.feedback
    assert scored(f"{FACTS} Electronics can be returned within 7 days.").score == 1


def test_a_missing_fact_costs_its_share_and_is_named():
    result = scored("Shoes can be returned within 14 days.")
    assert (result.score, result.feedback) == (0.5, 'It leaves out "Swiftpost collects returns on Mondays."')


def test_listed_key_facts_stand_for_the_reference_and_the_closest_reference_counts():
    assert scored("Shoes can be returned within 14 days.", key_facts=["14 days"]).score == 1
    assert scored("Shoes can be returned within 114 days.", key_facts=["14 days"]).score < 0.5
    assert scored("It is free.", answers=[FACTS, "Hello! It is free."]).score == 1


def test_abstaining_is_right_only_when_there_is_no_answer():
    assert (scored("").score, scored("", answers=[]).score, scored(FACTS, answers=[]).score) == (0, 1, 0)
    assert key_facts(example(), dspy.Prediction(answer=FACTS, abstained=True)).score == 0


def test_an_assistant_s_reply_is_read_for_its_facts_and_a_refusal_is_not():
    metric = handled_by(key_facts)
    assert metric(example(), dspy.Prediction(answer=FACTS, route="rag")).score == 1
    assert metric(example(), dspy.Prediction(answer=FACTS, route="decline")) == 0


def test_a_page_holds_a_share_of_a_long_reply_though_it_has_none_of_the_courtesies():
    labels = example().toDict()
    assert share_held("Return shoes within 14 days. Returns: collected Mondays by Swiftpost.", labels) == 1
    assert share_held("Return shoes within 14 days.", labels) == 0.5
    assert share_held("Return shoes within 30 days.", labels) == 0


def test_agreement_is_spearman_s_and_its_interval_covers_the_truth():
    random = np.random.default_rng(0)
    scores = random.random(6000)
    grades = np.digitize(scores + random.normal(0, 0.3, 6000), [0.35, 0.65])
    truth = spearmanr(scores, grades).statistic
    found = [agreement(("a", "b"), x, y) for x, y in zip(scores.reshape(-1, 30), grades.reshape(-1, 30), strict=True)]
    assert found[0].correlation == pytest.approx(spearmanr(scores[:30], grades[:30]).statistic)
    assert np.mean([each.low <= truth <= each.high for each in found]) > 0.92


def test_agreement_needs_enough_grades_that_differ_and_a_flat_metric_is_weak():
    assert agreement(("a", "b"), [0, 1] * 4, [0, 1] * 4).correlation is None
    assert agreement(("a", "b"), [0, 1] * 9, [1, 1] * 9).correlation is None
    assert agreement(("a", "b"), [1, 1] * 9, [0, 1] * 9).weak
