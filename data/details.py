"""Finding the personal details in the texts of a labelled row."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from honed.data.known import Known, number_key
from honed.data.lexicon import plain, word
from honed.data.names import WORD, is_name, names_in, words_of
from honed.data.personal import find_in_field, kind_of_field, replaced
from honed.data.personal_forms import FORMS, LIKELY_FORMS
from honed.data.stand_ins import DIGITS, NUMBERS, is_stand_in

_FORMS = (*FORMS, *LIKELY_FORMS)
_WORDY_FORMS = tuple(each for each in _FORMS if each.kind in ("name", "secret", "email"))
_PEOPLE = re.compile(
    r"(?:\w*_)?(?:customer|client|user|sender|requester|recipient|contact|person|patient|employee|passenger|guest|"
    r"member|agent|author|owner|assignee|caller)(?:_?name)?s?"
)
_PERHAPS_PEOPLE = re.compile(r"(?:\w*_)?(?:name|from|to|by)")
_CONTACTS = re.compile(r"mail|phone|mobile|tel\b|card|iban")
_NUMBER_FIELD = re.compile(r"(?:\w*_)?(?:(?P<phone>(?:tele)?phone|mobile|tel)|card)(?:_?(?:number|num|no))?")


class Detail(NamedTuple):
    kind: str
    value: str
    """For a name, its plain words."""


@lru_cache(maxsize=1024)
def is_about_people(heading: str) -> bool:
    named = _PEOPLE.fullmatch(heading) or _PERHAPS_PEOPLE.fullmatch(heading)
    return bool(named or kind_of_field(heading) or _CONTACTS.search(heading))


class Details:
    """Finds what is of the wanted kinds and not in the corpus, and what other rows have given away."""

    def __init__(self, known: Iterable[str], kinds: Collection[str]) -> None:
        self.known, self.kinds = Known(known), frozenset(kinds)
        self._people: dict[str, set[str]] = {}
        self._numbers: dict[str, str] = {}

    def of(self, text: str, key: str = "") -> list[Detail]:
        """The details in a text, which is the value of the field `key`."""
        key = re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key).lower()
        found, names = [], []
        spans = find_in_field(text, key, forms=_FORMS if re.search(r"\d", text) else _WORDY_FORMS)
        for start, end, kind in spans:
            if is_stand_in(value := text[start:end]):
                continue
            if kind == "name":
                # "Mr Darcy" and "thanks, Everyone" look alike to the forms, so the lists have a say.
                words, whole = words_of(value), len(value) == len(text)
                if words and (whole or value[0].isupper() or not word(words[0]).ordinary or word(words[0]).given):
                    names.append((words, not re.search(r"\bM(?:rs?|s|x)\.? \Z", text[max(start - 5, 0) : start])))
            elif not self.known.has(kind, value):
                found.append(Detail(kind, value))
                names += [(words, True) for words in _owner(value)] if kind == "email" else []
        if (field := _NUMBER_FIELD.fullmatch(key)) and not spans and DIGITS.fullmatch(text) and not is_stand_in(text):
            kind = "phone" if field["phone"] else "card"
            found += [Detail(kind, text)] * (not self.known.has(kind, text))
        if "name" in self.kinds:
            rest = replaced(text, ((start, end, "#") for start, end, kind in spans if kind != "name"))
            names += (each for each in names_in(rest) if each.announced or not self._garbled(each.words))
            if is_about_people(key) and is_name(text, expected=bool(_PEOPLE.fullmatch(key))):
                names.append((words_of(text), True))
            found += [Detail("name", " ".join(each[0])) for each in names if not self.known.has_name(*each)]
        return [each for each in found if each.kind in self.kinds]

    def _garbled(self, words: tuple[str, ...]) -> bool:
        """Whether it is a name of the corpus with a slip, or with a word beside it that only looks like a name."""
        if word(words[0]).given and word(words[0]).name:
            return False
        return any(not word(each).ordinary and self.known.has("name", each) for each in words)

    def anywhere(self, text: str, key: str = "") -> list[Detail]:
        return [*self.of(text, key), *self.remembered(text)]

    def remember(self, details: Iterable[Detail]) -> None:
        """Full names and long numbers are then found wherever they stand, with no cue."""
        for kind, value in details:
            if kind == "name" and len(words := value.split()) > 1:
                for first, second in ((words[0], words[1]), (words[0], words[-1])):
                    self._people.setdefault(first, set()).add(second)
            elif kind in ("phone", "card", "bank_account") and len(digits := number_key(kind, value)) > 6:
                self._numbers[digits] = kind

    def remembered(self, text: str) -> Iterator[Detail]:
        if self._people:
            words = WORD.findall(plain(text))
            for first, second in pairwise(words):
                met = second in self._people.get(first, ()) and _could_be_meant(text, first, second)
                if met and not self.known.has("name", f"{first} {second}"):
                    yield Detail("name", f"{first} {second}")
        for run in DIGITS.findall(text) if self._numbers else ():
            kinds = (kind for kind in NUMBERS if self._numbers.get(number_key(kind, run)) == kind)
            yield from (Detail(kind, run) for kind in kinds)


def _could_be_meant(text: str, first: str, second: str) -> bool:
    """A customer called Will Call does not make "I will call" a name."""
    return not (word(first).ordinary and word(second).ordinary) or f"{first} {second}".title() in text


def _owner(email: str) -> Iterator[tuple[str, ...]]:
    """The name that an address spells, as in jane.doe@, janedoe@ or jdoe@."""
    pieces = [each for each in re.findall(r"[^\W\d_]+", plain(re.split(r"[@+]", email)[0])) if len(each) > 1]
    if "@" not in email or not pieces:
        return
    if len(pieces) == 1 and word(whole := pieces[0]).strange:
        cuts = ((whole[:at], whole[at:]) for at in range(len(whole) - 2, 2, -1))
        pieces = next(([a, b] for a, b in cuts if word(a).given and not word(b).strange), pieces)
        pieces = [whole[1:]] if len(pieces) == 1 and word(whole[1:]).name else pieces
    kept = tuple(each for each in pieces if not word(each).ordinary or word(each).listed)
    if any(word(each).given or word(each).name or word(each).strange for each in kept):
        yield kept
