"""Courtesies in words that no pattern lists, told from statements by a linear probe on the encoder's vectors."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from honed.evaluation.specimens import COURTESIES, STATEMENTS
from honed.models.embedded.encoders import Encoder

ON_TOPIC = 1.0
"""How much a sentence's cosine with the question counts against its being a courtesy."""
COURTEOUS = 0.05
"""The probe is fitted to give 1 for a courtesy and -1 for a statement."""

_RIDGE = 1.0
_PARTICULAR = re.compile(r"\d|@|://")


def informative(sentences: Sequence[str], asked: str) -> list[str]:
    """Without those that read like a courtesy, have little to do with the question, and have no number or address."""
    return [each for each in sentences if _PARTICULAR.search(each) or _courtesy(each, asked) <= COURTEOUS]


@lru_cache(maxsize=16_384)
def vector(sentence: str) -> np.ndarray:
    """A compile meets the same sentences under many candidates."""
    return _encoder().encode([sentence])[0]


def _courtesy(sentence: str, asked: str) -> float:
    weights, bias = _probe()
    return float(weights @ vector(sentence) + bias - ON_TOPIC * max(vector(asked) @ vector(sentence), 0))


@cache
def _probe() -> tuple[np.ndarray, float]:
    vectors = _encoder().encode([*COURTESIES, *STATEMENTS])
    targets = np.repeat([1.0, -1.0], [len(COURTESIES), len(STATEMENTS)])
    centred = vectors - vectors.mean(axis=0)
    weights = centred.T @ np.linalg.solve(centred @ centred.T + _RIDGE * np.eye(len(targets)), targets - targets.mean())
    return weights, float(targets.mean() - weights @ vectors.mean(axis=0))


_encoder = cache(Encoder)
