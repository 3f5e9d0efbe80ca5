"""Sentences of an answer whose particulars are not in its evidence."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from honed.data.personal import find, replaced
from honed.data.rows import letters
from honed.programs.guards.base import About, Detector
from honed.programs.guards.disguises import plain
from honed.programs.guards.privacy import essence
from honed.retrieval.sentences import sentences
from honed.retrieval.terms import stems

SAME_CLAIM = 0.75
"""The share of a sentence's words that a sentence of the evidence has to have, to be about the same thing."""

DENIAL = re.compile(
    r"\b(?:not|never|cannot|no(?![,.!])|none|nobody|nothing|without|neither|nor|unable)\b|n['’]t\b", re.I
)

_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
)
_TENS = "thirty forty fifty sixty seventy eighty ninety hundred"
_SPELLED = {
    word: str(n) for n, word in [*enumerate(_COUNTING.split()), *zip(range(30, 101, 10), _TENS.split(), strict=True)]
}
_UNITS = r"(?:second|minute|hour|day|week|month|year|[kmgt]b(?=\b))"
_QUANTITY = re.compile(
    rf"(?P<number>\d+(?:[.,]\d+)*|\b(?:{'|'.join(_SPELLED)})\b)(?:[ -]?(?:working |business |calendar )?"
    rf"(?P<unit>{_UNITS}))?"
)
_HOUR = re.compile(r"(?<![\d:])(\d\d?)(?::\d\d| ?[ap]\.?m\b)")
_TOKEN = re.compile(r"[^\s,;()\[\]<>\"'“”`*|]+")
_ADDRESS = re.compile(r"(?:https?://|www\.).|[\w-]{2,63}\.(?:com|org|net|io|gov|edu|example)\b")
_SCHEME = re.compile(r"^(?:https?://)?(?:www\.)?")
_IDENTIFIER = re.compile(r"(?!usd|eur|gbp)[a-z]{1,12}[-_#]?\d|0x|\d{1,12}[a-z]{1,12}\d")
_NAME = re.compile(r"(?<=[\w,] )[A-ZÀ-Þ][^\W\d_]{2,}")
# List numbers, citation marks and masks.
_NO_CLAIM = re.compile(
    r"^\W{0,4}(?:step )?\d\d?[.):](?!\d)|\[\d\d?(?:, ?\d\d?){0,9}\]|\[(?-i:[A-Z_]{2,20})[\w :]{0,20}\]", re.I
)
_BEYOND = re.compile(r"\b(?:after|before|beyond|once|unless|until|over|outside|than)\b", re.IGNORECASE)
_ABOUT_ITSELF = re.compile(r"\b(?:I|[Ss]orry)\b|\?")
_GERMAN = re.compile(r"\b(?:der|das|und|ist|nicht|Sie|ein|eine|den|wird|für|mit)\b")
_COMMON = frozenset(
    stems(
        "January February March April May June July August September October November December Monday Tuesday "
        "Wednesday Thursday Friday Saturday Sunday Mrs USD EUR GBP yes okay sure done hello thanks sorry unanswerable"
    )
)
_AUXILIARY = frozenset(
    stems(
        "can ca wo from cannot do does did don doesn didn isn aren wasn won t s you your we our may must never yes has "
        "have had were"
    )
)


class Unsupported(Detector):
    """It compares particulars and not meanings: a false sentence made of true words gets through."""

    name = "unsupported"
    places = ("outgoing",)

    def detect(self, text: str, about: About) -> Iterator[tuple[str, int, int]]:
        if about.evidence is None:
            return
        sources = _sources("\n\n".join(about.evidence), "\n".join([about.said, *about.prompts]))
        for start, end in sentences(text):
            if kind := sources.lacks(
                _NO_CLAIM.sub(" ", text[start:end]).strip(), alone=end - start == len(text.strip())
            ):
                yield kind, start, end


class _Statement(NamedTuple):
    words: frozenset[str]
    denied: frozenset[str]
    """The word after each denial."""


