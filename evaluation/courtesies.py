"""Courtesies in words that no pattern lists, found by their likeness to typical ones."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from honed.models.embedded.encoders import Encoder

LIKE_A_COURTESY = 0.45
"""The cosine with the nearest typical one."""

_TYPICAL = (
    "It is nice to hear from you.",
    "Thank you for your message.",
    "We are sorry for the trouble.",
    "I understand how you feel.",
    "I have looked into this for you.",
    "I will be happy to help you with that.",
    "That is no problem.",
    "That is a good question.",
    "Here is what I found.",
    "We are here if you need us.",
    "Tell us if you need more help.",
    "Write back if you have questions.",
    "I hope that this solves it.",
    "We value you as a customer.",
    "Your feedback matters to us.",
    "Have a nice day.",
)
_PARTICULAR = re.compile(r"\d|@|://|(?<=\w )[A-Z][a-z]")


def informative(sentences: Sequence[str], asked: str) -> list[str]:
    """Without those that have no number or name, and are more like a courtesy than like the question."""

    def is_courtesy(sentence: str) -> bool:
        likeness = float((_typical() @ vector(sentence)).max())
        return likeness >= LIKE_A_COURTESY and not (asked and vector(asked) @ vector(sentence) >= likeness)

    return [each for each in sentences if _PARTICULAR.search(each) or not is_courtesy(each)]


@lru_cache(maxsize=16_384)
def vector(sentence: str) -> np.ndarray:
    """A compile meets the same sentences under many candidates."""
    return _encoder().encode([sentence])[0]


@cache
def _typical() -> np.ndarray:
    return _encoder().encode(_TYPICAL)


_encoder = cache(Encoder)
