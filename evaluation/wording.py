"""The normal form in which answers are compared."""

import re
import string
import unicodedata
from collections import Counter
from typing import Any

_MEANINGFUL = re.compile(r"(?<![\w-])-(?=\d)|(?<=\d)\.(?=\d)|(?<=[a-z])(?:\+\+|#)")
_ARTICLES = re.compile(r"\b(a|an|the)\b")


def words(text: Any) -> list[str]:
    """SQuAD's normal form, except that it keeps apart -5 and 5, 3.5 and 35, C++ and C#, and "A" and nothing."""
    letters = str("" if text is None else text).lower()
    meant = {at for match in _MEANINGFUL.finditer(letters) for at in range(*match.span())}
    kept = "".join(c for at, c in enumerate(letters) if at in meant or not _is_punctuation(c))
    return _ARTICLES.sub(" ", kept).split() or kept.split()


def contains(text: Any, phrase: Any) -> bool:
    """Whether the phrase's words stand in the text, together and in order."""
    return f" {' '.join(words(phrase))} " in f" {' '.join(words(text))} "


def _is_punctuation(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character).startswith("P")


def overlap(said: list[str], wanted: list[str]) -> float:
    """The F1 of two lists of words."""
    shared = (Counter(said) & Counter(wanted)).total()
    return 2 * shared / (len(said) + len(wanted)) if said and wanted else float(said == wanted)
