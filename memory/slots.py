"""The values that a conversation has named, such as an order number."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from honed.memory.words import content
from honed.retrieval.terms import stems

MOST_SLOTS = 20

Slots = dict[str, str]
"""Each value under its name, the latest last."""

_GENERIC = r"number|num|nr|no|id|code|ref|reference|address"
_EMPTY = frozenset(stems("number num nr no id code ref reference address new current correct right actual real own"))
_IDENTIFIER = r"(?=[\w./-]*\d)[^\W_](?:[\w./-]{1,38})[^\W_]|[\w.+-]{1,64}@[\w-]{1,64}(?:\.[\w-]{1,64})+"
_VALUE = rf"(?P<value>\+?\d[\d ()-]{{6,22}}\d|{_IDENTIFIER})(?![\w@])"
_WORD = r"[^\W\d_]{2,30}"
_STATED = re.compile(
    rf"\b(?:my|our|the|its)\s(?P<name>(?:{_WORD}\s){{0,2}}?{_WORD})(?:'s|\sis|\swas|\sshould be|\s?:)\s?"
    rf"(?:(?:now|actually|really)\s)?#?{_VALUE}",
    re.IGNORECASE,
)
_NAMED = re.compile(
    rf"\b(?P<name>{_WORD}(?:\s(?:{_GENERIC}))?)\.?(?:\s(?:is|ist|lautet|es|est|è|é)\s|\s?[:#]\s?#?|\s){_VALUE}",
    re.IGNORECASE,
)
_CALLED = re.compile(
    r"\b(?i:my name is|my name's|call me|i am called|i'm called)\s(?P<value>[A-Z][\w'-]+(?: [A-Z][\w'-]+)?)"
)
_ASKED = re.compile(rf"\b(?:your|the|which)\s(?P<name>{_WORD}(?:\s(?:{_GENERIC}))?)\b[^.?!]*\?", re.IGNORECASE)
_CORRECTED = re.compile(r"^(?:new|current|correct|right|actual|real) ")
_ALONE = re.compile(rf"(?<![\w@])#?{_VALUE}")
_QUANTITY = re.compile(r"\d{1,3}([.,]\d+)?[a-z]{0,3}|(19|20)\d\d|\d{1,4}([./-])\d\d?\3\d{1,4}", re.IGNORECASE)
_NO_NAME = frozenset(
    stems("around called cost mean meant near only paid said since until used within actually sorry close cancel")
    + stems("check open track see find withdraw reopen")
)
_RECALLING = frozenset(
    stems(
        "what what's whats which was were is my our the i we me you your do did does can could would please again "
        "remind remember recall tell told give gave given say said mention mentioned earlier before back repeat "
        "provided know have had got still use using that just sorry forgot read ask talk about discuss are am"
    )
)


def key(name: str) -> frozenset[str]:
    """What two names for the same slot share: "order", "order number" and "order_id" are one."""
    found = frozenset(stems(name.replace("_", " ")))
    return found - _EMPTY or found


def stated(text: str, question: str = "") -> Slots:
    """The slots that a message fills. `question` is what the assistant had just asked."""
    text, found = " ".join(text.replace("’", "'").split()), dict[str, tuple[int, str]]()
    for match in _STATED.finditer(text):
        if len(match["value"]) > 3 or not match["value"].isdigit() or key(match["name"]) != set(stems(match["name"])):
            found.setdefault(match["value"], (match.start(), match["name"]))
    for match in _NAMED.finditer(text):
        name = match["name"].lower()
        plainly = " " in name or "#" in match[0] or not _QUANTITY.fullmatch(match["value"])
        if plainly and set(content(name.split()[0])) - _NO_NAME:
            found.setdefault(match["value"], (match.start(), name))
    for match in _CALLED.finditer(text):
        found.setdefault(match["value"], (match.start(), "name"))
    asked = _ASKED.search(question[-300:])
    for match in _ALONE.finditer(text):
        if "@" in match["value"]:
            found.setdefault(match["value"], (match.start(), "email address"))
        elif asked and not found:
            found[match["value"]] = match.start(), asked["name"]
    return merged(
        {},
        *(
            {_CORRECTED.sub("", name.lower()): value}
            for value, (_, name) in sorted(found.items(), key=lambda each: each[1])
        ),
    )


def has_value(text: str) -> bool:
    return any(not _QUANTITY.fullmatch(each["value"]) for each in _ALONE.finditer(text))


def is_value(text: str) -> bool:
    return bool(_ALONE.fullmatch(text)) and has_value(text)


def in_arguments(arguments: Mapping[str, Any]) -> Slots:
    """The identifiers that a tool was called with."""
    given = ((name.replace("_", " "), str(value)) for name, value in arguments.items())
    return {name: value for name, value in given if is_value(value)}


def merged(slots: Slots, *newer: Slots, most: int | None = MOST_SLOTS) -> Slots:
    """A newer value takes the place of one for the same thing, and keeps the fuller of the two names."""
    kept = dict(slots)
    for name, value in (pair for each in newer for pair in each.items()):
        same = [each for each in kept if key(each) == key(name)]
        kept = {each: old for each, old in kept.items() if each not in same} | {max([*same, name], key=len): value}
    return dict(list(kept.items())[-(most or len(kept)) :])


def asked_for(text: str, slots: Slots) -> Iterator[str]:
    """The slots that the message only asks to be told again, as in "What was my order number?"."""
    text = re.split(r"[.!] +", text.strip())[-1] if text.count("?") == 1 and text.rstrip().endswith("?") else text
    wanted = frozenset(stems(text)) - _RECALLING
    asks = re.search(r"\b(what|which|remind|remember|recall|repeat|tell me|forgot)\b", text, re.IGNORECASE)
    if asks and re.search(r"\b(my|our|i|me|we|again)\b", text, re.IGNORECASE) and not has_value(text):
        yield from (name for name in reversed(slots) if wanted and key(name) <= wanted <= key(name) | _EMPTY)


def spelt_out(text: str, slots: Slots) -> str:
    """The message with the value after a slot that it only refers to: "Where is my order 48213?"."""
    if has_value(text):
        return text
    for match in re.finditer(rf"\b(?:my|our|the|that|this)(?: same)? ({_WORD})(?: (?:{_GENERIC})\b)?", text, re.I):
        for name in (each for each in reversed(slots) if key(each) == key(match[1])):
            return f"{text[: match.end()]} {slots[name]}{text[match.end() :]}"
    return text
