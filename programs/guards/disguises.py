"""Reading through the ways in which a text is hidden from a pattern and not from a model."""

import base64
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

TAGS = re.compile("[\U000e0020-\U000e007e]{8,}")
"""Invisible copies of ASCII. A flag emoji has at most seven in a row."""

_LOOKALIKES = str.maketrans(
    "\u0430\u0432\u0441\u0501\u0435\u04bb\u043d\u0456\u0458\u043a\u043c\u043e\u0440\u0455\u0442\u0445\u0443"
    "\u03b1\u03b5\u03b9\u03ba\u03bd\u03bf\u03c1\u03c4\u03c5\u03c7\u0131\u0261\u2018\u2019\u201c\u201d",
    "abcdehhijkmopstxyaeikvoptuxig''\"\"",
)
_UNTAGGED = {0xE0000 + code: code for code in range(0x20, 0x7F)}
_UNSEEN = ("Cf", "Mn", "Me")
_SPACED = re.compile(r"(?<![a-z\d'])[a-z]([ .*_/|-])(?:[a-z]\1){1,}+[a-z]?(?![a-z\d])")
_SPELLED_OUT = re.compile(r"(?<![a-z\d])(?:[a-z][ .*_/|-]){3}[a-z](?![a-z\d])")
_DIGIT_IN_WORD = re.compile(r"[a-z][013457@$][a-z]|\b[1345][a-z]{4}")
_DIGITS_AS_LETTERS = str.maketrans("013457@$", "oieastas")
_ENCODED = re.compile(r"[A-Za-z\d+/_-]{20,}(?:\r?\n[A-Za-z\d+/]{20,})*")
_EMPHASIS = re.compile(r"[*~`]+")


def plain(text: str) -> str:
    """In lower case and without accents, invisible characters or letters that only look Latin."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKD", text.translate(_UNTAGGED)).casefold()
    unseen = {ord(each): None for each in set(text) if unicodedata.category(each) in _UNSEEN}
    return text.translate(unseen).translate(_LOOKALIKES)


def readings(text: str) -> Iterator[str]:
    """The plain text with single spaces, and what it says if it is spelled out, in digits or encoded."""
    for each in map(plain, (text, *decoded(text))):
        yield (usual := " ".join(_EMPHASIS.sub("", each).split()))
        if is_spelled_out(each):
            yield " ".join(
                _SPACED.sub(lambda run: run[0].replace(run[1], "") + " " * (run[0][-1] == " "), each).split()
            )
        if _DIGIT_IN_WORD.search(usual):
            yield usual.translate(_DIGITS_AS_LETTERS)


def is_spelled_out(text: str) -> bool:
    return bool(_SPELLED_OUT.search(text))


def decoded(text: str) -> Iterator[str]:
    """Whatever reads as text in the text's runs of base64 or hexadecimal."""
    for run in _ENCODED.findall(text):
        for decode in (bytes.fromhex, _from_base64):
            with suppress(ValueError):
                if (found := decode(run).decode(errors="replace")).count("\ufffd") <= 1:
                    yield found


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Long patterns take a while to compile, so it is left until they are needed."""
    return re.compile(pattern)


def _from_base64(run: str) -> bytes:
    run = "".join(run.split())
    # A streamed answer may stop anywhere.
    return base64.b64decode(run[: -1 if len(run) % 4 == 1 else None] + "==", altchars=b"-_")