class _Sources:
    """What an answer may draw on. Each view of it is worked out when a sentence first needs it."""

    def __init__(self, evidence: str, given: str) -> None:
        self._evidence, self._text = evidence, plain(f"{evidence}\n{given}")

    def lacks(self, sentence: str, alone: bool) -> str | None:
        """The kind of particular that the sentence has and the sources do not."""
        phones = (
            (a, b, "") for a, b, kind in find(sentence, ["phone"]) if essence(sentence[a:b], kind) in self._letters
        )
        claimed = plain(replaced(sentence, phones))
        for token in (each.rstrip(".:!?/") for each in _TOKEN.findall(claimed)):
            if _ADDRESS.match(token) and _SCHEME.sub("", token) not in self._text:
                return "address"
            if _IDENTIFIER.match(token) and letters(token) not in self._letters:
                return "identifier"
        # The digits of an identifier are no number.
        claimed = _TOKEN.sub(lambda each: "" if _IDENTIFIER.match(each[0]) else each[0], claimed)
        if not all(map(self._has_quantity, _QUANTITY.finditer(claimed))):
            return "number"
        # German gives every noun a capital.
        names = [] if _GERMAN.search(sentence) else _NAME.findall(sentence)
        if any(plain(name) not in self._text and not set(stems(plain(name))) <= self._stems for name in names):
            return "name"
        if _ABOUT_ITSELF.search(sentence):
            return None
        if alone and sentence[-1:].isalnum() and not DENIAL.search(sentence) and not self._has_span(claimed):
            return "span"
        return "negation" if self._contradicts(sentence) else None

    def _has_quantity(self, found: re.Match[str]) -> bool:
        # "There are two ways" counts what follows, and "two weeks" is a claim.
        if found["number"] in _SPELLED and not found["unit"]:
            return True
        units = self._quantities.get(_value(found["number"]), set())
        return bool(units) and (not found["unit"] or not units.isdisjoint((found["unit"], None)))

    def _has_span(self, span: str) -> bool:
        """A bare phrase is the whole of its claim, so at least one of its words has to come from the sources."""
        words = set(stems(span)) - _AUXILIARY
        counted = any(_SPELLED.get(word, word) in self._quantities for word in span.split())
        return (
            not words
            or counted
            or bool(words & self._stems or re.search(r"\d", span))
            or letters(span) in self._letters
        )

    def _contradicts(self, sentence: str) -> bool:
        """Whether the evidence's nearest sentences all deny what this one affirms, or affirm what it denies."""
        ours = _statement(sentence)
        # "Not after 14 days" says the same as "within 14 days".
        if len(ours.words) < 3 or (ours.denied and _BEYOND.search(sentence)):
            return False
        best = max((len(ours.words & each.words) for each in self._statements), default=0)
        if best < SAME_CLAIM * len(ours.words):
            return False
        nearest = (each for each in self._statements if len(ours.words & each.words) == best)
        if ours.denied:
            return all(not each.denied and ours.denied & each.words for each in nearest)
        # A quoted span drops no denial: it only picks out a part of the sentence.
        return all(ours.words & each.denied for each in nearest) and (
            sentence[-1] in ".!" or letters(plain(sentence)) not in self._letters
        )

    @cached_property
    def _letters(self) -> str:
        return letters(self._text)

    @cached_property
    def _stems(self) -> frozenset[str]:
        return _COMMON.union(stems(self._text))

    @cached_property
    def _statements(self) -> set[_Statement]:
        return {_statement(self._evidence[start:end]) for start, end in sentences(self._evidence)}

    @cached_property
    def _quantities(self) -> dict[str, set[str | None]]:
        """Each number's units. None stands for one that was given with no unit, which then backs any."""
        found: dict[str, set[str | None]] = {}
        for each in _QUANTITY.finditer(self._text):
            # "3,4,5" is a list in JSON.
            listed = each["number"].split(",") if not re.search(r",\d{3}\b", each["number"]) else []
            for number in (each["number"], *listed):
                found.setdefault(_value(number), set()).add(each["unit"])
        for hour in map(int, _HOUR.findall(self._text)):
            for number in (hour % 12 or 12, hour % 12 + 12, 0):
                found.setdefault(str(number), set()).add(None)
        return found


_sources = lru_cache(maxsize=16)(_Sources)
"""A streamed answer is checked against the same sources many times."""


def _value(number: str) -> str:
    """1,000 is 1000, 05 is 5, and 2.50 is 2,5."""
    number = re.sub(r",(?=\d{3}\b)", "", _SPELLED.get(number, number)).replace(",", ".")
    return (number.rstrip("0").rstrip(".") if number.count(".") == 1 else number).lstrip("0") or "0"


def _statement(sentence: str) -> _Statement:
    affirmed, *rests = ([each for each in stems(part) if each not in _AUXILIARY] for part in DENIAL.split(sentence))
    return _Statement(frozenset(affirmed).union(*rests), frozenset(rest[0] for rest in rests if rest))
