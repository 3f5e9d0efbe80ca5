"""How a strategy is set, restricted, found and saved."""

import json
import re
from pathlib import Path

import dspy
import pytest

import honed
from honed.core.errors import InputError
from honed.core.parts import predictors
from honed.experiments.experiment import read_experiment
from honed.models.strategies.settings import Strategies, hand_down, strategy_of

from hurrying import few_traces  # noqa: F401
from support import cli, doubler, write_numbers


def hasty(mended):
    """Its first reply is wrong for a third of the numbers. Samples get those right that `mended` picks."""

    def answer(call):
        asked = re.search(r"double (\d+)", call.last)
        number = int(asked[1]) if asked else 0
        right = number % 3 or (call.body.get("seed") and mended(number))
        fields = call.body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties", ())
        return json.dumps(dict.fromkeys(fields, "excellent") | {"answer": str(2 * number) if right else "?"})

    return answer


def tuned(server, strategy=None, **settings):
    program = dspy.Predict("question -> answer")
    program.strategy = strategy
    rows = [dspy.Example(question=f"double {n}", answer=str(2 * n)).with_inputs("question") for n in range(1, 61)]
    optimizer = honed.Auto(lambda row, said: row.answer == said.answer, models=[server.entry()], **settings)
    return optimizer.compile(program, trainset=rows).binding.strategy


@pytest.fixture
def unhurried(monkeypatch):
    """With no moves but strategies, and time for a glance however busy the machine is."""
    monkeypatch.setattr("honed.optimizers.glancing.LEAST_SECONDS", 600)
    for kind in ("_instructions", "_demos", "_bindings"):
        monkeypatch.setattr(f"honed.optimizers.moves.Moves.{kind}", lambda *_: [])


def sampled(server):
    return sum("seed" in each.body for each in server.calls)


@pytest.mark.usefixtures("unhurried")
class TestUnasked:
    def test_a_vote_that_mends_errors_is_found(self, server):
        server.answer = hasty(lambda number: True)
        assert tuned(server) == "vote"

    def test_strategies_that_mend_nothing_cost_only_a_glance(self, server):
        server.answer = hasty(lambda number: False)
        assert tuned(server) == "as written" and 0 < sampled(server) <= 16

    @pytest.mark.parametrize(
        "settings",
        [{"budget": {"lm_calls": 120}}, {"objective": {"min_score": 40}}, {"strategy": "as written"}],
        ids=["no budget is left", "the score is enough", "the user rules them out"],
    )
    def test_none_is_tried_if(self, server, settings):
        server.answer = hasty(lambda number: True)
        assert tuned(server, **settings) == "as written" and not sampled(server)


@pytest.mark.usefixtures("store")
def test_a_named_strategy_is_raced_saved_shown_and_quoted(server):
    server.answer = hasty(lambda number: True)
    experiment = doubler(server, tune="strategies", cross_validate=False)
    experiment["data"]["test"] = write_numbers("test.csv", range(101, 107))
    raced = experiment | {"strategy": {"by_path": {"solve": {"use": ["as written", "vote"], "samples": 3}}}}
    result = honed.compile(raced)
    assert (result.compiled.score, result.changes) == (100, ["solve.strategy: none -> vote (samples 3, reasoned)"])
    assert result.compiled.tokens > 2 * result.baseline.tokens
    assert honed.load(result.ref, models=server.entry("server/other"))(question="double 9").answer == "18"

    fixed = experiment | {"strategy": {"use": "refine", "rubric": "Only digits."}, "start_from": result.ref}
    later = honed.compile(fixed | {"optimizer": "none"})
    assert "The baseline has the strategy refine (rounds 1) for solve." in later.notes
    shown = cli("diff", result.ref, later.ref).output
    assert "vote (samples 3, reasoned)" in shown and "refine (rounds 1)" in shown and "Only digits." in shown

    calls = len(server.calls)
    plain, voted = (honed.quote(experiment | {"strategy": each, "optimizer": "none"}) for each in ("direct", "vote"))
    assert 3 * plain.test_calls <= voted.test_calls <= 5 * plain.test_calls and len(server.calls) == calls


class Desk(dspy.Module):
    def __init__(self):
        self.sort, self.solve = dspy.Predict("text -> team"), dspy.ChainOfThought("text -> answer")
        self.write, self.strategy = dspy.Predict("text -> reply"), honed.Knob("quick", choices=("slow",))
        self.solve.strategy, self.write.strategy = honed.Strategy(use="vote", samples=7), "refine"


def test_the_nearest_setting_wins_and_the_experiment_over_the_code():
    given = {"use": ["direct", "reasoned"], "rubric": "Kind.", "by_path": {"solve": {"samples": 9}}}
    hand_down(desk := Desk(), Strategies.model_validate(Strategies.model_validate(given).model_dump()))
    found = {path: strategy_of(each) for path, each in predictors(desk).items()}
    assert {path: (each.use, each.samples, each.rubric) for path, each in found.items()} == {
        "sort": (["direct", "reasoned"], 5, "Kind."),
        "solve.predict": (["vote"], 9, "Kind."),
        "write": (["refine"], 5, "Kind."),
    }


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("votes", 'Did you mean "vote"'),
        ({"use": "vote", "samples": 500}, "strategy.samples: .* 25"),
        ({"solve": "vote"}, '"solve" is not a known key'),
        ({"by_path": {"solver": "vote"}}, 'no predictor at "solver". Did you mean "solve"'),
    ],
)
def test_a_mistaken_setting_is_named(given, message):
    with pytest.raises(InputError, match=message):
        experiment, _ = read_experiment({"name": "a", "program": "b:C", "data": Path("d"), "strategy": given})
        hand_down(Desk(), experiment.strategy)
