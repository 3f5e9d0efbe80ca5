"""The built-in metrics. Each takes a DSPy example and prediction, and gives a score from 0 to 1."""

import math
import re
import string
import unicodedata
from collections import Counter
from typing import Any

import dspy

from honed.core.errors import Refused
from honed.core.files import jsonable
from honed.core.protocols import Metric

CUTOFF = 10

_ARTICLES = re.compile(r"\b(a|an|the)\b")


def f1(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """Word overlap with the closest accepted answer, as in SQuAD. An unanswerable question wants no answer."""

    def overlap(said: list[str], wanted: list[str]) -> float:
        shared = sum((Counter(said) & Counter(wanted)).values())
        return 2 * shared / (len(said) + len(wanted)) if said and wanted else float(said == wanted)

    said, accepted = _answers(example, prediction)
    return max(overlap(said, wanted) for wanted in accepted)


def exact_match(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """The answer is an accepted one, apart from case, punctuation and articles."""
    said, accepted = _answers(example, prediction)
    return float(said in accepted)


def accuracy(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """Every output that has a label equals it."""
    labelled = [name for name in example.labels().keys() if name in prediction]  # noqa: SIM118
    if not labelled:
        raise Refused(
            f"No column is named after an output of the program ({', '.join(prediction.keys())}), so there is "
            "nothing to compare. Rename the label's column, map it with columns, or give a metric of your own."
        )
    return float(all(_plain(prediction[name]) == _plain(example[name]) for name in labelled))


def ndcg(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """Discounted gain of the first ten documents, over the best possible."""

    def gain(grades: list[float]) -> float:
        return sum(grade / math.log2(rank + 2) for rank, grade in enumerate(grades[:CUTOFF]))

    grades = example.get("grades") or dict.fromkeys(example.gold_ids, 1)
    return gain([grades.get(doc_id, 0) for doc_id in _ranking(prediction)]) / gain(sorted(grades.values())[::-1])


def recall(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """The share of relevant documents that are among the first ten."""
    return len(set(example.gold_ids).intersection(_ranking(prediction))) / len(set(example.gold_ids))


def mrr(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """One over the rank of the first relevant document, within ten."""
    return next((1 / rank for rank, doc_id in enumerate(_ranking(prediction), 1) if doc_id in example.gold_ids), 0.0)


METRICS: dict[str, Metric] = {each.__name__: each for each in (f1, exact_match, accuracy, ndcg, recall, mrr)}


def _answers(example: dspy.Example, prediction: dspy.Prediction) -> tuple[list[str], list[list[str]]]:
    if "answer" not in prediction or ("answers" not in example and "answer" not in example):
        raise Refused('This metric compares an output "answer" with a column "answer" or "answers". One is missing.')
    accepted = example.get("answers") or [example.get("answer") or ""]
    return _words(prediction.answer), [_words(answer) for answer in accepted]


def _words(text: Any) -> list[str]:
    letters = str("" if text is None else text).lower()
    kept = (c for c in letters if c not in string.punctuation and not unicodedata.category(c).startswith("P"))
    return _ARTICLES.sub(" ", "".join(kept)).split()


def _plain(value: Any) -> Any:
    value = jsonable(value)
    return str(value).strip().casefold() if isinstance(value, str | int | float) else value


def _ranking(prediction: dspy.Prediction) -> list[str]:
    return list(dict.fromkeys(hit.doc_id for hit in prediction.hits))[:CUTOFF]
