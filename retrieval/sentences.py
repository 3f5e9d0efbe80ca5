"""Splitting prose and Markdown into sentences, as offsets into the text."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

# A blank line, a line that opens a list item, table row or heading, or the line after a heading or table row.
_BLOCK_END = re.compile(r"\n(?=[ \t]*(?:\n|[-*+•>|#]|\d+[.)] ))|(?<=\|)\n|(?P<heading>^#.*)\n", re.MULTILINE)
_SENTENCE_END = re.compile(r"""(?<![.!?])[.!?]+["'”’)\]*]*(?=\s)|[。！？]""")
_NEXT = re.compile(r"\s*(\S)")
_NOT_AN_END = re.compile(
    r"(?:\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Inc|Ltd|Co|Nos?|Figs?|Gen|Rev|Vol|vs?|al|ca?|cf|approx|e\.g|i\.e)|^\d+)\.$"
)


def sentences(text: str) -> list[Span]:
    """Spans that hold every character but the white space between them."""
    spans: list[Span] = []
    start = 0
    for end in [*(match.end() for match in _BLOCK_END.finditer(text)), len(text)]:
        spans += _trimmed(text, _block(text, start, end))
        start = end
    return spans


def _block(text: str, start: int, end: int) -> Iterator[Span]:
    if not text[start:end].lstrip().startswith(("|", "#")):
        for mark in _SENTENCE_END.finditer(text, start, end):
            following = _NEXT.match(text, mark.end(), end)
            # A full stop with a space before it is how lower-cased corpora end a sentence.
            goes_on = following and following[1].islower() and text[mark.start() - 1] != " "
            if not goes_on and not _NOT_AN_END.search(text[max(start, mark.start() - 8) : mark.end()].lstrip()):
                yield start, mark.end()
                start = mark.end()
    yield start, end


def _trimmed(text: str, spans: Iterator[Span]) -> Iterator[Span]:
    for start, end in spans:
        piece = text[start:end]
        if piece.strip():
            yield end - len(piece.lstrip()), start + len(piece.rstrip())
