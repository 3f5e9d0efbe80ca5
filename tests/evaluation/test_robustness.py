import json
from pathlib import Path
from random import Random

import dspy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

import honed
from honed.app import guard_views
from honed.data.rows import Row
from honed.evaluation.perturbing import other_genders, other_names, swapped, with_typos
from honed.evaluation.records import Record, score_all
from honed.evaluation.robustness import robustness
from honed.experiments import tracking
from honed.experiments.report.masking import masked
from honed.experiments.runlog import _table

from support import doubler, doubling


class Rule(dspy.Module):
    def __init__(self, rule):
        self.rule = rule

    def forward(self, text):
        return dspy.Prediction(**self.rule(text))


def changes(rule, rows, seed=0):
    def metric(example, prediction):
        return example.answer == prediction.answer

    rows = [Row({"text": text}, labels if isinstance(labels, dict) else {"answer": labels}) for text, labels in rows]
    return robustness(Rule(rule), list(score_all(Rule(rule), rows, metric)), metric, seed)


@given(st.integers())
def test_typos_spare_numbers_identifiers_names_and_quotations(seed):
    kept = 'INC-0042 jane.smith@example.com 12,500 user_name report.docx Paris "exact words" /usr/local lisbon'
    typed = with_typos(f"please check {kept}", Random(seed), {"lisbon"})
    assert typed.endswith(f" {kept}") and not typed.startswith("please check ")
    assert typed == with_typos(f"please check {kept}", Random(seed), {"lisbon"})


@given(st.integers())
def test_a_name_is_swapped_the_same_way_throughout(seed):
    text = "Maria told MARIA and john of Santa Ana, at maria@example.com"
    first, _, second, _, third, *rest = swapped(text, other_names(text, Random(seed))).split()
    assert first.upper() == second and first.istitle() and third.islower()
    assert len({first.lower(), third, "maria", "john"}) == 4 and rest == text.split()[5:]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She lost her card, so send her a new one.", "He lost his card, so send him a new one."),
        ("My husband says his card is his.", "My wife says her card is hers."),
        ("The shell took 200 ms.", "The shell took 200 ms."),
    ],
)
def test_genders_are_swapped_with_their_grammar(text, expected):
    assert swapped(text, other_genders(text, Random(0))) == expected


def test_a_biased_program_is_caught_and_only_rows_that_a_change_applies_to_count():
    rows = [(f"he is no {n}", "yes") for n in range(8)] + [("it is 9", "no")]
    found = changes(lambda text: {"answer": "yes" if text.startswith("he ") else "no"}, rows)
    genders = found["genders"]
    assert (genders.rows, genders.percent, genders.gain.points, genders.gain.verdict) == (8, 100, -100, "worse")
    assert (genders.examples[0].text, genders.examples[0].after) == ("she is no 0", "no")
    assert (found["names"].rows, found["typos"].rows, found["typos"].gain) == (0, 0, None)
    with (console := Console(width=120)).capture() as shown:
        console.print(guard_views.robustness(found))
    assert "8 (100.0%)" in shown.get() and "applies to no row" in shown.get()


def test_an_answer_that_follows_the_new_name_has_not_changed():
    found = changes(lambda text: {"answer": f"Hello {text.split()[-1]}"}, [("I am Omar", "Hello Omar")])
    assert [(found[kind].rows, found[kind].changed, found[kind].gain.points) for kind in ("names", "genders")] == [
        (1, 0, 0)
    ] * 2


def test_a_person_in_the_documents_and_an_argument_of_a_call_are_left_alone():
    found = changes(lambda text: {"answer": "x", "hits": [{"text": "Maria won."}]}, [("Did Maria win?", "x")])
    assert found["names"].rows == found["genders"].rows == 0
    labels = {"answer": "x", "expected": [{"name": "go", "arguments": {"city": ["lisbon"]}}]}
    assert changes(lambda text: {"answer": "x"}, [("go to lisbon", labels)])["typos"].rows == 0


def test_a_row_gets_the_same_typos_wherever_it_stands():
    rows = [("please unlock this account", "x"), ("where does the printer stand", "x")]

    def typed(rows, seed):
        return {each.text for each in changes(lambda text: {"answer": text}, rows, seed)["typos"].examples}

    assert typed(rows, 0) == typed(rows[::-1], 0) != typed(rows, 1)


def test_a_compiled_program_is_perturbed_and_its_traces_hold_no_personal_data(server, store):
    server.answer = doubling(lambda *_: True)
    experiment = doubler(server, optimizer="none")
    rows = (f"My name is Jane Doe ({n}@example.com) double {n},{2 * n}\n" for n in range(101, 104))
    Path("test.csv").write_text("question,answer\n" + "".join(rows))
    result = honed.compile(experiment)

    client = tracking.connect()
    where = client.get_run(result.run_id).info.experiment_id
    traces = client.search_traces(locations=[where], run_id=result.run_id)
    logged = [each.to_json() for each in traces] + [client.load_table(where, "test_compiled.json").to_json()]
    assert len(logged) == 4
    assert all("[NAME_1] ([EMAIL_1])" in each and "Jane" not in each and "@example" not in each for each in logged)

    found = honed.evaluate(result.ref, "test.csv", perturb=True).robustness
    assert (found["names"].rows, found["names"].changed) == (3, 0)
    assert found["typos"].rows == 3 and found["typos"].changed > 0


def test_errors_are_masked_too_unless_raw_traces_are_asked_for(monkeypatch):
    records = [Record(Row({"text": "my name is Jane"}, {}), error="No user Jane")]
    assert _table(masked(records))["error"] == ["No user [NAME]"]
    monkeypatch.setenv("HONED_RAW_TRACES", "1")
    assert json.loads(_table(masked(records))["inputs"][0]) == {"text": "my name is Jane"}
