"""The values that a conversation has named, such as an order number, and the ways in which it refers back to them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from honed.retrieval.terms import stems

MOST_SLOTS = 20

Slots = dict[str, str]
"""Each value under its name, the latest last."""

GENERIC = r"number|num|nr|no|id|code|ref|reference|address"
WORD = r"[^\W\d_]{2,30}"
_IDENTIFIER = r"(?=[\w./-]{0,39}\d)[^\W_][\w./-]{1,38}[^\W_]|[\w.+-]{1,64}@[\w-]{1,64}(?:\.[\w-]{1,64}){1,8}"
_GROUPED = r"(?=(?:\D{0,2}\d){9})\+?\(?\d{1,5}\)?(?:[ -]\d{2,6}){2,5}"
VALUE = rf"(?<![\w@$€£.-])#?(?P<value>{_GROUPED}|{_IDENTIFIER})(?![\w@%])"
ALONE = re.compile(VALUE)
NO_IDENTIFIER = re.compile(r"\d+[.,]\d\d?|\d+(?:st|nd|rd|th)|\d{1,4}([./-])\d\d?\1\d{1,4}", re.IGNORECASE)
"""An amount, a place in a row, or a date."""
_QUANTITY = re.compile(r"\d{1,3}[a-z]{0,3}|(?:19|20)\d\d", re.IGNORECASE)

_GENERIC_STEMS = frozenset(stems(GENERIC.replace("|", " ")))
_EMPTY = _GENERIC_STEMS | set(stems("new current correct right actual real own"))
_TELLING = frozenset(stems("remind remember recall repeat told gave given said mention mentioned provided which again"))
_RECALLING = _TELLING | set(
    stems(
        "what whats was were is my our the i we me you your do did does can could would please tell give say earlier "
        "before back know have had got still use using that just sorry forgot read ask talk about discuss are am start "
        "beginning first ago above sent typed shared down noted record file confirm hey ok so um btw from s"
    )
)


@lru_cache(maxsize=4096)
def key(name: str) -> frozenset[str]:
    """What two names for the same slot share: "order", "order number" and "order_id" are one."""
    found = frozenset(stems(name.replace("_", " ")))
    return found - _EMPTY or found


def looks_like_one(value: str) -> bool:
    """Whether it would be taken for an identifier with nothing to say that it is."""
    return not (NO_IDENTIFIER.fullmatch(value) or _QUANTITY.fullmatch(value))


def values_in(text: str) -> list[str]:
    return [each["value"] for each in ALONE.finditer(text) if looks_like_one(each["value"])]


def is_value(text: str) -> bool:
    return values_in(text) == [text]


def in_arguments(arguments: Mapping[str, Any]) -> Slots:
    """The identifiers that a tool was called with."""
    given = ((name.replace("_", " "), str(value)) for name, value in arguments.items())
    return {name: value for name, value in given if is_value(value)}


def merged(*each: Slots, most: int | None = MOST_SLOTS) -> Slots:
    """A later value takes the place of one for the same thing, and keeps the fuller of the two names."""
    kept: dict[frozenset[str], tuple[str, str]] = {}
    for name, value in (pair for slots in each for pair in slots.items()):
        earlier, _ = kept.pop(key(name), ("", ""))
        kept[key(name)] = max(earlier, name, key=len), value
    return dict(list(kept.values())[-(most or len(kept)) :])


def asked_for(text: str, slots: Slots) -> str | None:
    """The slot that the message only asks to be told again, as in "What was my order number?"."""
    parts = re.split(r"(?<=[.!?]) +", text.strip())
    if len(parts) > 4 or values_in(text):
        return None
    for part in [each for each in parts if "?" in each][:2] if "?" in text else parts[-1:]:
        words = frozenset(stems(part))
        wanted = words - _RECALLING
        for name in (each for each in reversed(slots) if wanted and key(each) <= wanted <= key(each) | _GENERIC_STEMS):
            # "What is my order?" may want more than its number.
            plainly = words & (_GENERIC_STEMS | _TELLING) or not is_value(slots[name]) or "@" in slots[name]
            if plainly and text.count("?") < 2 and not re.search(rf"\b(?:an?|your) {name.split()[0]}", part, re.I):
                return name
    return None


def spelt_out(text: str, slots: Slots) -> str:
    """The message with the value after a slot that it only refers to: "Where is my order 48213?"."""
    if values_in(text):
        return text
    for match in re.finditer(rf"\b(?:my|our|the|that|this)(?: same)? ({WORD})(?: (?:{GENERIC})\b)?", text, re.I):
        for name in (each for each in reversed(slots) if key(each) == key(match[1])):
            return f"{text[: match.end()]} {slots[name]}{text[match.end() :]}"
    return text
