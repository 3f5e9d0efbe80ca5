"""Swapping values for placeholders such as `[EMAIL_1]` in a text, and back."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from itertools import count

from honed.models.finder import SHORT, run_of

_AFTER_ESCAPE = r"(?<=\\[nrt])|(?<=\\u....)"
_WORD_START = f"(?:(?<![A-Za-z0-9])|{_AFTER_ESCAPE})"
_JSON_START = re.compile(r'[{\[]\s*"')
_JSON_MARK = re.compile(r'"(?P<text>(?:[^"\\]|\\.)*+)(?P<closed>")?|[{}\[\]]', re.DOTALL)


class Placeholders:
    def __init__(self, found: Iterable[tuple[str, str]], around: str) -> None:
        """Number the values of each kind in order, passing over what `around` already has, however it is written."""
        self._values: dict[tuple[str, int], str] = {}
        self._names: dict[str, str] = {}
        last, taken = Counter[str](), dict[str, set[int]]()
        for value, given in found:
            if value not in self._names:
                kind = "_".join(re.findall(r"[A-Z0-9]+", given.upper())) or "VALUE"
                if kind not in taken:
                    taken[kind] = set(map(int, re.findall(rf"{_spelt(kind)}(\d{{1,9}})", around, re.IGNORECASE)))
                letters = _letters(kind)
                number = last[letters] = next(n for n in count(last[letters] + 1) if n not in taken[kind])
                self._names[value], self._values[letters, number] = f"[{kind}_{number}]", value
        self._longest_first = sorted(self._names, key=len, reverse=True)
        # Each value's group is an empty one at its end, which lets the search skip ahead by first characters.
        self._any_value = re.compile("|".join(f"{_written(value)}()" for value in self._longest_first) or "(?!)")
        kinds = "|".join(map(_spelt, taken)) or "(?!)"
        # Without brackets, "email 1" is ordinary English.
        self._any_name = re.compile(
            rf"\[ ?({kinds})(\d{{1,9}}) ?\]|{_WORD_START}({kinds})(?<=_)(\d{{1,9}})(?![A-Za-z0-9])", re.IGNORECASE
        )
        starts = "|".join(_spelt(kind[:size]) for kind in taken for size in range(1, len(kind) + 1)) or "(?!)"
        self._begun_name = re.compile(
            rf"(?:\[ ?|(?:\[ ?|{_WORD_START})(?:(?:{starts})|(?:{kinds})\d+ ?))\Z", re.IGNORECASE
        )

    def __bool__(self) -> bool:
        return bool(self._names)

    def hide(self, text: str) -> str:
        return self._any_value.sub(lambda found: self._names[self._longest_first[(found.lastindex or 0) - 1]], text)

    def restore(self, text: str) -> str:
        """A value that lands in a JSON string is escaped to suit it."""

        def value_of(name: re.Match[str]) -> str:
            value = self._values.get((_letters(name[1] or name[3]), int(name[2] or name[4])))
            if value is None:
                return name[0]
            for _ in range(_strings_open(text[: name.start()]) if _escaped(value) != value else 0):
                value = _escaped(value)
            return value

        return self._any_name.sub(value_of, text)

    def restore_begun(self, text: str) -> str:
        """As much of an unfinished text as is sure to stay: its end may be half of a placeholder."""
        begun = self._begun_name.search(text, max(len(text) - 100, 0))
        return self.restore(text[: begun.start()] if begun else text)


def _letters(kind: str) -> str:
    return re.sub(r"[^A-Z0-9]", "", kind.upper())


def _spelt(kind: str) -> str:
    r"""A pattern for what comes before the number. Models write `Email 1` too, and `EMAIL\_1` in Markdown."""
    return "".join(rf"{word}\\*[_ -]?" for word in kind.split("_") if word)


def _written(value: str) -> str:
    """A pattern for the value as it is, or inside JSON strings to any depth."""

    def character(one: str) -> str:
        if one.isascii() and one.isprintable() and one not in '"\\/':
            return re.escape(one)
        escape = re.sub(r"\\(.)", r"\\\\+\1", json.dumps(one)[1:-1]) if one not in "\\/" else rf"\\+{re.escape(one)}"
        return f"(?:(?i:{escape})|{re.escape(one)})"

    pattern = "".join(map(character, value))
    if len(value) >= SHORT:
        return pattern
    if before := run_of(value[0]):
        pattern = rf"(?:(?<![{before}])|{_AFTER_ESCAPE}){pattern}"
    return f"{pattern}(?![{after}])" if (after := run_of(value[-1])) else pattern


def _escaped(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)[1:-1]


def _strings_open(text: str) -> int:
    """How many JSON strings, one inside another, the text ends in. Quotation marks in prose open none."""
    at = 0
    while start := _JSON_START.search(text, at):
        depth, at = 0, len(text)
        for mark in _JSON_MARK.finditer(text, start.start()):
            if mark["text"] is None:
                depth += 1 if mark[0] in "{[" else -1
            elif not mark["closed"]:
                return 1 + _strings_open(re.sub(r"\\(.)", lambda pair: pair[1].replace("n", "\n"), mark["text"]))
            if not depth:
                at = mark.end()
                break
    return 0
