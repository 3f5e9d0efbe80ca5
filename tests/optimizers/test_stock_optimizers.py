"""DSPy's optimizers under Honed's budget, records and verdict."""

import json
from pathlib import Path

import pytest

import honed
from honed.experiments.references import open_bundle
from honed.experiments.tracking import connect

from hurrying import few_traces  # noqa: F401
from support import DOUBLER, Fault, doubler, helped, on_test, write_numbers

pytestmark = pytest.mark.usefixtures("store")

NAMES = ["bootstrap", "bootstrap_rs", "mipro", "gepa", "simba"]


@pytest.mark.parametrize("name", NAMES)
def test_each_improves_the_program_and_is_tracked(server, name):
    server.answer = helped
    result = honed.compile(doubler(server, optimizer=name, budget={"lm_calls": 500}))
    assert (result.baseline.score, result.compiled.score, result.verdict) == (50, 100, "better")
    assert honed.load(result.ref)(question="double 4").answer == "8"
    run = connect().get_run(result.run_id)
    children = connect().search_runs([run.info.experiment_id], f"tags.mlflow.parentRunId = '{result.run_id}'")
    assert (run.data.params["optimizer"], len(children)) == (name, result.candidates)


@pytest.mark.parametrize("name", ["auto", *NAMES[1:]])
@pytest.mark.parametrize("limit", [7, 30])
def test_a_counting_server_never_sees_more_than_lm_calls(server, name, limit):
    server.answer = helped
    settings = {"optimizer": name, "budget": {"lm_calls": limit}, "models": [server.entry(concurrency=16)]}
    result = honed.compile(doubler(server, **settings))
    assert sum(not on_test(each) for each in server.calls) == result.lm_calls <= limit
    assert result.limit_reached == "lm_calls" or result.compiled.score == 100


def test_at_the_limit_the_best_version_that_met_all_of_dev_is_kept(server):
    server.answer = helped
    optimizer = {"name": "bootstrap_rs", "options": {"num_candidate_programs": 50}}
    result = honed.compile(doubler(server, optimizer=optimizer, budget={"lm_calls": 60}))
    assert (result.limit_reached, result.compiled.score) == ("lm_calls", 100)


def test_calls_are_kept_for_the_cases_that_must_pass(server):
    server.answer = helped
    optimizer = {"name": "bootstrap_rs", "options": {"num_candidate_programs": 50}}
    settings = {"optimizer": optimizer, "budget": {"lm_calls": 70}, "must_pass": write_numbers("cases.csv", [78])}
    assert honed.compile(doubler(server, **settings)).compiled.score == 100


def test_a_module_may_return_a_dictionary(server):
    Path("doubler.py").write_text(DOUBLER.replace("return self.solve(", "return dict(self.solve(").rstrip() + ")")
    server.answer = helped
    assert honed.compile(doubler(server, optimizer="bootstrap")).compiled.score == 100


def test_gepa_is_told_what_was_wrong_and_only_the_teacher_reflects(server):
    server.answer = helped
    result = honed.compile(
        doubler(server, optimizer="gepa", teacher=server.entry("server/teacher"), budget={"lm_calls": 200})
    )
    reflections = [each for each in server.calls if "new instruction" in each.text]
    assert {each.body["model"] for each in reflections} == {"teacher"}
    assert "The answer should be" in reflections[0].text
    assert "teacher" not in json.dumps(open_bundle(result.ref).manifest.model_dump(mode="json"))


def test_an_outage_stops_it_rather_than_scoring_as_zero(server):
    server.answer = lambda asked: helped(asked) if len(server.calls) < 20 else Fault(503, {})
    with pytest.raises(honed.HonedError, match="again to resume"):
        honed.compile(doubler(server, optimizer="bootstrap_rs"))


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        ({"name": "gepa", "options": {"log_dir": "x"}}, "pickles"),
        ({"name": "mipro", "options": {"trails": 2}}, "trails"),
    ],
)
def test_a_wrong_option_is_explained(server, optimizer, message):
    server.answer = helped
    with pytest.raises(honed.HonedError, match=message):
        honed.compile(doubler(server, optimizer=optimizer))
