"""Metrics for the first ten documents of a ranking, as trec_eval defines them."""

import math
from typing import Any

import dspy

from honed.core.protocols import Metric

CUTOFF = 10


def ndcg(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """Discounted gain, over the best possible."""

    def gain(grades: list[float]) -> float:
        return sum(grade / math.log2(rank + 2) for rank, grade in enumerate(grades[:CUTOFF]))

    grades = example.get("grades") or dict.fromkeys(example.gold_ids, 1)
    return gain([grades.get(doc_id, 0) for doc_id in _ranking(prediction)]) / gain(sorted(grades.values())[::-1])


def recall(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    return len(_ranks(example, prediction)) / len(set(example.gold_ids))


def precision(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    return len(_ranks(example, prediction)) / CUTOFF


def mrr(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """One over the rank of the first relevant document."""
    return 1 / min(_ranks(example, prediction), default=math.inf)


def average_precision(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    return sum(found / rank for found, rank in enumerate(_ranks(example, prediction), 1)) / len(set(example.gold_ids))


RANKING: dict[str, Metric] = {
    "ndcg": ndcg,
    "recall": recall,
    "precision": precision,
    "mrr": mrr,
    "map": average_precision,
}


def _ranks(example: dspy.Example, prediction: dspy.Prediction) -> list[int]:
    return [rank for rank, doc_id in enumerate(_ranking(prediction), 1) if doc_id in example.gold_ids]


def _ranking(prediction: dspy.Prediction) -> list[str]:
    return list(dict.fromkeys(hit.doc_id for hit in prediction.hits))[:CUTOFF]
