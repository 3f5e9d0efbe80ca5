"""What a model writes for an index, such as a line that situates a chunk. Nothing is asked twice."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cached_property
from typing import TypeVar

import dspy

from honed.core.files import digest
from honed.core.run import running
from honed.data.documents import Document
from honed.data.scratch import Scratch
from honed.models.errors import PromptTooLong
from honed.models.gateway import Gateway
from honed.retrieval.recipe import Recipe
from honed.retrieval.sentences import Span
from honed.retrieval.snapshot import Snapshot
from honed.signatures.indexing import ListFacts
from honed.signatures.prompts import AskAboutPassage, SituatePassage

T = TypeVar("T")
R = TypeVar("R")

_OPENING = 800
"""Characters of a document that the model is shown beside each of its chunks."""


class Writer:
    def __init__(self, recipe: Recipe, earlier: Sequence[Snapshot], saved: Scratch) -> None:
        self._recipe, self._saved = recipe, saved
        self._earlier = [
            json.loads(each.written[:])
            for each in sorted(earlier, key=lambda each: each.recipe != recipe)
            if recipe.writer and each.recipe.writer == recipe.writer
        ]
        # Not made on first use, which is in several threads at once.
        self._known = {
            key: text for each in self._earlier for replies in each.values() for key, text in replies.items()
        }
        self.kept: dict[str, dict[str, str]] = {}
        """By document or summary, each reply under a hash of what was asked."""

    def keep(self, name: bytes) -> None:
        """Take over what was written for an unchanged document or summary."""
        if self._earlier:
            self.kept[name.decode()] = self._earlier[0].get(name.decode(), {})

    def notes(self, document: Document, name: bytes, spans: Sequence[Span]) -> list[tuple[str, str]]:
        """For each chunk its line and its question, or "" for one that the recipe does not want."""
        if self._recipe.prefix != "written" and not self._recipe.questions:
            return [("", "")] * len(spans)
        self.kept[name.decode()] = {}

        def both(span: Span) -> tuple[str, str]:
            passage, recipe = document.text[span[0] : span[1]], self._recipe
            opening = f"{document.title}\n{document.text[:_OPENING]}"
            return (
                self.ask(name, SituatePassage, document=opening, passage=passage) if recipe.prefix == "written" else "",
                self.ask(name, AskAboutPassage, passage=f"{document.title}: {passage}") if recipe.questions else "",
            )

        return self.each(both, spans)

    def ask(self, name: bytes, signature: type[dspy.Signature], *demos: dspy.Example, **inputs: str) -> str:
        """The reply is kept under the name of a document or a summary, and goes when that does."""
        key = digest([signature.__name__, inputs])

        def reply() -> str:
            # These calls are no part of the row that happened to need the index first.
            with self._gateway.serving(), running(sink=None), dspy.context(trace=None, callbacks=[]):
                try:
                    [text] = dspy.Predict(signature)(demos=list(demos), **inputs).values()
                except (PromptTooLong, dspy.AdapterParseError):
                    text = ""
            # Facts may come one to a line, with no semicolons.
            return " ".join((text.replace("\n", ";") if signature is ListFacts else text).split())

        if key not in self._known:
            self._known[key] = self._saved.once(f"reply {digest([self._recipe.writer, key])}", reply)
        return self.kept.setdefault(name.decode(), {}).setdefault(key, self._known[key])

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """As many at a time as the model takes."""
        with ThreadPoolExecutor(self._gateway.concurrency(batched=True)) as pool:
            return [each.result() for each in [pool.submit(copy_context().run, work, item) for item in items]]

    @cached_property
    def _gateway(self) -> Gateway:
        return Gateway([*filter(None, [self._recipe.writer])])
