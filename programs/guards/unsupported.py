"""Sentences of an answer whose particulars are not in its evidence."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache

from honed.data.rows import letters
from honed.programs.guards.base import About, Detector
from honed.programs.guards.disguises import plain
from honed.retrieval.sentences import sentences
from honed.retrieval.terms import stems

SAME_CLAIM = 0.75
"""The share of a clause's words that a clause of the evidence has to have, to be about the same thing."""

DENIAL = re.compile(
    r"\b(?:not|never|cannot|no(?![,.!])|none|nobody|nothing|without|neither|nor|unable)\b|n['’]t\b", re.I
)

_COUNTING = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty"
_TENS = "thirty forty fifty sixty seventy eighty ninety hundred"
_SPELLED = {
    word: str(n) for n, word in [*enumerate(_COUNTING.split()), *zip(range(30, 101, 10), _TENS.split(), strict=True)]
}
_UNITS = r"(?:second|minute|hour|day|week|month|year|[kmgt]b(?=\b))"
_QUANTITY = re.compile(
    rf"(?P<number>\d+(?:[.,]\d+)*|\b(?:{'|'.join(_SPELLED)})\b)(?:[ -]?(?:working |business |calendar )?(?P<unit>{_UNITS}))?"
)
_HOUR = re.compile(r"(?<![\d:])(\d\d?)(?::\d\d| ?[ap]\.?m\b)")
_TOKEN = re.compile(r"[^\s,;()\[\]<>\"'“”`*|]+")
_ADDRESS = re.compile(r"(?:https?://|www\.).|[\w-]{2,63}\.(?:com|org|net|io|gov|edu|example)\b")
_IDENTIFIER = re.compile(r"[a-z]{1,12}[-_#]?\d|0x|\d{1,12}[a-z]{1,12}\d")
_NAME = re.compile(r"(?<=[\w,] )[A-ZÀ-Þ][^\W\d_]{2,}")
# List numbers, citation marks and masks.
_NO_CLAIM = re.compile(
    r"^\W{0,4}(?:step )?\d\d?[.):](?!\d)|\[\d\d?(?:, ?\d\d?){0,9}\]|\[(?-i:[A-Z_]{2,20})[\w :]{0,20}\]", re.I
)
_CLAUSE_END = re.compile(r"[;:(),]|\b(?:but|although|though|however|whereas|while|unless|because|if|and|so)\b", re.I)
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
        "can cannot do does did don doesn didn isn aren wasn won t s you your we our may must never yes has have had were"
    )
)


class Unsupported(Detector):
    """It compares particulars and not meanings: a false sentence made of true words gets through."""

    name, places = "unsupported", ("outgoing",)

    def detect(self, text: str, about: About) -> Iterator[tuple[str, int, int]]:
        if about.evidence is None:
            return
        sources = _sources("\n\n".join(about.evidence), "\n".join([about.said, *about.prompts]))
        for start, end in sentences(text):
            if kind := sources.lacks(
                _NO_CLAIM.sub(" ", text[start:end]).strip(), alone=end - start == len(text.strip())
            ):
                yield kind, start, end


class _Sources:
    """What an answer may draw on. Each view of it is worked out when a sentence first needs it."""

    def __init__(self, evidence: str, given: str) -> None:
        self._evidence, self._text = evidence, plain(f"{evidence}\n{given}")

    def lacks(self, sentence: str, alone: bool) -> str | None:
        """The kind of particular that the sentence has and the sources do not."""
        rest = []
        for token in (each.rstrip(".:!?/") for each in _TOKEN.findall(plain(sentence))):
            if _ADDRESS.match(token):
                if re.sub(r"^(?:https?://)?(?:www\.)?", "", token) not in self._text:
                    return "address"
            elif _IDENTIFIER.match(token) and letters(token) not in self._letters:
                return "identifier"
            elif _IDENTIFIER.match(token):
                rest.append(token)
        claimed = plain(sentence)
        for token in rest:
            claimed = claimed.replace(token, " ", 1)
        if not all(map(self._has_quantity, _QUANTITY.finditer(claimed))):
            return "number"
        # German gives every noun a capital.
        names = [] if _GERMAN.search(sentence) else _NAME.findall(sentence)
        names += [sentence] * (alone and sentence.isalpha() and sentence.istitle())
        if any(plain(name) not in self._text and not set(stems(plain(name))) <= self._stems for name in names):
            return "name"
        return (
            "negation"
            if not _ABOUT_ITSELF.search(sentence) and any(map(self._contradicts, _clauses(sentence)))
            else None
        )

    def _has_quantity(self, found: re.Match[str]) -> bool:
        # "There are two ways" counts what follows, and "two weeks" is a claim.
        if found["number"] in _SPELLED and not found["unit"]:
            return True
        units = self._quantities.get(_value(found["number"]), set())
        return bool(units) and (not found["unit"] or not units.isdisjoint((found["unit"], None)))

    def _contradicts(self, clause: tuple[frozenset[str], bool]) -> bool:
        words, denies = clause
        if len(words) < 3:
            return False
        shared = [(len(words & theirs), denied) for theirs, denied in self._clauses]
        best = max((count for count, _ in shared), default=0)
        return best >= SAME_CLAIM * len(words) and (best, denies) not in shared

    @cached_property
    def _letters(self) -> str:
        return letters(self._text)

    @cached_property
    def _stems(self) -> frozenset[str]:
        return _COMMON.union(stems(self._text))

    @cached_property
    def _clauses(self) -> list[tuple[frozenset[str], bool]]:
        return [each for a, b in sentences(self._evidence) for each in _clauses(self._evidence[a:b])]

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


def _clauses(sentence: str) -> Iterator[tuple[frozenset[str], bool]]:
    for clause in _CLAUSE_END.split(sentence):
        yield frozenset(stems(clause)) - _AUXILIARY, bool(DENIAL.search(clause))
