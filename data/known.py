"""What stands in the corpus, and so is knowledge and nobody's personal data."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from honed.data.lexicon import plain
from honed.data.stand_ins import DIGITS, digits_of

_WORDS = re.compile(r"[^\W_]+")


def number_key(kind: str, value: str) -> str:
    """The digits that stay in any layout. A phone number may gain or lose its country code."""
    return digits_of(value)[-9 if kind == "phone" else 0 :]


class Known:
    """The texts are indexed when the first question is asked, which for most labelled files is never."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = [each for each in texts if each]
        self.has, self.has_name = (lru_cache(maxsize=100_000)(each) for each in (self._has, self._has_name))

    def _has(self, kind: str, value: str) -> bool:
        if kind in ("phone", "card", "bank_account"):
            return number_key(kind, value) in self._numbers
        words = _WORDS.findall(plain(value))
        if kind == "email":
            return self._search(words, rf"(?<![\w.+-]){re.escape(plain(value))}(?!\w)")
        return self._search(words, r"(?<![^\W_])" + r"[\W_]+".join(words) + r"(?![^\W_])")

    def _has_name(self, name: tuple[str, ...], announced: bool) -> bool:
        """A page on Jane Austen makes a bare "Jane" knowledge, but not the one in "Hi Jane"."""
        words = _WORDS.findall(" ".join(name))
        if len(name) > 1:
            # Pages give middle names that a question leaves out.
            gap = r"\W+(?:\w+\W+){0,1}?" if announced else r"\W+(?:\w+\W+){0,2}?"
            return self._search(words, rf"\b{gap.join(words)}\b")
        if not announced:
            return all(each in self._places for each in words)
        spelt = r"\W".join(words)
        alone = re.compile(rf"\b(?=[^a-z])(?i:{spelt})\b(?! [A-Z])")
        holders = [self._texts[at] for at in self._holders(words)]
        ordinary = re.compile(rf"(?<![\w@./]){spelt}(?![\w@]|\.\w)")
        return any(map(alone.search, holders)) and not any(map(ordinary.search, holders))

    def _search(self, words: Sequence[str], pattern: str) -> bool:
        return any(re.search(pattern, plain(self._texts[at])) for at in self._holders(words))

    def _holders(self, words: Sequence[str]) -> set[int]:
        lists = sorted((self._places.get(each, ()) for each in words), key=len)
        return set(lists[0]).intersection(*lists[1:]) if lists and lists[0] else set()

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, text in enumerate(self._texts):
            for each in {plain(each) for each in set(_WORDS.findall(text))}:
                places[each].append(at)
        return dict(places)

    @cached_property
    def _numbers(self) -> set[str]:
        """A number may run on into the next, so it is also known by each of its leading groups."""
        found = set()
        for run in (each for text in self._texts for each in DIGITS.findall(text)):
            for group in re.finditer(r"\d+", run):
                digits = digits_of(run[: group.end()])
                found |= {digits, digits[-9:], digits[-7:]} if len(digits) > 5 else set()
        return found
