"""The numbers, dates and names of a statement, which an entailment model reads too loosely."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from honed.programs.guards.base import About
from honed.programs.guards.unsupported import Unsupported
from honed.retrieval.terms import stems

NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
MINUTES = {"minute": 1, "hour": 60, "day": 1440, "week": 10_080, "fortnight": 20_160, "month": 43_800, "year": 525_600}

_CALENDAR = {
    "month": re.compile(
        r"\b(Jan|Feb|Mar|Apr|May(?! [a-zI])|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
        r"(?:r?uary|ch|il|e|y|ust|t|tember|ober|ember)?\b"
    ),
    "weekday": re.compile(r"\b(mon|tues|wednes|thurs|fri|satur|sun)days?\b", re.IGNORECASE),
}
_FEW = {"a": 1, "an": 1, "one": 1, "two": 2, "three": 3, "four": 4, "half a": 0.5, "half an": 0.5}
_SMALLER = {"fortnight": "day", "week": "day", "year": "month", "hour": "minute"}
# In "five days a week", the week is no length of time.
_DURATION = re.compile(
    rf"(?<![\w.,-])(\d{{1,3}}|one|two|three|four|half an?|(?:(?<=for )|(?<=in )|(?<=about )|(?<=after ))an?)"
    rf"[ -]({'|'.join(_SMALLER)})s?\b",
    re.IGNORECASE,
)
_SAME_ORDER = 0.85
_UNSUPPORTED = Unsupported()


def lacking(statement: str, source: str) -> set[str]:
    """The kinds of particular that the statement has and the source does not: "number", "name", "month" and so on."""
    found = _UNSUPPORTED.detect(_one_unit(statement), About(evidence=[source, _one_unit(source)]))
    kinds = {kind for kind, _, _ in found} - {"span", "negation"}
    return kinds | {kind for kind, form in _CALENDAR.items() if _named(form, statement) - _named(form, source)}


def clash(fact: str, said: str, asked: str) -> str | None:
    """The kind of particular that was replaced: each text has one that the other lacks, and the question too."""
    return min(lacking(fact, said) & lacking(said, f"{fact}\n\n{asked}"), default=None)


def swapped(fact: str, said: str) -> bool:
    """Whether much the same words come in the same order, and the same numbers in another."""
    ours, theirs = (NUMBER.findall(each) for each in (fact, said))
    if ours == theirs or sorted(ours) != sorted(theirs):
        return False
    return SequenceMatcher(None, stems(NUMBER.sub(" ", fact)), stems(NUMBER.sub(" ", said))).ratio() >= _SAME_ORDER


def traded(fact: str, sentence: str, facts: Sequence[str], said: Sequence[str]) -> bool:
    """Whether the sentence is the fact but for a word or two, which have changed places with another fact's."""
    ours, theirs = set(stems(fact)), set(stems(sentence))
    lost, gained = ours - theirs, theirs - ours
    if not (lost and gained) or len(lost | gained) > len(ours & theirs):
        return False
    others = [set(stems(each)) for each in facts if gained <= set(stems(each))]
    return any((each - gained) | lost == set(stems(other)) for each in others for other in said)


def _named(form: re.Pattern[str], text: str) -> set[str]:
    return {each.casefold() for each in form.findall(text)}


def _one_unit(text: str) -> str:
    """Two weeks are 14 days."""

    def smaller(found: re.Match[str]) -> str:
        unit = _SMALLER[found[2].lower()]
        size = MINUTES[found[2].lower()] // MINUTES[unit]
        return f"{size * (_FEW.get(found[1].lower()) or int(found[1])):g} {unit}s"

    return _DURATION.sub(smaller, text)
