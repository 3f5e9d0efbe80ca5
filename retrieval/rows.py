"""Cutting each document into the rows of an index. Those of an unchanged document are taken over."""

import hashlib
import json
import sys
from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from honed.core.files import digest
from honed.core.run import current_run
from honed.data.documents import Document
from honed.data.scratch import Scratch
from honed.models.embedded.encoders import Encoder
from honed.retrieval.arrays import Finder
from honed.retrieval.chunking import children, chunks, context
from honed.retrieval.languages import language_of
from honed.retrieval.lexical import LexicalWriter
from honed.retrieval.recipe import Recipe
from honed.retrieval.sentences import Span
from honed.retrieval.snapshot import Snapshot
from honed.retrieval.terms import terms
from honed.retrieval.writing import Writer

KEY = "S24"

_PREFIX_ROOM = 24
"""Tokens. A longer prefix is not cut either: the encoder then reads the chunk in two windows."""
_LONGEST_PREFIX = 400


class Rows(ExitStack):
    """A few numbers for each row stay in memory. Its text and its terms go to disk."""

    def __init__(
        self, recipe: Recipe, encoder: Encoder, writer: Writer, same: Snapshot | None, saved: Scratch, folder: Path
    ) -> None:
        """`same` is an earlier snapshot with this recipe."""
        super().__init__()
        self._recipe, self._encoder, self._writer, self._same, self._saved = recipe, encoder, writer, same, saved
        # A parent is found by its children, so it may be longer than the encoder reads at once.
        room = recipe.chunk_tokens if recipe.child_tokens else encoder.context - _PREFIX_ROOM
        self._size = min(recipe.chunk_tokens, room)
        self._known = Finder(same.array("prints")) if same else None
        self._spans, self._keys, self._prints, self._text_ends = array("q"), bytearray(), bytearray(), array("q", [0])
        self._texts = self.enter_context(TemporaryFile(dir=folder))  # noqa: SIM115
        self.lexical = LexicalWriter(folder, same.lexical if same else None)
        self.callback(self.lexical.close)
        self.languages: list[str] = []
        """Of each document."""
        self.before = array("q")
        """For each document, its first row in `same`, or -1 if it is new or has changed."""

    def add(self, document: Document) -> None:
        name = _hash(json.dumps([document.title, document.code, [*map(vars, document.sections)]]), document.text)
        self._prints += name
        if self._same and self._known and (old := int(self._known.places(np.array([name]))[0])) >= 0:
            self._writer.keep(name)
            self._take_over(self._same, old)
        else:
            current_run().check()
            self._cut(document, name)

    @cached_property
    def chunks(self) -> np.ndarray:
        """For each row: its document's number, and its start and end in that text."""
        return np.asarray(self._spans).reshape(-1, 3)

    @cached_property
    def keys(self) -> np.ndarray:
        """A hash of each row's indexed text."""
        return np.frombuffer(self._keys, KEY)

    @cached_property
    def prints(self) -> np.ndarray:
        """A hash of all in each document that decides its rows."""
        return np.frombuffer(self._prints, KEY)

    def texts(self, rows: np.ndarray) -> Iterator[str]:
        """What is embedded for each of these rows, none of which was taken over."""
        for row in rows:
            self._texts.seek(self._text_ends[row])
            yield self._texts.read(self._text_ends[row + 1] - self._text_ends[row]).decode()

    def _take_over(self, same: Snapshot, old: int) -> None:
        rows = same.rows_of(old)
        for _, start, end in same.chunks[rows.start : rows.stop].tolist():
            self._spans.extend((len(self.languages), start, end))
            self._text_ends.append(self._text_ends[-1])
        self._keys += same.array("keys")[rows.start : rows.stop].tobytes()
        self.lexical.take_over(rows)
        self.before.append(rows.start)
        self.languages.append(sys.intern(same.array("languages").item(old)))

    def _cut(self, document: Document, name: bytes) -> None:
        language = "english" if document.code else language_of(document.text)
        starts = self._encoder.token_starts(document.text)
        for span, text in self._indexed(document, name, self._spans_of(document, name, starts), starts):
            self._spans.extend((len(self.languages), *span))
            self._keys += _hash(text)
            self._text_ends.append(self._text_ends[-1] + self._texts.write(text.encode()))
            self.lexical.add(terms(text, language))
        self.before.append(-1)
        self.languages.append(language)

    def _spans_of(self, document: Document, name: bytes, starts: list[int]) -> list[Span]:
        embed = partial(self._encoder.encode, kind="document")
        cut = partial(chunks, document, starts, self._size, self._recipe.chunker, embed)
        if self._recipe.chunker != "semantic" or len(starts) <= self._size:
            return cut()
        # It embeds every sentence, which a resumed build should not pay for again.
        key = f"spans {digest([self._recipe.encoder, self._recipe.revision, self._size, name.decode()])}"
        return [(start, end) for start, end in self._saved.once(key, cut)]

    def _indexed(self, document: Document, name: bytes, spans: list[Span], starts: list[int]) -> list[tuple[Span, str]]:
        """What is embedded and matched for each chunk. A question, or a child, is one more row with its span."""
        found, recipe = [], self._recipe
        for span, (situation, question) in zip(spans, self._writer.notes(document, name, spans), strict=True):
            before = [document.title, context(document, span), situation]
            lines = [each[:_LONGEST_PREFIX] for each in before[: {"none": 0, "title": 1}.get(recipe.prefix, 3)] if each]
            parts = [span, *(children(document, starts, span, recipe.child_tokens) if recipe.child_tokens else ())]
            found += [(span, "\n".join([*lines, document.text[start:end]])) for start, end in parts]
            found += [(span, question)] * bool(question)
        return found


def _hash(*texts: str) -> bytes:
    # In hex, since numpy drops the NULs that end a string of bytes.
    return hashlib.blake2b("\0".join(texts).encode(), digest_size=12).hexdigest().encode()
