"""What a model adds to each chunk when it is indexed: a line that situates it, and a question that it answers."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cached_property

import dspy

from honed.core.files import digest
from honed.core.run import running
from honed.data.documents import Document
from honed.models.errors import PromptTooLong
from honed.models.gateway import Gateway
from honed.retrieval.recipe import Recipe
from honed.retrieval.sentences import Span
from honed.retrieval.snapshot import Snapshot
from honed.signatures.prompts import AskAboutPassage, SituatePassage

_OPENING = 800
"""Characters of a document that the model is shown beside each of its chunks."""


class Writer:
    def __init__(self, recipe: Recipe, earlier: Sequence[Snapshot]) -> None:
        self._recipe = recipe
        self._earlier = [
            json.loads(each.written[:])
            for each in sorted(earlier, key=lambda each: each.recipe != recipe)
            if recipe.writer and each.recipe.writer == recipe.writer
        ]
        self.kept: dict[str, dict[str, str]] = {}
        """By document, each reply under a hash of what was asked."""

    def keep(self, name: bytes) -> None:
        """Take over what was written for an unchanged document."""
        if self._earlier:
            self.kept[name.decode()] = self._earlier[0].get(name.decode(), {})

    def notes(self, document: Document, name: bytes, spans: Sequence[Span]) -> list[tuple[str, str]]:
        """For each chunk its line and its question, or "" for one that the recipe does not want."""
        if not self._recipe.writer:
            return [("", "")] * len(spans)
        kept = self.kept[name.decode()] = {}

        def ask(signature: type[dspy.Signature], **inputs: str) -> str:
            key = digest([signature.__name__, inputs])
            if key not in self._known:
                # These calls are no part of the row that happened to need the index first.
                with self._gateway.serving(), running(sink=None), dspy.context(trace=None, callbacks=[]):
                    try:
                        [reply] = dspy.Predict(signature)(**inputs).values()
                    except (PromptTooLong, dspy.AdapterParseError):
                        reply = ""
                self._known[key] = " ".join(reply.split())
            return kept.setdefault(key, self._known[key])

        def both(span: Span) -> tuple[str, str]:
            passage, recipe = document.text[span[0] : span[1]], self._recipe
            opening = f"{document.title}\n{document.text[:_OPENING]}"
            return (
                ask(SituatePassage, document=opening, passage=passage) if recipe.prefix == "written" else "",
                ask(AskAboutPassage, passage=f"{document.title}: {passage}") if recipe.questions else "",
            )

        with ThreadPoolExecutor(self._gateway.concurrency(batched=True)) as pool:
            return [each.result() for each in [pool.submit(copy_context().run, both, span) for span in spans]]

    @cached_property
    def _known(self) -> dict[str, str]:
        return {key: text for each in self._earlier for replies in each.values() for key, text in replies.items()}

    @cached_property
    def _gateway(self) -> Gateway:
        return Gateway([*filter(None, [self._recipe.writer])])
