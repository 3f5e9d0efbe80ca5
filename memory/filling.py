"""Finding the slots that a message fills. A value that is in doubt fills none."""

import re
from collections.abc import Iterator

from honed.memory.slots import ALONE, GENERIC, NO_IDENTIFIER, VALUE, WORD, Slots, key, looks_like_one, merged
from honed.memory.words import content
from honed.retrieval.terms import stems

_NAME = rf"(?:(?:new|current|correct|right|actual|real) )?(?P<name>(?:{WORD} ){{0,2}}?{WORD})"
_IS = r"(?:'s| (?:is|was|should be|ist|lautet|es|est|è|é)| ?[:=-]| ?\()"
_OUTRIGHT = [
    re.compile(each, re.IGNORECASE)
    for each in (
        rf"\b(?P<name>{WORD} (?:{GENERIC}))\.?(?: (?:for|of|on) (?:{WORD} ){{0,2}}?{WORD})?{_IS}? ?{VALUE}",
        rf"\b(?:my|our|the|its|meine?|mi|mon|ma) {_NAME}{_IS} ?(?:(?:now|actually|really) )?{VALUE}",
        rf"{VALUE} (?:is|was) (?:my|our|the) (?P<name>{WORD}(?: (?:{GENERIC}))?)\b",
        rf"\b(?P<name>{WORD}) ?(?=#){VALUE}",
    )
]
_BESIDE = re.compile(rf"\b(?P<name>{WORD}):? {VALUE}", re.IGNORECASE)
_CALLED = re.compile(
    r"\b(?i:my name is|my name's|you can call me|i am called|i'm called) (?P<value>[A-Z][\w'-]+(?: [A-Z][\w'-]+)?)"
)
_ASKING = re.compile(rf"\b(?:your|the|which) (?P<name>(?:{WORD} ){{1,2}}?(?:{GENERIC})\b|{WORD})", re.IGNORECASE)
_CORRECTING = re.compile(r"\b(?:meant?|typo|sorry|oops|actually|correction|wrong|no|not|make that)\b", re.IGNORECASE)
_DISOWNED = re.compile(r"(?:\b(?:not|never|except|his|her|their)|n't|\w's(?<!it's)(?<!that's)) (?:\w+ ){0,2}$", re.I)
_AS_A_VERB = re.compile(r"\b(?:I|we|to|you|please) $", re.IGNORECASE)
_NO_NAME = frozenset(
    stems("around called cost mean meant near only paid pay said since until used within actually sorry close cancel")
    + stems("check open track see find withdraw reopen refund return transfer send resend freeze status typo")
)


def stated(text: str, question: str = "", known: Slots | None = None) -> Slots:
    """`question` is what the assistant had just asked, and `known` are the slots that the message may correct."""
    text, known = " ".join(text.replace("’", "'").split()), known or {}
    found: dict[str, tuple[int, str]] = {}
    for match in outright(text):
        found.setdefault(match["value"], (match.start(), match["name"].lower()))
    for match in _CALLED.finditer(text):
        found.setdefault(match["value"], (match.start(), "name"))
    shapes = {key(name): _shape(value) for name, value in known.items()}
    for match in _BESIDE.finditer(text):
        name, value = match["name"].lower(), match["value"]
        fits = looks_like_one(value) and shapes.get(key(name), _shape(value)) == _shape(value)
        if fits and _is_name(name) and not (_before(_DISOWNED, match) or _before(_AS_A_VERB, match)):
            found.setdefault(value, (match.start(), name))
    bare = [each for each in ALONE.finditer(text) if not _before(_DISOWNED, each)]
    for match in (each for each in bare if "@" in each["value"]):
        found.setdefault(match["value"], (match.start(), "email address"))
    if not found and len(bare) == 1 and (name := asked_about(question) or _corrected(text, bare[0]["value"], known)):
        found[bare[0]["value"]] = 0, name
    return merged(*({name: value} for value, (_, name) in sorted(found.items(), key=lambda each: each[1])))


def outright(text: str) -> Iterator[re.Match[str]]:
    """Where the message says in so many words that something has a value."""
    for match in (each for pattern in _OUTRIGHT for each in pattern.finditer(text)):
        name, value = match["name"].lower(), match["value"]
        numbered = key(name) != frozenset(stems(name)) or "#" in match[0]
        plausible = not NO_IDENTIFIER.fullmatch(value) and (numbered or looks_like_one(value))
        if plausible and _is_name(name) and not _before(_DISOWNED, match):
            yield match


def asked_about(question: str) -> str:
    """What the assistant's last sentence wants to be given."""
    last = re.split(r"[.!] +", re.sub(r"\([^()]*\)", "", question[-400:]).strip())[-1]
    found = list(_ASKING.finditer(last))
    own = [each for each in found if each[0].lower().startswith("your")]
    return (own or found)[-1 if own else 0]["name"].lower() if found else ""


def _corrected(text: str, value: str, known: Slots) -> str:
    """The latest slot of the same shape, if the message says that it was wrong."""
    if len(text) > 80 or not _CORRECTING.search(text):
        return ""
    return next((name for name in reversed(known) if _shape(known[name]) == _shape(value)), "")


def _is_name(name: str) -> bool:
    """A verb is no name, though "tracking number" is."""
    first = set(content(name.split()[0]))
    return bool(first if " " in name else first - _NO_NAME)


def _before(pattern: re.Pattern[str], match: re.Match[str]) -> bool:
    return bool(pattern.search(match.string[max(match.start() - 40, 0) : match.start()]))


def _shape(value: str) -> tuple[str, bool]:
    return re.sub(r"[^\W\d_]+", "a", re.sub(r"\d+", "0", value)), len(value) > 4
