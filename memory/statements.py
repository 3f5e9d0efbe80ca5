"""Reading what users say about themselves, in English and with no model."""

import re
from collections.abc import Iterator

from honed.memory.filling import stated
from honed.memory.slots import key, values_in
from honed.retrieval.sentences import sentences
from honed.signatures.conversing import FactKind, Statement

LONGEST_VALUE = 200

_REST = r"(?P<value>[^,;:!?]+?)"
_END = r"(?= (?:and|but|because|so|since|now|these days|any ?more|instead|from now on|over|rather)\b|[,;:!]|\.?$)"
_NOW = r"(?:(?:now|still|also|really|actually|currently|mostly|usually|just|recently) )?"
_NOT = r"(?P<ended>no longer |(?:do not|don't) )?"
_I = rf"\bI {_NOW}{_NOT}{_NOW}"
_SUBJECTS: list[tuple[FactKind, str, str]] = [
    ("profile", "home", rf"(?:{_I}live in|\bI(?:'ve| have)? {_NOW}moved to|\bI(?:'m| am) {_NOW}based in)"),
    ("profile", "workplace", rf"{_I}work (?:at|in|for|from)"),
    ("profile", "job", rf"{_I}work as(?: an?)?"),
    ("profile", "language", rf"{_I}speak"),
    ("profile", "allergy", rf"\bI(?:'m| am) {_NOW}(?P<ended>no longer |not )?allergic to"),
    ("preference", "uses", rf"(?:{_I}use|\bI(?:'ve| have)? {_NOW}switched to)(?: an?)?"),
    ("preference", "prefers", rf"{_I}prefer"),
    ("preference", "likes", rf"\bI {_NOW}(?:like|love|enjoy)"),
    ("preference", "dislikes", rf"\bI {_NOW}(?:(?:do not|don't|no longer) (?:like|love|enjoy)|dislike|hate)"),
]
_PATTERNS = [(kind, name, re.compile(rf"{cue} {_REST}{_END}", re.IGNORECASE)) for kind, name, cue in _SUBJECTS]
_LASTING = r"name|language|department|team|office|city|town|country|timezone|time zone|manager|role|job|title|pronouns"
_OWN = re.compile(
    rf"\bmy (?:new )?(?P<name>(?:favou?rite|preferred) \w+(?: \w+)??|{_LASTING}|birthday|plan) (?:is|are) "
    rf"{_NOW}{_REST}{_END}",
    re.IGNORECASE,
)
_NOTE = re.compile(r"^(?:please )?(?:remember|keep in mind)(?: that|:|,) (?P<value>.+?)[.!]?$", re.IGNORECASE)
FORGET = re.compile(r"(?:please )?forget\b", re.IGNORECASE)
_UNSURE = re.compile(r"\b(if|when|whenever|unless|suppose|imagine|maybe|said|says|used to|wish)\b|\?$|[\"“]", re.I)
_VAGUE = re.compile(r"(it|that|this|them|you|your|not|to|how|what|the way)\b", re.IGNORECASE)
_PASSING = frozenset(map(key, ("order", "ticket", "error", "case", "invoice", "booking", "tracking", "request")))
"""Slots that belong to one matter, and so to the conversation alone."""


def statements(text: str) -> Iterator[tuple[Statement, str, float]]:
    """Each with its sentence, and how sure the reading is."""
    text = text.replace("’", "'")
    for sentence in (" ".join(text[start:end].split()) for start, end in sentences(text)):
        if len(sentence) > 5 * LONGEST_VALUE:
            continue
        note = _NOTE.match(sentence)
        found = [] if _UNSURE.search(sentence) else list(_in_sentence(sentence))
        if note and not found:
            found = [Statement(kind="note", subject="note", value=note["value"])]
        found = [each.model_copy(update={"holds": False}) for each in found] if FORGET.match(sentence) else found
        sure = 1.0 if note else 0.8
        yield from ((each, sentence, sure) for each in found if len(each.value) <= LONGEST_VALUE)


def _in_sentence(sentence: str) -> Iterator[Statement]:
    found: dict[frozenset[str], Statement] = {}
    for name, value in stated(sentence).items():
        if key(name) not in _PASSING and (
            name == "name" or re.search(rf"\bmy (new )?{name.split()[0]}", sentence, re.I)
        ):
            found[key(name)] = Statement(kind="profile", subject=name, value=value)
    for match in _OWN.finditer(sentence):
        name = match["name"].lower().replace("favorite", "favourite")
        kind: FactKind = "preference" if name.startswith(("fav", "pref")) else "profile"
        # "My manager is away" names no manager.
        if (kind == "preference" or not match["value"].islower() or name in ("pronouns", "language")) and (
            not _VAGUE.match(match["value"])
        ):
            found.setdefault(key(name), Statement(kind=kind, subject=name, value=match["value"]))
    yield from found.values()
    for kind, subject, pattern in _PATTERNS:
        for match in pattern.finditer(sentence):
            manner = subject == "prefers" and match["value"].startswith("to be ")
            if (manner or not _VAGUE.match(match["value"])) and not values_in(match["value"]):
                ended = match.groupdict().get("ended")
                yield Statement(kind=kind, subject=subject, value=match["value"], holds=not ended)
