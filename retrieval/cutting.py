"""Cutting a stretch of text into spans of a limited number of tokens, at the best of the places offered."""

import operator
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from honed.retrieval.layout import HEADING
from honed.retrieval.sentences import Span

OVERLAP = 1 / 6

_LONGEST_TOKEN = 128
_VISIBLE = re.compile(r"\S")
_LAST_SPACE = re.compile(r".*\s", re.DOTALL)
_WORD_START = re.compile(r"(?<=\s)\S")


class Cutter:
    def __init__(self, text: str, token_starts: Sequence[int], size: int) -> None:
        if size < 1:
            raise ValueError(f"A chunk must hold at least one token, not {size}.")
        self._text, self._starts, self._size = text, _without_giants(token_starts, len(text)), size
        self._least = max(size // 4, 1)

    def tokens(self, start: int, end: int) -> int:
        return bisect_left(self._starts, end) - bisect_left(self._starts, start)

    def windows(self) -> Iterator[Span]:
        """Spans that overlap, and heed nothing but words."""
        start, end = self.trimmed(0, len(self._text))
        shared, reached = round(self._size * OVERLAP), 0
        while (left := self.tokens(start, end)) > self._size:
            cut = self._between_words(start, min(self._size, self._target(left + shared)), lines=False)
            window = self.trimmed(start, cut)
            if window[1] <= reached:
                # The next word does not fit beside the overlap.
                start = self._visible(cut, end)
                continue
            yield window
            reached = window[1]
            back = self._starts[max(bisect_left(self._starts, cut) - shared, 0)] if shared else cut
            if not start < back < cut:
                back = cut
            word = _WORD_START.search(self._text, back, cut)
            start = self._visible(word.start() if word else back, end)
        if start < end:
            yield start, end

    def spans(self, stretches: Sequence[Span], worth: Mapping[int, float]) -> Iterator[Span]:
        """Each stretch in pieces. `worth` says how good a cut is at each offset that is offered."""
        places = sorted(worth)
        for stretch in stretches:
            start, end = self.trimmed(*stretch)
            while self.tokens(start, end) > self._size:
                cut = self._cut(start, end, places, worth)
                yield self.trimmed(start, cut)
                start = self._visible(cut, end)
            if start < end:
                yield start, end

    def trimmed(self, start: int, end: int) -> Span:
        start = self._visible(start, end)
        return start, start + len(self._text[start:end].rstrip())

    def _cut(self, start: int, end: int, places: Sequence[int], worth: Mapping[int, float]) -> int:
        left = self.tokens(start, end)
        target = self._target(left)
        beyond = bisect_right(places, self._after(start, self._size))
        taken = {place: self.tokens(start, place) for place in places[bisect_right(places, start) : beyond]}
        if roomy := [place for place, count in taken.items() if self._least <= count <= left - self._least]:
            return max(roomy, key=lambda at: (worth[at], left - taken[at] <= self._size, -abs(taken[at] - target)))
        # A small chunk is better than cutting a unit that could stay whole.
        following = min(places[beyond], end) if beyond < len(places) else end
        if taken and self.tokens(max(taken), following) <= self._size:
            return max(taken, key=lambda at: min(taken[at], left - taken[at]))
        cut = self._between_words(start, target, lines=True)
        if all(HEADING.match(line) for line in self._text[start:cut].split("\n") if line.strip()):
            return self._between_words(start, self._size, lines=False)
        return cut

    def _target(self, left: int) -> int:
        """The tokens that the next chunk should take. The last two share theirs, so that neither is a scrap."""
        return (left + 1) // 2 if left <= self._size * 1.5 else self._size

    def _between_words(self, start: int, tokens: int, lines: bool) -> int:
        limit = self._after(start, tokens)
        if lines and (line := self._text.rfind("\n", self._after(start, tokens // 3), limit + 1)) > start:
            return line
        space = _LAST_SPACE.match(self._text, min(self._after(start, tokens // 2), limit), limit + 1)
        return space.end() - 1 if space else limit

    def _after(self, start: int, tokens: int) -> int:
        """The furthest that so many tokens reach. One character may be several tokens, and is never split."""
        return max(self._starts[bisect_left(self._starts, start) + tokens], start + 1)

    def _visible(self, start: int, end: int) -> int:
        found = _VISIBLE.search(self._text, start, end)
        return found.start() if found else end


def _without_giants(token_starts: Sequence[int], length: int) -> Sequence[int]:
    """A tokenizer may read a megabyte of base64 as one unknown token, which must not become one chunk."""
    edges = [0, *token_starts, length]
    if max(map(operator.sub, edges[1:], edges)) <= _LONGEST_TOKEN:
        return token_starts
    extra = [at for start, end in pairwise(edges) if end - start > _LONGEST_TOKEN for at in range(start + 16, end, 16)]
    return sorted([*token_starts, *extra])
