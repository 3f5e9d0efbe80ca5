"""An encoder that runs on a server."""

import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice, pairwise

import dspy
import numpy as np

from honed.core import settings
from honed.core.errors import InputError
from honed.core.files import digest
from honed.core.protocols import Weights
from honed.models.embedded.encoders import Encoder, Kind
from honed.models.embedded.store import Converted, pinned_revision
from honed.models.embeddings_api import EmbeddingsApi
from honed.models.entry import ModelEntry
from honed.models.errors import ModelUnavailable, PromptTooLong
from honed.models.fingerprint import PROBE, dimension_of, fingerprint, same_model, settled
from honed.models.prefixes import known_prefixes
from honed.models.veil import hidden

BATCH = 32
"""Texts in a request. At OpenAI's longest, that is still under its limit of 300,000 tokens."""

# Tokenizers usually make fewer tokens than this. A text that is refused all the same is halved.
_TOKEN = re.compile(r"[A-Za-z]{1,4}|[\u00c0-\u052f]{1,2}|\S")
_SHORTEST = 16
"""Characters that any model has room for."""


class HostedEncoder(Encoder):
    def __init__(self, entry: ModelEntry, revision: str | None = None) -> None:
        self.name, self.entry, self.prefixes = entry.name, entry, known_prefixes(entry.name)
        self.context = entry.context or (8191 if entry.provider == "openai" and not entry.url else 512)
        self.api = EmbeddingsApi(entry)
        self._block = 2 * BATCH * entry.concurrency
        self._revision = revision or entry.revision or pinned_revision(entry.name)
        self._probed, self._probing = False, threading.Lock()
        if self._revision and not dimension_of(self._revision):
            raise InputError(f"{entry.name} runs on a server, so its revision cannot be chosen. Leave it out.")

    @property
    def revision(self) -> str:
        """The one that it was opened with. Without that, the first use asks the server."""
        return self._revision or self._probe()

    @property
    def dimension(self) -> int:
        return dimension_of(self.revision) or 0

    def encode(self, texts: Sequence[str], kind: Kind = "query") -> np.ndarray:
        gateway = dspy.settings.get("honed_gateway")
        if kind == "query" and gateway and (finder := gateway.finder):
            texts = [hidden(text, finder) for text in texts]
        return super().encode(texts, kind)

    def token_starts(self, text: str) -> list[int]:
        """An estimate, made without the server."""
        return [token.start() for token in _TOKEN.finditer(text)]

    def tunable(self) -> Converted:
        raise InputError(f"{self.name} runs on a server, so it cannot be tuned. Use an embedded encoder.")

    def tuned(self, weights: Weights) -> Encoder:
        if weights:
            self.tunable()
        return self

    def _probe(self) -> str:
        with self._probing:
            if not (self._probed and self._revision):
                found = fingerprint(self.api.embed([PROBE])[0])
                if self._revision and not same_model(self._revision, found):
                    raise self._changed()
                shelf = settings.model_cache() / "hosted" / digest([self.name, self.entry.url])
                self._revision, self._probed = self._revision or settled(found, shelf), True
            return self._revision

    def _changed(self) -> ModelUnavailable:
        return ModelUnavailable(
            f"Another model now answers as {self.name}, so its earlier vectors no longer fit. "
            "Put the old model back, or compile again."
        )

    def _embed_all(self, kind: Kind, texts: list[str]) -> list[np.ndarray]:
        self._probe()
        prefix = self.prefixes[kind]
        room = max(self.context - len(self.token_starts(prefix)) - 2, 1)
        split = [self._split(text, room) for text in texts]
        pieces = [piece for parts in split for piece in parts]
        batches = [pieces[at : at + BATCH] for at in range(0, len(pieces), BATCH)]
        vectors = iter(np.concatenate(self._send_all(prefix, batches)))
        return [_average(list(islice(vectors, len(parts))), parts) for parts in split]

    def _split(self, text: str, room: int) -> list[str]:
        return [text[start:end] for start, end in pairwise([0, *self.token_starts(text)[room::room], len(text)])]

    def _send_all(self, prefix: str, batches: list[list[str]]) -> list[np.ndarray]:
        if len(batches) == 1:
            return [self._send(prefix, batches[0])]
        with ThreadPoolExecutor(self.entry.concurrency) as pool:
            # The run, and so the budget, travels in the context.
            sent = [pool.submit(copy_context().run, self._send, prefix, batch) for batch in batches]
            try:
                return [each.result() for each in sent]
            finally:
                pool.shutdown(cancel_futures=True)

    def _send(self, prefix: str, texts: list[str]) -> np.ndarray:
        try:
            # Servers refuse an empty text.
            vectors = self.api.embed([prefix + (text if text.strip() else ".") for text in texts])
        except PromptTooLong:
            if len(texts) > 1:
                half = len(texts) // 2
                return np.concatenate([self._send(prefix, texts[:half]), self._send(prefix, texts[half:])])
            text, half = texts[0], len(texts[0]) // 2
            if len(text) <= _SHORTEST:
                raise
            cut = text.rfind(" ", half // 2, half) + 1 or half
            halves = [text[:cut], text[cut:]]
            return _average(list(self._send(prefix, halves)), halves)[None]
        if vectors.shape[1] != self.dimension:
            raise self._changed()
        return vectors


def _average(vectors: list[np.ndarray], texts: list[str]) -> np.ndarray:
    total = np.average(vectors, axis=0, weights=[len(text) + 1 for text in texts])
    return (total / np.linalg.norm(total)).astype(np.float32)
