"""The search's control flow, with a scripted model."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import honed
from honed.core.run import Usage
from honed.data.rows import Row
from honed.evaluation.records import Record
from honed.experiments.references import open_bundle
from honed.optimizers.plan import plan
from honed.optimizers.racing import handicap

from hurrying import few_traces  # noqa: F401
from support import Fault, doubler, doubling, write_numbers

pytestmark = pytest.mark.usefixtures("store")


def when_careful(call, number, style):
    return style == "careful"


def test_it_finds_the_knob_that_matters(server):
    server.answer = doubling(when_careful)
    result = honed.compile(doubler(server))
    assert result.changes == ["style: plain -> careful"]
    assert (result.baseline.score, result.compiled.score, result.verdict) == (0, 100, "better")


def test_it_finds_the_better_model(server):
    server.answer = doubling(lambda call, *_: call.body["model"] == "strong")
    result = honed.compile(doubler(server, models=[server.entry("server/weak"), server.entry("server/strong")]))
    assert (result.baseline_models, result.compiled_models, result.verdict) == (
        ["server/weak"],
        ["server/strong"],
        "better",
    )
    assert honed.load(result.ref)(question="double 4").answer == "8"


def test_it_finds_demos_and_never_scores_a_row_that_is_one(server):
    server.answer = doubling(lambda call, *_: len(call.body["messages"]) > 2)
    result = honed.compile(doubler(server))
    assert result.changes == ["solve.demos: 0 -> 3"]
    shown = [demo.fields for demo in open_bundle(result.ref).spec.predictors["solve"].demos]
    assert all(int(each["answer"]) == 2 * int(each["question"].split()[1]) for each in shown)
    with_demos = [call for call in server.calls if len(call.body["messages"]) > 2]
    assert not any(each["question"] in call.last for each in shown for call in with_demos)


def test_the_uncompiled_program_is_kept_if_nothing_beats_it(server):
    server.answer = doubling(lambda call, number, style: number % 2)
    result = honed.compile(doubler(server))
    assert (result.changes, result.verdict, result.compiled.score) == ([], "cannot tell", 50)
    assert result.candidates > 3


def test_test_rows_are_met_only_at_the_end_and_once_by_each_program(server):
    server.answer = doubling(when_careful)
    result = honed.compile(doubler(server))
    on_test = [any(f"double {number} " in call.text for number in range(101, 141)) for call in server.calls]
    assert on_test == [False] * result.lm_calls + [True] * 80


def test_the_rules_are_in_every_prompt_of_every_candidate_and_after_loading(server):
    server.answer = doubling(when_careful)
    honed.load(honed.compile(doubler(server, rules="Never promise a refund.")).ref)(question="double 1")
    assert all("Never promise a refund." in call.text for call in server.calls)


def test_a_candidate_that_fails_a_must_pass_case_is_never_chosen(server):
    server.answer = doubling(lambda call, number, style: (style == "careful") != (number == 77))
    result = honed.compile(doubler(server, must_pass=write_numbers("cases.csv", [77])))
    assert result.changes == []


def test_a_candidate_that_mends_a_must_pass_case_wins_even_with_a_lower_score(server):
    server.answer = doubling(
        lambda call, number, style: style == "loud" if number == 77 else style != "loud" or number % 4
    )
    result = honed.compile(doubler(server, must_pass=write_numbers("cases.csv", [77])))
    assert result.changes == ["style: plain -> loud"]


def test_nothing_is_registered_if_no_candidate_passes(server):
    server.answer = doubling(lambda call, number, style: number != 77)
    with pytest.raises(honed.HonedError, match=r"No candidate passes.*cases\.csv, row 2"):
        honed.compile(doubler(server, must_pass=write_numbers("cases.csv", [77])))
    with pytest.raises(honed.HonedError, match="no program"):
        honed.load("doubler@candidate")


@pytest.mark.parametrize("limit", [1, 20, 90])
def test_the_server_never_sees_more_than_lm_calls_from_the_search(server, limit):
    server.answer = doubling(lambda call, number, style: number % 2)
    result = honed.compile(doubler(server, budget={"lm_calls": limit}))
    assert len(server.calls) - 40 == result.lm_calls <= limit
    assert result.limit_reached == "lm_calls"


def test_out_of_time_it_still_scores_and_registers_the_baseline(server):
    server.answer = doubling(when_careful)
    result = honed.compile(doubler(server, budget={"minutes": 1e-6}))
    assert (result.limit_reached, result.changes, result.compiled.rows) == ("minutes", [], 40)


def test_usd_covers_test_scoring_too(server):
    server.answer = doubling(lambda call, number, style: number % 2)
    priced = server.entry(price={"input": 0, "output": 2000}, max_tokens=5)
    result = honed.compile(doubler(server, models=[priced], budget={"usd": 2}))
    assert len(server.calls) * 0.01 == pytest.approx(result.usd)
    assert (result.usd <= 2, result.limit_reached, result.compiled.rows) == (True, "usd", 40)


def test_too_little_money_for_the_test_rows_is_found_out_early(server):
    server.answer = doubling(when_careful)
    priced = server.entry(price={"input": 0, "output": 2000}, max_tokens=5)
    with pytest.raises(honed.HonedError, match="Scoring the 40 test rows alone"):
        honed.compile(doubler(server, models=[priced], budget={"usd": 0.3}))
    assert len(server.calls) <= 3


def test_a_second_compile_pays_only_for_its_test_rows(server):
    server.answer = doubling(when_careful)
    first, second = honed.compile(doubler(server)), honed.compile(doubler(server))
    assert (second.lm_calls, second.changes) == (1, first.changes)


def test_failed_rows_are_counted_apart_from_wrong_ones(server):
    right = doubling(lambda call, number, style: number != 102)
    server.answer = lambda call: (
        Fault(400, {"error": {"message": "No."}}) if "double 101 " in call.last else right(call)
    )
    result = honed.compile(doubler(server, optimizer="none"))
    assert (result.compiled.errors, result.compiled.wrong, result.compiled.score) == (1, 1, 95)
    assert "1 of 40 rows failed" in result.notes[0]


def test_a_users_metric_decides_and_its_model_calls_are_metered(server):
    Path("judge.py").write_text(
        "import dspy\n"
        "def lost(example, prediction):\n"
        "    dspy.Predict('question -> answer')(question='judge ' + example.question)\n"
        "    return prediction.answer == 'no idea'\n"
    )
    server.answer = doubling(lambda call, number, style: style != "loud")
    result = honed.compile(doubler(server, metric="judge:lost"))
    assert (result.changes, result.compiled.score) == (["style: plain -> loud"], 100)
    assert len(server.calls) == result.lm_calls + 4 * 40


@given(st.integers(1, 150), st.integers(0, 150), st.booleans())
def test_no_row_is_scored_by_a_candidate_that_learned_from_it(train_size, dev_size, demos):
    rows = [Row({"n": n}, {}, group=str(n // 3)) for n in range(train_size + dev_size)]
    made = plan(rows[:train_size], rows[train_size:], 0, demos=demos, fitted=True, needy=True)
    shown = {exam.row.key for exam in made.demos}
    for exam in made.race + made.confirm:
        assert exam.row.key not in shown | {row.key for row in exam.lessons.rows}
    if dev_size >= 100:
        assert {exam.row.key for exam in made.race}.isdisjoint(exam.row.key for exam in made.confirm)


@pytest.mark.parametrize(
    ("gained", "tokens", "kept"), [(1, 100, True), (1, 200, False), (3, 200, True), (3, 400, False)]
)
def test_the_longer_a_finalists_prompts_the_firmer_its_gain_has_to_be(gained, tokens, kept):
    def records(right, length):
        return [Record(Row({}, {}), score=float(at < right), usage=Usage(1, length)) for at in range(20)]

    assert (5 * gained > round(handicap(records(10 + gained, tokens), records(10, 100)), 6)) == kept
