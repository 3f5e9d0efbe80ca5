"""A snapshot's chunks while it is being written, which its graph and its tree are made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from honed.data.documents import Document
from honed.retrieval.layout import HEADING
from honed.retrieval.recipe import Recipe
from honed.retrieval.sentences import Span, sentences
from honed.retrieval.snapshot import Snapshot
from honed.retrieval.writing import Writer


@dataclass(frozen=True)
class Draft:
    documents: Sequence[Document]
    prints: list[bytes]
    languages: list[str]
    chunks: np.ndarray
    """For each row: its document's number, and its start and end in that text."""
    firsts: np.ndarray
    """For each document, its first row in `same`, or -1."""
    same: Snapshot | None
    """An earlier snapshot with this recipe."""
    recipe: Recipe
    writer: Writer

    @cached_property
    def before(self) -> np.ndarray:
        """Each row's number in `same`, or -1 if its document is new or has changed."""
        owners, firsts = self.chunks[:, 0], self.firsts
        within = np.arange(len(owners)) - owners.searchsorted(owners)
        return np.where(firsts[owners] < 0, -1, firsts[owners] + within)

    @cached_property
    def passages(self) -> np.ndarray:
        """The first row of each chunk. Those after it are its question and its children."""
        return np.flatnonzero(np.r_[True, (self.chunks[1:] != self.chunks[:-1]).any(axis=1)])

    def document(self, row: int) -> Document:
        return self.documents[self.chunks[row, 0]]

    def language(self, row: int) -> str:
        return self.languages[self.chunks[row, 0]]

    def statements(self, row: int) -> list[Span]:
        """A chunk's sentences without its headings, as offsets in its document."""
        document, (_, start, end) = self.document(row), self.chunks[row].tolist()
        spans = [(start + first, start + last) for first, last in sentences(document.text[start:end])]
        return [span for span in spans if document.code or not HEADING.fullmatch(document.text, *span)]
