"""Cutting a document into chunks that the encoder can read whole, and saying where each one stands."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import numpy as np

from honed.data.documents import Document, Section
from honed.retrieval.cutting import Cutter
from honed.retrieval.layout import HEADING, Break, Unit, table_rows, units
from honed.retrieval.sentences import Span

Chunker = Literal["fixed", "sentence", "recursive", "structure", "semantic"]
Embed = Callable[[list[str]], np.ndarray]

TINY = 0.1
"""The share of a chunk below which a section may join its neighbour."""

_EMBEDDED_AT_ONCE = 2048
_LONGEST_EMBEDDED = 2000
_LONGEST_CONTEXT = 400


def chunks(document: Document, token_starts: Sequence[int], size: int, chunker: Chunker, embed: Embed) -> list[Span]:
    """Spans of at most `size` tokens, in order, that leave no text out. Only those of "fixed" overlap."""
    cutter = Cutter(document.text, token_starts, size)
    if chunker == "fixed":
        return list(cutter.windows())
    stretches = [cutter.trimmed(0, len(document.text))]
    parted = chunker == "structure" and any(section.start for section in document.sections)
    if cutter.tokens(*stretches[0]) <= size and not parted:
        return list(cutter.spans(stretches, {}))

    pieces = _with_their_headings(units(document))
    if chunker == "sentence":
        worth = {piece.start: float(piece.after if document.code else 0) for piece in pieces}
    elif chunker == "semantic":
        worth = _changes_of_subject(document, pieces, embed)
    else:
        edges = _section_edges(document, pieces)
        worth = {piece.start: float(piece.after) for piece in pieces}
        worth |= {edge: float(Break.SECTION) for edge in edges if edge in worth}
        if chunker == "structure":
            stretches = _sections([0, *edges, len(document.text)], cutter, size)
    return list(cutter.spans(stretches, worth))


def children(document: Document, token_starts: Sequence[int], span: Span, size: int) -> list[Span]:
    """A chunk's sentences, packed into spans of at most `size` tokens. One that small itself has none."""
    start, end = span
    inside = [each - start for each in token_starts[bisect_left(token_starts, start) : bisect_left(token_starts, end)]]
    part = Document("", "", document.text[start:end], code=document.code)
    found = chunks(part, inside, size, "sentence", lambda _: np.empty(0))
    return [(start + first, start + last) for first, last in found] if len(found) > 1 else []


def section_at(document: Document, offset: int) -> Section:
    """The section that holds the offset. Text before the first has an empty one."""
    after = bisect_right(document.sections, offset, key=lambda section: section.start)
    return document.sections[after - 1] if after else Section(0)


def context(document: Document, span: Span) -> str:
    """What a reader of the span alone would miss: the headings above it and, on a second line, its table's header."""
    text, (start, end) = document.text, span
    opening = None if document.code else HEADING.match(text, start, end)
    path = section_at(document, start).heading
    if opening:
        own = opening[1].strip().rstrip("#").rstrip()
        path = "" if path in (own, opening[1].strip()) else path.removesuffix(f" > {own}")
        path = path.removesuffix(f" > {opening[1].strip()}")
    path = f" > {path} > ".replace(f" > {document.title.strip()} > ", " > ")[3:-3]
    header = "" if document.code else table_header(text, start)
    return "\n".join(line[:_LONGEST_CONTEXT] for line in (path, header) if line)


def _with_their_headings(found: list[Unit]) -> list[Unit]:
    joined: list[Unit] = []
    for unit in found:
        if joined and joined[-1].leads:
            joined[-1] = joined[-1]._replace(end=unit.end, leads=unit.leads)
        else:
            joined.append(unit)
    return joined


def _section_edges(document: Document, pieces: list[Unit]) -> list[int]:
    """Where sections begin. One that would part a heading from its text begins at that heading."""
    starts, edges = [piece.start for piece in pieces], set()
    for section in document.sections:
        at = bisect_right(starts, section.start) - 1
        if at >= 0 and section.start < pieces[at].end:
            edges.add(starts[at] if pieces[at].after == Break.SECTION else section.start)
        elif at + 1 < len(starts):
            edges.add(starts[at + 1])
    return sorted(edges)


def _sections(edges: list[int], cutter: Cutter, size: int) -> list[Span]:
    found: list[Span] = []
    for start, end in pairwise(edges):
        # A tiny section more often introduces the next than ends the last, so only the final one joins backwards.
        tiny = found and (
            cutter.tokens(*found[-1]) < size * TINY or (end == edges[-1] and cutter.tokens(start, end) < size * TINY)
        )
        if tiny and cutter.tokens(found[-1][0], end) <= size:
            found[-1] = (found[-1][0], end)
        else:
            found.append((start, end))
    return found


def _changes_of_subject(document: Document, pieces: list[Unit], embed: Embed) -> dict[int, float]:
    """For each place between sentences, or between blocks of code, how unlike its two sides are."""
    worth = {piece.start: -1.0 for piece in pieces}
    starts = [piece.start for piece in pieces if not document.code or piece.after > Break.LINE]
    spans = list(pairwise([*starts, len(document.text)]))
    for first in range(0, len(spans) - 1, _EMBEDDED_AT_ONCE):
        batch = spans[first : first + _EMBEDDED_AT_ONCE + 1]
        vectors = embed([document.text[start : min(end, start + _LONGEST_EMBEDDED)].strip() for start, end in batch])
        distances = 1 - np.einsum("ij,ij->i", vectors[:-1], vectors[1:])
        worth.update(zip((start for start, _ in batch[1:]), distances.tolist(), strict=True))
    return worth


def table_header(text: str, offset: int) -> str:
    tables = _tables(id(text), text)
    after = bisect_right(tables, offset, key=lambda table: table[1][0])
    if not after or offset >= tables[after - 1][1][1]:
        return ""
    start, end = tables[after - 1][0]
    return text[start : min(end, start + _LONGEST_CONTEXT)].strip()


@lru_cache(maxsize=4)
def _tables(identity: int, text: str) -> list[tuple[Span, Span]]:
    """Found once for all of a document's chunks. The identity saves comparing a long text with an equal one."""
    return list(table_rows(text)) if "|" in text else []
