"""Finding names in a text with no model, and the number that stands for a name however it is spelled."""

import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from hashlib import blake2b

import numpy as np
import regex

from honed.data.documents import Document
from honed.retrieval.chunking import section_at
from honed.retrieval.languages import UNSPACED, common_words
from honed.retrieval.sentences import Span

LONGEST = 12
"""The most words in a name. In an unspaced script each character is one."""

_FACTOR, _MASK = 0x9E3779B97F4A7C15, 2**64 - 1
_WORD = regex.compile(rf"[{UNSPACED}]|\d+|(?:(?![{UNSPACED}])[\p{{L}}\p{{M}}])+[+#]{{0,2}}")
_CAPITALISED = r"\p{Lu}[\p{L}\p{M}]*+(?:(?<=\b\p{Lu})\.|[-'\u2019]\p{Lu}[\p{L}\p{M}]*+)*+"
_JOINING = r"(?:of|the|de|del|la|le|du|da|di|van|von|der|al|bin|&)"
_NAME = regex.compile(
    # Identifiers: ERR-4012, v2.1, max_retries, openIndex and vpn.example.com.
    r"(?<![a-zA-Z0-9_.-])(?=[a-zA-Z])"
    r"(?=[a-zA-Z]++-?\d|[a-zA-Z0-9]++(?:_|::)[a-zA-Z]|[a-z]++[A-Z]|[\w-]{2,}+[.@][a-z]{2})"
    r"(?P<certain>[a-zA-Z0-9]++(?:(?:[-_.@]|::)[a-zA-Z0-9]++)*+)"
    r"|`(?P<certain>[^`\n]{3,60})`|[《「『«](?P<certain>[^》」』»\n]{2,40})[》」』»]"
    rf"|(?P<certain>[\p{{Katakana}}ー・]{{3,}}+|(?<=[{UNSPACED}])[a-zA-Z][a-zA-Z0-9]++)"
    rf"|(?<![\p{{L}}\d]){_CAPITALISED}(?:\s(?:{_JOINING}\s){{0,2}}{_CAPITALISED}(?!-?\d)){{0,7}}"
    r"(?: \d{1,3}\b(?![,.]\d))?"
)
_SEVERAL_WORDS = regex.compile(rf"{_CAPITALISED}(?:\s{_CAPITALISED})+")
_FIRST_WORD = regex.compile(r"(\S+)\s*")
_LETTER = regex.compile(r"[\p{L}\d]")


def key_of(name: str) -> int:
    """The same for `ERR-4012` and `err 4012`. It is 0 for what has no words, or too many."""
    key, words = 0, _WORD.findall(name)
    for word in words:
        key = (key * _FACTOR + _hashed(word)) & _MASK
    return key if len(words) <= LONGEST else 0


def runs(text: str) -> tuple[list[Span], np.ndarray]:
    """A text's words, and at `[size - 1, first]` the key of each run of them, or 0 past the end."""
    words = list(_WORD.finditer(text))
    keys = np.zeros((LONGEST, len(words)), np.uint64)
    keys[0] = [_hashed(each[0]) for each in words]
    for more in range(1, min(LONGEST, len(words))):
        keys[more, :-more] = keys[more - 1, :-more] * np.uint64(_FACTOR) + keys[0, more:]
    return [each.span() for each in words], keys


def subjects(document: Document, offset: int) -> dict[int, str]:
    """What the text at the offset is about, by key: its document's title, and the heading above it."""
    found = map(bare, (document.title, section_at(document, offset).heading.rpartition(" > ")[2]))
    return {key: name for name in found if (key := key_of(name))}


def bare(title: str) -> str:
    """A title as a text would name it. What follows in brackets only tells namesakes apart."""
    return title.partition(" (")[0].removeprefix("The ").strip()


def names(sentence: str, language: str) -> Iterator[Span]:
    """Runs of capitalised words, identifiers, and what scripts without capitals set apart by brackets or by script."""
    opening, common = _LETTER.search(sentence), _common(language)
    for found in _NAME.finditer(sentence):
        if found["certain"]:
            yield found.span("certain")
            continue
        start, end = found.span()
        while (word := _FIRST_WORD.match(sentence, start, end)) and _is_common(word[1], common):
            start = word.end()
        name = sentence[start:end]
        # Any word has a capital when it opens a sentence.
        doubtful = opening and start == opening.start() and name.isalpha() and name[1:].islower()
        if len(name) > 1 and not doubtful and not name.isdigit():
            yield start, end
            # "Ann Lee of Harbour Software" is two names, and "Bank of England" one.
            if len(parts := [each.span() for each in _SEVERAL_WORDS.finditer(sentence, start, end)]) > 1:
                yield from parts


def _is_common(word: str, common: frozenset[str]) -> bool:
    """IT and WHO are names."""
    return word.casefold() in common and not (len(word) > 1 and word.isupper())


@cache
def _common(language: str) -> frozenset[str]:
    return frozenset(common_words().get(language, ()))


@lru_cache(maxsize=200_000)
def _hashed(word: str) -> int:
    plain = regex.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", word.casefold()))
    return int.from_bytes(blake2b(plain.encode(errors="replace"), digest_size=8).digest(), "big")
