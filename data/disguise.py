"""One row's placeholders: putting them in the place of its details, and the details back for a tool."""

import copy
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count

from honed.data.details import Detail
from honed.data.known import Known, number_key
from honed.data.lexicon import plain
from honed.data.names import PARTICLES, Token, is_limit, tokens_of
from honed.data.personal import replaced
from honed.data.stand_ins import DIGITS, MARK, NUMBERS, digits_of, numbered, numbers_taken, shaped, with_digits

Identity = tuple[str, str]
"""A kind, and what stays of a value however it is written."""

_BETWEEN = re.compile(rf"(?i)[-._]|,? (?:(?:[a-z]\.?|{'|'.join(PARTICLES)}) ){{0,2}}")
_ASKS = re.compile(r"(?i) (?:i|you|we|it|they|he|she|the|my|this|that|there|be|as|\d)\b")


class Disguise:
    def __init__(self, known: Known, first: int = 1, *, by_word: bool = False, keep_forms: bool = False) -> None:
        """Numbers begin at `first`. With `by_word`, a given name and a family name each get their own placeholder."""
        self._known, self._first, self._by_word, self._keep_forms = known, first, by_word, keep_forms
        self._people: list[tuple[str, ...]] = []
        self._values: dict[str, Identity] = {}
        self._numbers: dict[Identity, int] = {}
        self._taken: set[str] = set()
        self._real: dict[str, str] = {}
        self._exact: set[str] = set()

    @property
    def counts(self) -> Counter[str]:
        return Counter(kind for kind, _ in self._numbers)

    def copy(self) -> "Disguise":
        return copy.deepcopy(self, {id(self._known): self._known})

    def learn(self, details: Iterable[Detail], texts: Iterable[str]) -> None:
        """The numbers of the placeholders that the texts already have are passed over."""
        self._taken.update(each for text in texts for each in numbers_taken(text))
        for detail in sorted(details, key=lambda each: -len(each.value)):
            if detail.kind != "name":
                self._values.setdefault(detail.value.lower(), identity(detail))
            elif not any(set(detail.value.split()) <= set(each) for each in self._people):
                self._people.append(tuple(detail.value.split()))

    def hide(self, text: str) -> str:
        found = list(self._found(text))
        return replaced(text, [(a, b, self._mark(each, text[a:b], b - a == len(text))) for a, b, each in found])

    def _found(self, text: str) -> Iterator[tuple[int, int, Identity]]:
        """Where the details stand, in order and with no overlap."""
        done, marks = 0, [(*each.span(), ("", "")) for each in re.finditer(MARK, text)]
        spans = [*marks, *self._literals(text), *self._layouts(text), *self._names(text)]
        for start, end, each in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= done:
                done = end
                if each[0]:
                    yield start, end, each

    def real(self, text: str) -> str:
        """The text with its details back. A model may have dropped brackets or capitals, or laid a number out anew."""
        values = {spelt.lower(): value for mark, value in self._real.items() for spelt in (mark, mark.strip("[]"))}
        numbers = {digits_of(mark)[-8:]: digits_of(value) for mark, value in values.items() if DIGITS.fullmatch(mark)}

        def original(found: re.Match[str]) -> str:
            if digits := None if found[0].lower() in values else numbers.get(digits_of(found[0])[-8:]):
                # A phone number's placeholder has its own country code.
                return with_digits(found[0], digits if len(digits) == len(digits_of(found[0])) else digits[-8:])
            return values.get(found[0].lower(), found[0])

        marks = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
        pattern = rf"(?i)(?:(?=\[)|(?<![^\W_]))(?:{marks})(?:(?<=\])|(?![^\W_]))|{DIGITS.pattern}"
        return re.sub(pattern, original, text) if values else text

    def _mark(self, each: Identity, spelt: str, whole: bool) -> str:
        kind = each[0]
        if each not in self._numbers:
            number = self._numbers[each] = next(n for n in count(self._first) if numbered(kind, n) not in self._taken)
            self._taken.add(numbered(kind, number))
        number = self._numbers[each]
        mark = shaped(kind, number, spelt) if self._keep_forms else numbered(kind, number)
        # A tool is given the spelling that a field of its own has, and failing that the fullest.
        if mark not in self._exact and (whole or len(spelt) > len(self._real.get(mark, ""))):
            self._real[mark] = spelt
            self._exact.update([mark] * whole)
        return mark

    def _literals(self, text: str) -> Iterator[tuple[int, int, Identity]]:
        # A few letters change their length with their case, which would move every offset.
        lowered = text.lower() if len(text.lower()) == len(text) else "".join(each.lower()[0] for each in text)
        for value, each in self._values.items():
            at = -1
            while (at := lowered.find(value, at + 1)) >= 0:
                end = at + len(value)
                if len(value) > 9 or not (text[at - 1 : at].isalnum() or text[end : end + 1].isalnum()):
                    yield at, end, self._card_ending(each)
        # Chinese and Japanese put no space around a name.
        for person in (each for each in self._people if each[0].upper() == each[0] and len("".join(each)) > 1):
            yield from ((*each.span(), ("name", " ".join(person))) for each in re.finditer(" ?".join(person), text))

    def _card_ending(self, each: Identity) -> Identity:
        """ "Ending in 4242" is part of the card that the row gives in full."""
        whole = (other for other in self._values.values() if other[0] == "card" and other[1].endswith(each[1]))
        return next(whole, each) if each[0] == "card" else each

    def _layouts(self, text: str) -> Iterator[tuple[int, int, Identity]]:
        numbers = [each for each in self._values.values() if each[0] in NUMBERS and len(each[1]) > 6]
        for run in DIGITS.finditer(text) if numbers else ():
            for group in re.finditer(r"\d+", run[0]):
                digits = digits_of(run[0][: group.end()])
                for each in numbers:
                    short = each[0] == "phone" and len(digits) >= 7 and each[1].endswith(digits)
                    if short or (digits.endswith(each[1]) and len(digits) <= len(each[1]) + 6 * (each[0] == "phone")):
                        yield run.start(), run.start() + group.end(), each

    def _names(self, text: str) -> Iterator[tuple[int, int, Identity]]:
        parts: dict[str, list[tuple[str, ...]]] = {}
        for person in self._people:
            for part in (*person, "".join(person)):
                parts.setdefault(part, []).append(person)
        tokens, at = tokens_of(text) if parts else [], 0
        while at < len(tokens):
            runs = [(_run(text, tokens, at, person), person) for person in parts.get(tokens[at].plain, ())]
            run, person = max(runs, key=lambda each: len(each[0]), default=([], ()))
            if run and (len(run) > 1 or self._means_them(text, tokens, at)):
                if self._by_word:
                    yield from ((each.start, each.end, ("name", each.plain)) for each in run)
                else:
                    yield run[0].start, run[-1].end, ("name", " ".join(person))
            at += max(len(run), 1)

    def _means_them(self, text: str, tokens: Sequence[Token], at: int) -> bool:
        """Whether one word of a name is that name here, and not "will" or the Jane of the corpus's Jane Austen."""
        token = tokens[at]
        if is_limit(text, token.start):
            return False
        for pair in (tokens[max(at - 1, 0) : at + 1], tokens[at : at + 2]) if token.capital else ():
            if len(pair) == 2 and all(each.capital and not each.word.everyday for each in pair):
                adjacent = text[pair[0].end : pair[1].start] == " "
                if adjacent and self._known.has("name", f"{pair[0].plain} {pair[1].plain}"):
                    return False
        if not token.word.ordinary or token.end - token.start == len(text):
            return True
        greeted = at > 0 and tokens[at - 1].plain in ("hi", "hello", "hey", "dear", "thanks", "mr", "mrs", "ms")
        # A signature may be the shop's, and "Fern Shoes" does not make a name of "Shoes".
        named = greeted or (token.capital and token.word.listed)
        return named and not (token.word.everyday and _ASKS.match(text, token.end))


def identity(detail: Detail) -> Identity:
    kind, value = detail
    if kind == "birth_date":
        from dateutil.parser import parse

        with suppress(ValueError, OverflowError):
            day = parse(value)
            return kind, str([day.year, *sorted((day.month, day.day))])
    return kind, (number_key(kind, value) if kind in NUMBERS else "") or (value if kind == "secret" else plain(value))


def _run(text: str, tokens: Sequence[Token], at: int, person: tuple[str, ...]) -> list[Token]:
    """The words of one person's name that stand together from here, in any order, with initials between them."""
    run = [tokens[at]]
    for each in tokens[at + 1 : at + len(person) + 3]:
        if each.plain in person and each.plain not in (other.plain for other in run):
            if not _BETWEEN.fullmatch(text, run[-1].end, each.start):
                break
            run.append(each)
        elif len(each.plain) > 1 and each.plain not in PARTICLES:
            break
    return run
