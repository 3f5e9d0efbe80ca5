"""Asking where a text's personal data is, once for each text."""

import json
import re
import string
from collections.abc import Callable, Iterable
from hashlib import blake2b

Hide = Callable[[str], Iterable[tuple[int, int, str]]]
"""The start, end and kind of each piece of personal data in a text."""

SHORT = 6
"""A value shorter than this is left where it is only part of a word or number, as "Al" is in "Also"."""
_KEPT = 4096
_QUOTED = re.compile(r'"(?:[^"\\\n]|\\.)*+"')


class Finder:
    def __init__(self, hide: Hide) -> None:
        self.hide = hide
        # Digests and positions, so that callers' prompts do not pile up in memory.
        self._spans: dict[bytes, list[tuple[int, int, str]]] = {}

    def values(self, text: str) -> list[tuple[str, str]]:
        """Each value and its kind, in order."""
        text = _unescaped(text)
        key = blake2b(text.encode(errors="surrogatepass")).digest()
        if (spans := self._spans.get(key)) is None:
            if len(self._spans) >= _KEPT:
                self._spans.clear()
            spans = self._spans[key] = _merged(_widened(text, *span) for span in self.hide(text))
        return [(value, kind) for start, end, kind in spans if (value := text[start:end].strip())]


def run_of(character: str) -> str:
    """The characters that make one word or number with this one."""
    return next((each for each in (string.ascii_letters, string.digits) if character in each), "")


def _widened(text: str, start: int, end: int, kind: str) -> tuple[int, int, str]:
    """A short value that was found inside a word or number would not be hidden there, so the whole of that is."""
    if len(value := text[start:end]) >= SHORT or not value:
        return start, end, kind
    return len(text[:start].rstrip(run_of(value[0]))), len(text) - len(text[end:].lstrip(run_of(value[-1]))), kind


def _unescaped(text: str) -> str:
    r"""The text with its JSON strings as they read. In `"Hi,\nbob@example.com"` the address does not begin with n."""

    def read(quoted: re.Match[str]) -> str:
        try:
            return f'"{_unescaped(json.loads(quoted[0]))}"' if "\\" in quoted[0] else quoted[0]
        except ValueError:
            return quoted[0]

    return _QUOTED.sub(read, text) if "\\" in text else text


def _merged(spans: Iterable[tuple[int, int, str]]) -> list[tuple[int, int, str]]:
    """Spans that overlap are one value, or the end of the second would be left showing. Each is also one alone."""
    given, merged = sorted(spans, key=lambda span: (span[0], -span[1])), list[tuple[int, int, str]]()
    for start, end, kind in given:
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1]), merged[-1][2]
        else:
            merged.append((start, end, kind))
    return list(dict.fromkeys([*merged, *given]))
