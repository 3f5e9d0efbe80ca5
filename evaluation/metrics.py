"""The built-in metrics. Each takes a DSPy example and prediction, and gives a score from 0 to 1."""

import re
from typing import Any

import dspy

from honed.core.errors import Refused
from honed.core.files import jsonable
from honed.core.protocols import Metric
from honed.evaluation.assisting import handled, route_accuracy
from honed.evaluation.calls import argument_values, exact_calls, task_success, tool_choice
from honed.evaluation.coverage import key_facts
from honed.evaluation.execution import execution
from honed.evaluation.grounding import GROUNDING
from honed.evaluation.ranking import RANKING
from honed.evaluation.replies import require_answers
from honed.evaluation.wording import overlap, words

_DECIMAL = re.compile(r"[-+$€£ ]*\d[\d,]*\.\d+")


def f1(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """Word overlap with the closest accepted answer, as in SQuAD. An unanswerable question wants no answer."""
    said, accepted = _answers(example, prediction)
    return max(overlap(said, wanted) for wanted in accepted)


def exact_match(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """The answer is an accepted one, apart from case, punctuation and articles."""
    said, accepted = _answers(example, prediction)
    return float(said in accepted)


def accuracy(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """Every output that has a label equals it."""
    labelled = [name for name in _fields(prediction) if name in example.labels()]
    if not labelled:
        raise Refused(
            f"No column is named after an output of the program ({', '.join(prediction.keys())}), so there is "
            "nothing to compare. Rename the label's column, map it with columns, or give a metric of your own."
        )
    # In a row with several labels, a blank one is not judged.
    judged = [name for name in labelled if example[name] != ""] or labelled
    return float(all(_plain(prediction[name]) == _plain(example[name]) for name in judged))


METRICS: dict[str, Metric] = (
    {
        each.__name__: each
        for each in (
            f1,
            key_facts,
            exact_match,
            accuracy,
            task_success,
            exact_calls,
            tool_choice,
            argument_values,
            execution,
            handled,
            route_accuracy,
        )
    }
    | RANKING
    | GROUNDING
)


def _answers(example: dspy.Example, prediction: dspy.Prediction) -> tuple[list[str], list[list[str]]]:
    _fields(prediction)
    require_answers(example, prediction)
    accepted = example.get("answers") or [example.get("answer") or ""]
    return words(prediction.answer), [words(answer) for answer in accepted]


def _plain(value: Any) -> Any:
    value = jsonable(value)
    if not isinstance(value, str | int | float):
        return value
    text = str(value).strip().casefold()
    # 3, 3.0 and "3.00" are one number. "007", "E11.90" and "10.0.0.10" are codes.
    return text.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(text) else text


def _fields(prediction: Any) -> list[str]:
    if not isinstance(prediction, dspy.Example):
        raise Refused(
            f"forward returned a {type(prediction).__name__}. Return dspy.Prediction(answer=...), with named outputs."
        )
    return list(prediction.keys())
