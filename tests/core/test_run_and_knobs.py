import dspy
import pytest

import honed
from honed.core.errors import Cancelled
from honed.core.parts import knobs, predictors
from honed.core.run import Caller, current_run, running
from honed.programs.base import Stage


class WhoAmI(Stage):
    pure = True

    def __init__(self):
        self.size, self.ran = honed.Knob(3, low=1, high=9), []

    def forward(self, text):
        self.ran.append(text)
        return dspy.Prediction(user=current_run().caller.user)


def test_an_unset_caller_is_nobody():
    assert current_run().caller == Caller(None, frozenset(), None)


def test_the_caller_reaches_the_threads_of_dspy_evaluate():
    rows = [dspy.Example(text=str(n)).with_inputs("text") for n in range(8)]
    with honed.caller("u1", roles="agent") as run:
        result = dspy.Evaluate(devset=rows, metric=lambda _, got: got.user == "u1", num_threads=4)(WhoAmI())
    assert result.score == 100
    assert run.caller.roles == {"agent"}


def test_a_pure_stage_is_reused_only_for_the_same_knobs_inputs_and_caller():
    stage = WhoAmI()
    with running(memo={}):
        stage(text="a"), stage(text="a"), stage(text="b")
        stage.size.value = 5
        stage(text="a")
        with honed.caller("u2"):
            assert stage(text="a").user == "u2"
    stage(text="b")
    assert stage.ran == ["a", "b", "a", "a", "b"]


def test_a_cancelled_run_goes_no_further():
    with running() as run, pytest.raises(Cancelled):
        run.cancelled.set()
        WhoAmI()(text="a")


def test_a_knob_survives_dspys_own_save_and_reset():
    tuned, fresh = WhoAmI(), WhoAmI()
    tuned.size.value = 7
    tuned.reset_copy().save("state.json")
    fresh.load("state.json")
    assert fresh.size.value == 7


def test_a_range_is_tried_in_steps_of_its_own_type():
    assert honed.Knob(3, low=1, high=9).choices == (3, 1, 5, 7, 9)
    assert honed.Knob(0.5, low=0, high=1).choices == (0.5, 0.0, 0.25, 0.75, 1.0)


@pytest.mark.parametrize("arguments", [{}, {"low": 2, "high": 1}, {"choices": [object()]}])
def test_a_knob_that_could_not_be_searched_or_saved_is_refused(arguments):
    with pytest.raises(honed.HonedError, match="Knob"):
        honed.Knob(1, **arguments)


def test_parts_that_dspy_overlooks_are_found():
    outer, inner = dspy.Module(), WhoAmI()
    inner._compiled = True
    outer.inner, outer.grid = inner, [[dspy.Predict("a -> b")]]
    assert list(knobs(outer)) == ["inner.size"]
    assert list(predictors(outer)) == ["grid[0][0]"]
