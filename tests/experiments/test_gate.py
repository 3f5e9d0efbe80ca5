import json
import time
from pathlib import Path

import pytest

import honed
from honed.experiments.gate import promote, rollback
from honed.experiments.references import open_bundle
from honed.experiments.registry import Registry

from hurrying import few_traces  # noqa: F401
from support import DOUBLER, Fault, cli, doubler, doubling, python, write_numbers


@pytest.fixture
def version(server, store):
    """Compiles a version whose model is right except on the numbers in `misses`."""
    skills = {}

    def skill(call, number, style):
        misses, seconds = skills[call.body["model"]]
        time.sleep(seconds)
        return number not in misses

    server.answer = doubling(skill)

    def make(misses=(), seconds=0, price=0, **changes):
        name = f"m{len(skills)}"
        skills[name] = misses, seconds
        models = [server.entry(f"server/{name}", price={"input": price, "output": price})]
        return honed.compile(doubler(server, models=models, optimizer="none", budget={"lm_calls": 99}) | changes)

    return make


def champion():
    return int(Registry("doubler").find("champion").version)


def test_a_better_version_replaces_the_champion_with_no_new_calls_and_a_worse_one_does_not(version, server):
    version(range(101, 121))
    assert promote("doubler").promoted
    version()
    calls = len(server.calls)
    decision = promote("doubler")
    assert (decision.promoted, decision.previous, decision.gain.points, len(server.calls)) == (True, 1, 50, calls)
    version(range(101, 121), price=0)
    refused = cli("promote", "doubler")
    assert (refused.exit_code, "worse than version 2" in refused.stdout, champion()) == (1, True, 2)


def test_a_first_champion_must_not_be_worse_than_its_baseline(server, store):
    server.answer = doubling(lambda call, number, style: (style == "careful") == (number < 100))
    assert honed.compile(doubler(server)).verdict == "worse"
    assert not promote("doubler").promoted


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ({"price": 10}, {"price": 5}, "50% cheaper"),
        ({"seconds": 0.04}, {}, "% faster"),
        ({"price": 10}, {"price": 9.5, "seconds": 0.01}, "not better, cheaper or faster"),
        ({"price": 10}, {"price": 1, "misses": [101, 102]}, "or even no worse"),
    ],
)
def test_a_version_that_is_no_better_has_to_be_no_worse_and_save_a_tenth(version, old, new, outcome):
    promote(version(**old).ref)
    decision = promote(version(**new).ref)
    assert outcome in decision.reason
    assert champion() == (2 if "%" in outcome else 1)


def test_trying_many_versions_on_the_same_rows_raises_the_bar(version):
    promote(version(range(101, 108)).ref)
    for _ in range(5):
        version(range(101, 108))
    decision = promote(version().ref)
    assert not decision.promoted
    assert "99.2% interval" in decision.reason


def test_rows_that_the_champion_trained_on_are_left_out_and_it_is_run_on_new_ones(version):
    promote(version(range(201, 221)).ref)
    data = {
        "train": write_numbers("a.csv", range(50, 80)),
        "test": write_numbers("b.csv", [*range(1, 31), *range(201, 221)]),
    }
    assert "+100.0 points on 20 rows" in promote(version(data=data).ref).reason

    data = {"train": write_numbers("a.csv", range(1, 30)), "test": write_numbers("b.csv", range(50, 80))}
    assert "nothing to compare on" in promote(version(data=data).ref).reason


def test_force_moves_the_champion_and_records_the_reason(version):
    promote(version().ref)
    version(range(101, 131))
    assert cli("promote", "doubler", "--force", "--reason", "Legal asked").exit_code == 0
    [note] = [json.loads(value) for key, value in Registry("doubler").find("2").tags.items() if "champion" in key]
    assert (champion(), note["how"], note["reason"], note["replaced"]) == (2, "forced", "Legal asked", 1)


def test_not_even_force_promotes_a_damaged_bundle_or_one_that_fails_must_pass(version):
    (open_bundle(version().ref).folder / "program.json").write_text("{}")
    with pytest.raises(honed.HonedError, match="damaged"):
        promote("doubler", force="please")

    misses = []
    version(misses, must_pass=write_numbers("cases.csv", [77]))
    misses.append(77)
    assert "fails the must_pass case in cases.csv, row 2" in promote("doubler", force="please").reason
    assert Registry("doubler").lookup("champion") is None


def test_a_version_that_is_no_worse_and_mends_a_must_pass_case_is_promoted(version):
    promote(version([77]).ref)
    decision = promote(version(must_pass=write_numbers("cases.csv", [77, 78])).ref)
    assert decision.promoted and "passes 1 must_pass case that version 1 fails" in decision.reason


def test_a_version_with_other_inputs_is_not_promoted(version):
    promote(version(range(101, 131)).ref)
    Path("doubler.py").write_text(DOUBLER.replace("self, question", "self, task").replace("{question}", "{task}"))
    assert "signature has changed" in promote(version(columns={"task": "question"}).ref).reason


def test_rollback_walks_back_through_the_champions_and_not_the_versions(version):
    for number in (1, 2, 3, 4):
        version()
        if number != 3:
            promote("doubler", force="test")
    assert [rollback("doubler").version, rollback("doubler").version, champion()] == [2, 1, 1]
    with pytest.raises(honed.HonedError, match="none to go back to"):
        rollback("doubler")


def test_a_champion_whose_server_is_rate_limited_is_not_beaten_by_default(version, server):
    promote(version().ref)
    version(range(201, 215), data={"train": "train.csv", "test": write_numbers("new.csv", range(201, 241))})
    server.answer = lambda call: Fault(429, {"error": {"message": "Slow down"}})
    with pytest.raises(honed.HonedError, match=r"champion cannot be scored.*Slow down"):
        promote("doubler")
    assert champion() == 1


def test_a_version_that_drops_an_output_is_not_promoted(version):
    promote(version(range(101, 131)).ref)
    renamed = DOUBLER.replace("return self", "return dspy.Prediction(reply=self").rstrip() + ".answer)\n"
    Path("doubler.py").write_text(renamed + "def same(row, got):\n    return row.answer == got.reply\n")
    assert 'no longer returns "answer"' in promote(version(metric="doubler:same").ref).reason


def test_a_model_of_unknown_price_is_not_taken_to_be_cheaper(version, server):
    promote(version(price=10).ref)
    decision = promote(version(seconds=0.01, models=[server.entry("openai/m1")]).ref)
    assert "not better, cheaper or faster" in decision.reason


def test_agreeing_on_a_few_rows_does_not_show_no_worse(version):
    data = {"train": write_numbers("a.csv", range(30)), "test": write_numbers("b.csv", range(101, 113))}
    promote(version(price=10, data=data).ref)
    assert "it takes 30 rows" in promote(version(price=1, data=data).ref).reason


def test_a_name_opens_without_mlflow_and_follows_what_mlflow_changes(version):
    version()
    version()
    script = "import json, sys, honed; from honed.experiments.references import open_bundle as at\n"
    script += "print(json.dumps([at('doubler').ref, at('doubler/2').ref, 'mlflow' in sys.modules]))"
    client = Registry("doubler").client
    client.set_registered_model_alias("doubler", "champion", "1")
    assert python(script) == ["doubler/1", "doubler/2", False]
    client.set_registered_model_alias("doubler", "champion", "2")
    assert open_bundle("doubler").ref == "doubler/2"
    client.delete_model_version("doubler", "2")
    for ref, message in (("doubler", "no champion"), ("doubler/2", 'no version "2"')):
        with pytest.raises(honed.HonedError, match=message):
            open_bundle(ref)
