"""Whether two replies say the same, and how alike they are."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from difflib import SequenceMatcher
from statistics import fmean
from typing import Any

import dspy

from honed.core.files import jsonable
from honed.data.rows import folded
from honed.signatures.actions import Call

PROSE = 8
"""A text of more words than this is not expected to be repeated word for word."""

_CLOSE, _COMPARED = 0.7, 400
_TOKEN = re.compile(r"(?P<number>(?<![\w.])-?(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*|0)(?:\.\d+)?(?!\w))|\w+[+#]*|[<>=+*/]")
_ARTICLES = frozenset({"a", "an", "the"})
_TELLING = re.compile(r".*\d.*|[<>=+*/]|no|not|never|cannot|t")
"""Words that change the meaning of a text in which all else is the same. The last is what "can't" leaves."""


@dataclass(frozen=True)
class _Text:
    words: tuple[str, ...]

    @property
    def telling(self) -> set[str]:
        return set(filter(_TELLING.fullmatch, self.words))


def normal(value: Any) -> Any:
    """Without what makes no difference: case, spacing, punctuation, a number's spelling, the order of calls."""
    if isinstance(value, dspy.ToolCalls):
        value = [Call(name=each.name, arguments=each.args) for each in value.tool_calls]
    if isinstance(value, set | frozenset) or (isinstance(value, list) and any(isinstance(v, Call) for v in value)):
        return sorted(map(normal, value), key=repr)
    if isinstance(value, dict):
        return {str(name): normal(value[name]) for name in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return [normal(each) for each in value]
    if isinstance(value, str):
        return _read(value)
    return value if isinstance(value, int | float | None) else normal(jsonable(value))


def agree(one: Any, other: Any) -> bool:
    """Of two normal forms. Where there are other fields, prose such as an explanation has no say."""
    if isinstance(one, dict) and isinstance(other, dict):
        exact = [name for name in one if not (_is_prose(one[name]) or _is_prose(other.get(name)))]
        return one.keys() == other.keys() and all(agree(one[name], other[name]) for name in exact or one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(agree, one, other))
    if _is_prose(one) and _is_prose(other):
        return one.telling == other.telling and likeness(one, other) >= _CLOSE
    return bool(one == other)


def likeness(one: Any, other: Any) -> float:
    """From 0 to 1."""
    if isinstance(one, dict) and isinstance(other, dict) and one:
        return fmean(likeness(one.get(name), other.get(name)) for name in one | other)
    if isinstance(one, list) and isinstance(other, list) and one:
        return sum(map(likeness, one, other)) / max(len(one), len(other))
    if isinstance(one, _Text) and isinstance(other, _Text):
        return SequenceMatcher(None, one.words[:_COMPARED], other.words[:_COMPARED], autojunk=False).ratio()
    return float(one == other)


def _is_prose(value: Any) -> bool:
    return isinstance(value, _Text) and len(value.words) > PROSE


def _read(text: str) -> Any:
    # A predictor with a format of its own gives its JSON as text.
    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return normal(json.loads(text))
    found = _TOKEN.finditer(folded(text))
    words = [f"{Decimal(each[0].replace(',', '')).normalize():f}" if each["number"] else each[0] for each in found]
    return _Text(tuple([each for each in words if each not in _ARTICLES] or words or [text.strip()]))
