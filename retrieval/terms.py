"""The terms that BM25 matches on."""

import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import chain, pairwise

import Stemmer

from honed.retrieval.languages import CJK, UNSPACED, common_words

VERSION = 2
"""Saved with an index: terms made another way would silently match nothing."""

_CACHED_WORDS = 200_000
_LONGEST = 64
"""Longer runs without a space are not cached, and are found by their parts alone."""

# Stop lists hold these, but "not working", "log off" and "sin gluten" turn on them.
_MEANINGFUL = {
    "english": "no nor not off out up down over under above below before after against won don ma d m o re s t y",
    "german": "nicht nichts kein keine keinem keinen keiner keines ohne weg",
    "spanish": "no ni sin nada estado estados sentido",
    "french": "pas son or c d m n s t",
    "portuguese": "não nem sem",
    "italian": "non",
    "dutch": "niet niets geen zonder",
    "swedish": "inte ej icke ingen utan",
    "danish": "ikke ingen",
    "norwegian": "ikke ikkje ingen uten",
    "turkish": "değil",
    "russian": "не нет ни без",
    "finnish": "ei",
    "hungarian": "nem",
    "indonesian": "tidak",
    "romanian": "nu",
}

# `\w` leaves out combining marks, which are the vowels of Hindi and Thai.
_MARKS = "".join(mark for mark in map(chr, range(0x300, 0x1E00)) if unicodedata.category(mark)[0] == "M")
_RUN = rf"[^\W_{UNSPACED}]+(?:[{_MARKS}]+[^\W_{UNSPACED}]*)*"
_TOKEN = re.compile(
    rf"(?P<unspaced>[{UNSPACED}]+)"
    r"|(?P<symbolic>(?<![a-zA-Z0-9])[a-zA-Z]{1,8}\+\+|(?<![a-zA-Z0-9])[a-zA-Z]#(?![a-zA-Z0-9])|(?<![\w.])\.(?i:net)\b)"
    rf"|{_RUN}(?:(?:[-.@]|_+|::|(?<=\d)[,:/](?=\d)|(?<=\b\w)&){_RUN})*"
)
_CHARACTER = re.compile(f".[{_MARKS}]*")
_PART = re.compile(rf"\d+|(?:[^\W\d_]|[{_MARKS}])+")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_JOINT = re.compile(r"(?<!\d)[-.@_:&]|[-.@_:&](?!\d)|,(?=\d{3}(?!\d))")
_DOTTED = re.compile(r"(?<!\d)\d+(?:\.\d+)+")
_CLITIC = re.compile(r"(?<=\w)'(?:s|d|m|ll|re|ve)\b", re.IGNORECASE)
_NEGATED = re.compile(r"\b(?:[a-z]{2,6}n't|cannot)\b", re.IGNORECASE)
_ELIDED = re.compile(r"\b(?:[cdjlmnst]|qu)'", re.IGNORECASE)
# The article that opens a sentence, as against the letter in "vitamin A".
_ARTICLE = re.compile(r"A(?:(?<![^\n]A)|(?<=[.!?:#] A))(?= )")
# Invisible characters and the optional vowel points of Hebrew and Arabic go. Hyphens and apostrophes become plain.
_PLAIN = dict.fromkeys([0xAD, 0x200C, 0x200D, 0x2060, 0xFEFF, 0x640, *range(0x5B0, 0x5BE), *range(0x64B, 0x653)], "")
_PLAIN |= {0x2010: "-", 0x2011: "-", 0x2019: "'", 0x130: "I"}
_ACCENTS = re.compile(r"(?<=[a-z\u03b1-\u03c9\u0435])[\u0300-\u036f]+")
_LIGATURES = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "\u0131": "i"})

_PLAIN_WORD = re.compile(r"[^\W_]+")
_local = threading.local()


def terms(text: str, language: str = "english") -> list[str]:
    """Stems, identifiers both whole and in parts, and the characters and bigrams of unspaced scripts."""
    known = _vocabulary("english" if language == CJK else language)
    return list(chain.from_iterable(map(known.__getitem__, _ARTICLE.sub("a", text).split())))


