"""Rows whose label is probably wrong. They are kept by hash, so that the weights hold no text."""

from typing import Any, NamedTuple

import numpy as np

from honed.core.files import digest
from honed.core.protocols import Weights
from honed.data.rows import folded
from honed.programs.routing.material import Material

ODDS = 100
"""A row is doubted if, when it is left out, another label is this many times likelier than its own."""
MOST = 5000


class Doubt(NamedTuple):
    likelier: str
    chance: float
    odds: float


def doubts(material: Material, chances: np.ndarray) -> dict[str, Any]:
    """The arrays to keep, from each row's probabilities when it is left out."""
    best, sure, classes = chances.argmax(axis=1), chances.max(axis=1), material.classes
    odds = sure / np.maximum(chances[np.arange(len(classes)), classes], 1e-12)
    # Left out, one of a label's first few rows has too little behind it to get that label.
    judged = material.real & (np.bincount(classes[material.real], minlength=chances.shape[1])[classes] > 2)
    rows = np.flatnonzero(judged & (odds >= ODDS))
    rows = rows[np.argsort(-odds[rows])][:MOST]
    keys = [_key(material.texts[at], material.labels[classes[at]]) for at in rows]
    return {"doubted": np.array(keys, dtype=str), "likelier": best[rows], "doubts": np.c_[sure[rows], odds[rows]]}


def doubt_in(weights: Weights, text: str, label: str) -> Doubt | None:
    return weights.derived(_by_key).get(_key(text, label))


def _key(text: str, label: str) -> str:
    return digest([folded(text), label])


def _by_key(weights: Weights) -> dict[str, Doubt]:
    columns = weights["doubted"], weights["labels"][weights["likelier"]], weights["doubts"]
    rows = zip(*(each.tolist() for each in columns), strict=True)
    return {key: Doubt(label, *figures) for key, label, figures in rows}
