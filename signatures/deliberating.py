"""What a reasoning strategy asks besides a predictor's outputs. Each is also shown the predictor's task and inputs."""

from typing import Literal

import dspy

Grade = Literal["bad", "poor", "fair", "good", "excellent"]

DEFAULT_RUBRIC = "It is correct, does all that the task asks, and says nothing that the inputs contradict."


class Think(dspy.Signature):
    """Think briefly about how to do the task below. Do not do it yet."""

    thinking: str = dspy.OutputField()


class NextStep(dspy.Signature):
    """Work on the task below, one step at a time. Write only the next step and its result, in one sentence."""

    steps_so_far: str | None = dspy.InputField(default=None)
    next_step: str = dspy.OutputField()


class JudgeSteps(dspy.Signature):
    """Judge some steps towards doing the task below. They are solved if they are right and no more are needed."""

    rubric: str | None = dspy.InputField(default=None)
    steps_so_far: str = dspy.InputField()
    verdict: Literal["wrong", "unsure", "right", "solved"] = dspy.OutputField()


class Criticise(dspy.Signature):
    """Check a draft for the task below against the rubric."""

    rubric: str = dspy.InputField()
    draft: str = dspy.InputField()
    criticism: str = dspy.OutputField(desc="what is wrong or missing, if anything, in a sentence or two")
    grade: Grade = dspy.OutputField(desc="excellent if there is nothing to mend")
