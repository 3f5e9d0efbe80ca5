"""A document's units (sentences, headings, table rows and lines of code), and how deep the break before each is."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from honed.data.documents import Document
from honed.retrieval.sentences import Span, sentences

HEADING = re.compile(r"#{1,6}[ \t]+(\S.*)")

_LINE = re.compile(r"\S.*")
_FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,})(.*)", re.MULTILINE)
_RULE = re.compile(r"\|[-:| \t]*")


class Break(IntEnum):
    SENTENCE = 1
    LINE = 2
    INNER_BLOCK = 3
    """A blank line within a fence, or before indented code."""
    PARAGRAPH = 4
    SECTION = 5


class Unit(NamedTuple):
    start: int
    end: int
    after: Break
    leads: bool = False
    """It means little without the next: a heading, or the head of a table."""


def units(document: Document) -> list[Unit]:
    """In order, and holding every character but the white space between them."""
    text = document.text
    if document.code:
        return list(_code(text, 0, len(text), Break.PARAGRAPH))
    found: list[Unit] = []
    done = 0
    for start, end in _fences(text):
        found += _prose(text, done, start)
        found += _code(text, start, end, Break.INNER_BLOCK)
        done = end
    return [*found, *_prose(text, done, len(text))]


def table_rows(text: str) -> Iterator[tuple[Span, Span]]:
    """For each table, its header row and the rows below that."""
    header, end = (0, 0), -2
    for row in re.finditer(r"^[ \t]*\|.*", text, re.MULTILINE):
        if row.start() != end + 1:
            if end > header[1]:
                yield header, (header[1], end)
            header = row.span()
        end = row.end()
    if end > header[1]:
        yield header, (header[1], end)


def _fences(text: str) -> Iterator[Span]:
    opening = None
    for fence in _FENCE.finditer(text):
        if opening is None:
            opening = None if "`" in fence[2] else fence
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            yield opening.start(), fence.end()
            opening = None
    if opening:
        yield opening.start(), len(text)


def _code(text: str, start: int, end: int, outermost: Break) -> Iterator[Unit]:
    last = None
    for line in _LINE.finditer(text, start, end):
        if last is None:
            after = Break.PARAGRAPH
        elif text.count("\n", last, line.start()) > 1:
            after = outermost if text[line.start() - 1] == "\n" else Break.INNER_BLOCK
        else:
            after = Break.LINE
        yield Unit(*line.span(), after)
        last = line.end()


def _prose(text: str, start: int, end: int) -> Iterator[Unit]:
    text, last, in_table = text[start:end], 0, False
    for first, final in sentences(text):
        lines = text.count("\n", last, first) if last else 2
        after = (Break.SENTENCE, Break.LINE, Break.PARAGRAPH)[min(lines, 2)]
        heading = lines > 0 and HEADING.fullmatch(text, first, final) is not None
        row = text[first] == "|"
        head = row and (not in_table or lines > 1 or _RULE.fullmatch(text, first, final) is not None)
        leads = heading or (head and text.startswith(("\n|", "\r\n|"), final))
        yield Unit(start + first, start + final, Break.SECTION if heading else after, leads)
        last, in_table = final, row