def stems(text: str) -> list[str]:
    """One English stem for each word but the commonest, for counting the words that two texts share."""
    words = _PLAIN_WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    stopwords = _plain_stopwords()
    return _stemmer("english").stemWords([word for word in words if word not in stopwords])


@cache
def _plain_stopwords() -> frozenset[str]:
    from bm25s.stopwords import STOPWORDS_EN

    return frozenset(STOPWORDS_EN)


class _Vocabulary(dict[str, tuple[str, ...]]):
    """The terms of whatever stands between two spaces, worked out when first asked for."""

    def __init__(self, language: str) -> None:
        if language not in Stemmer.algorithms():
            raise ValueError(f'There is no stemmer for "{language}". Use one of {", ".join(Stemmer.algorithms())}.')
        self._language = language
        common = {word.casefold() for word in common_words().get(language, ())}
        common -= set(_MEANINGFUL.get(language, "").split())
        # "für" may be typed "fur", but "uña" is not "una".
        self._stopwords = common | set(map(_unaccented, common))

    def __missing__(self, piece: str) -> tuple[str, ...]:
        plain = piece.isascii() and piece.isalpha() and piece.islower() and piece != "cannot"
        found = tuple(self._word(piece) if plain else self._piece(piece))
        if len(piece) <= _LONGEST:
            if len(self) >= _CACHED_WORDS:
                self.clear()
            self[piece] = found
        return found

    def _piece(self, piece: str) -> Iterator[str]:
        if not piece.isascii():
            piece = unicodedata.normalize("NFKC", piece).translate(_PLAIN)
        if self._language == "english" and ("'" in piece or "annot" in piece):
            piece = _NEGATED.sub("not", _CLITIC.sub("", piece))
        elif self._language == "french":
            piece = _ELIDED.sub("", piece)
        for token in _TOKEN.finditer(piece):
            if token.lastgroup == "unspaced":
                characters = _CHARACTER.findall(token[0])
                yield from characters
                yield from map("".join, pairwise(characters))
            elif token.lastgroup == "symbolic":
                yield token[0].lower()
                yield token[0].lower().strip(".+#")
            elif token[0].isalpha() and token[0][1:].islower():
                yield from self._word(token[0])
            else:
                yield from self._identifier(token[0])

    def _identifier(self, token: str) -> Iterator[str]:
        parts = _PART.findall(_CAMEL.sub(" ", token))
        if len(parts) > 1 and len(token) <= _LONGEST:
            # Without its joints, ERR-4012 is ERR4012 and e-mail is email. Between digits they stay: 1.2 is not 12.
            whole = _JOINT.sub("", token)
            yield from self._word(whole) if whole.isalpha() else [_unaccented(whole.casefold())]
            yield from (number for number in _DOTTED.findall(token) if number != whole)
        for part in parts:
            yield from self._word(part)

    def _word(self, word: str) -> Iterator[str]:
        folded = word.casefold()
        bare = _unaccented(folded)
        if folded in self._stopwords:
            # IT, WHO and the A of "plan A" are names.
            if word.isupper() and word != "I":
                yield bare
        elif len(word) > _LONGEST:
            yield bare[:_LONGEST]
        else:
            stem = _stemmer(self._language).stemWord
            yield (plain := stem(bare) or bare)
            # The first stem is found by those who type no accents. A stemmer needs them to see some endings.
            if bare != folded and (accented := _unaccented(stem(folded))) not in (plain, ""):
                yield accented


_vocabulary = cache(_Vocabulary)


def _unaccented(word: str) -> str:
    if word.isascii():
        return word
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word))).translate(_LIGATURES)


def _stemmer(language: str) -> Stemmer.Stemmer:
    # A stemmer is not safe to share between threads. Its own cache takes longer than stemming does.
    if not hasattr(_local, language):
        setattr(_local, language, Stemmer.Stemmer(language, maxCacheSize=0))
    return getattr(_local, language)
