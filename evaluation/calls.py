"""The metrics for `agent` and `tool_call`, which hold the calls that were made against those that were expected."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dspy

from honed.core.errors import Refused
from honed.evaluation.wording import contains
from honed.signatures.actions import Call, Step

Expected = Mapping[str, Any]
"""A `name`, and perhaps `arguments` with a list of accepted values for each. "" among them allows leaving it out."""

_PARTS = re.compile(r"-?\d+(?:[.,/]\d+)*|[^\W\d_]+|[^\w\s,./-]|(?<=\d)-|-(?= ?\d)")


def exact_calls(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """The calls are the expected ones and no others, in any order."""
    made, expected = calls_made(example, prediction), _expected(example)
    return float(len(made) == len(expected) == len(_right_pairs(made, expected, _is_strict(prediction))))


def task_success(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """Every expected call was made, nothing else was written, the run ended well, and the answer has what it should.

    An extra read is waste, not failure, unless no call at all was expected.
    """
    steps, expected = _steps_made(example, prediction), _expected(example)
    paired = {made for made, _ in _right_pairs([step.action for step in steps], expected, strict=False)}
    extra = [step for at, step in enumerate(steps) if at not in paired and (step.effect == "write" or not expected)]
    # A call that had no business being made is no better for having failed.
    wanted = {call["name"] for call in expected}
    extra += [
        step
        for step in _failed(prediction)
        if step.action.name not in wanted and (step.effect == "write" or not expected)
    ]
    answered = not example.get("answers") or any(contains(prediction.answer, each) for each in example.answers)
    return float(len(paired) == len(expected) and not extra and answered and prediction.get("status") != "stopped")


def tool_choice(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """The F1 of the tools' names, whatever the arguments."""
    made = Counter(call.name for call in calls_made(example, prediction))
    wanted = Counter(call["name"] for call in _expected(example))
    return 2 * (made & wanted).total() / (made + wanted).total() if made or wanted else 1.0


def argument_values(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """The share of arguments that are right, in the calls whose tool was right."""
    verdicts = argument_verdicts(example, prediction)
    return sum(verdicts) / len(verdicts) if verdicts else tool_choice(example, prediction)


def argument_verdicts(example: dspy.Example, prediction: dspy.Prediction) -> list[bool]:
    made, expected, strict = calls_made(example, prediction), _expected(example), _is_strict(prediction)

    def merit(call: Call, wanted: Expected) -> float:
        return 1 + sum(_verdicts(call, wanted, strict)) if call.name == wanted["name"] else 0

    return [each for a, b in _pairs(made, expected, merit) for each in _verdicts(made[a], expected[b], strict)]


def calls_made(example: dspy.Example, prediction: dspy.Prediction) -> list[Call]:
    if "calls" in prediction:
        return [Call.model_validate(each) for each in prediction.calls]
    return [step.action for step in _steps_made(example, prediction)]


def _steps_made(example: dspy.Example, prediction: dspy.Prediction) -> list[Step]:
    """The steps that took effect, and those that failed because the row says that they do."""
    if "steps" not in prediction:
        raise Refused('This metric needs an output "steps" or "calls", as agent and tool_call have.')
    foreseen = [step for step in _failed(prediction) if step.action.name in (example.get("failing") or ())]
    return [step for step in map(Step.model_validate, prediction.steps) if step.succeeded or step in foreseen]


def _failed(prediction: dspy.Prediction) -> list[Step]:
    steps = map(Step.model_validate, prediction.steps)
    return [step for step in steps if step.observation and step.observation.status == "failed"]


def _expected(example: dspy.Example) -> Sequence[Expected]:
    if not isinstance(example.get("expected"), list):
        raise Refused('This metric needs a column "expected", with a list of calls.')
    return example.expected


def _is_strict(prediction: dspy.Prediction) -> bool:
    """An agent's rows judge only the arguments that they list, as much of what it writes is free text."""
    return "calls" in prediction


def _right_pairs(made: Sequence[Call], expected: Sequence[Expected], strict: bool) -> list[tuple[int, int]]:
    return _pairs(made, expected, lambda call, e: call.name == e["name"] and all(_verdicts(call, e, strict)))


def _pairs(
    made: Sequence[Call], expected: Sequence[Expected], merit: Callable[[Call, Expected], float]
) -> list[tuple[int, int]]:
    """The pairing with the most merit, without the pairs that have none."""
    from scipy.optimize import linear_sum_assignment

    if not made or not expected:
        return []
    table = [[float(merit(call, wanted)) for wanted in expected] for call in made]
    return [(a, b) for a, b in zip(*linear_sum_assignment(table, maximize=True), strict=True) if table[a][b]]


def _verdicts(call: Call, expected: Expected, strict: bool) -> list[bool]:
    return _fields(call.arguments, expected["arguments"], strict, loose=strict) if "arguments" in expected else []


def _fields(given: Mapping[str, Any], accepted: Mapping[str, Any], strict: bool, loose: bool) -> list[bool]:
    def right(name: str, options: Any) -> bool:
        options = options if isinstance(options, list) else [options]
        if name not in given:
            return "" in options or None in options
        # A list that a row gives plainly, as the value of a list argument, is not a list of alternatives.
        plainly = isinstance(given[name], list) and not any(isinstance(each, list) for each in options)
        return any(_same(given[name], each, loose) for each in ([options] if plainly else options))

    return [right(*each) for each in accepted.items()] + [False for name in given if strict and name not in accepted]


def _same(value: Any, wanted: Any, loose: bool) -> bool:
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(_fields(value, wanted, True, loose))
    if isinstance(wanted, list):
        return (
            isinstance(value, list)
            and len(value) == len(wanted)
            and all(_same(a, b, loose) for a, b in zip(value, wanted, strict=True))
        )
    if isinstance(value, str) and isinstance(wanted, str):
        return _plain(value, loose) == _plain(wanted, loose)
    return value == wanted and isinstance(value, bool) == isinstance(wanted, bool)


def _plain(text: str, loose: bool) -> list[str]:
    """Without case or extra spaces. With `loose`, "New York, NY" is "new_york ny", and "3*x**2" is "3x^2"."""
    text = text.casefold()
    if not loose or "@" in text:
        return text.split()
    formula = re.sub(r"(?<=\d) ?\* ?(?=[a-z(])", "", text.replace("**", "^").replace("'", '"'))
    return _PARTS.findall(re.sub(r"(?<=[\w)]) ?- ?(?=\d)", " - ", formula)) or text.split()
