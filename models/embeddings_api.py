"""One request for embeddings, in OpenAI's format or Ollama's: paced, retried and paid for."""

import math
import os
import re
import threading
from contextlib import nullcontext
from functools import cache, cached_property
from typing import Any

import numpy as np

from honed.core.budget import Attempt
from honed.core.cluster.driver import on_driver
from honed.core.errors import InputError
from honed.core.run import current_run
from honed.models.endpoint import Endpoint, ollama_address
from honed.models.entry import ModelEntry, Price
from honed.models.errors import ModelError, ModelTimeout, ModelUnavailable
from honed.models.hosted import OVERFLOW
from honed.models.listing import listed_price
from honed.models.mimic import CHARACTERS_A_TOKEN
from honed.models.pacing import Pace

OPENAI_URL = "https://api.openai.com/v1"

# How OpenAI, llama.cpp and Text Embeddings Inference word too much input.
_TOO_MUCH = re.compile(
    rf"{OVERFLOW.pattern}|maximum input length|tokens per request|too large|less than \d+ tokens|allowed batch size",
    re.IGNORECASE,
)
_MARKS = 4
"""The most tokens that a model adds around a text."""


class EmbeddingsApi:
    def __init__(self, entry: ModelEntry) -> None:
        self._entry = entry
        self._pace = Pace(entry.rpm, entry.tpm)
        self._slots = threading.BoundedSemaphore(entry.concurrency)

    @cached_property
    def price(self) -> Price | None:
        """None when requests may cost money and nobody knows how much."""
        entry = self._entry
        return entry.price or (listed_price(entry) if entry.paid else Price(input=0, output=0))

    @cached_property
    def _endpoint(self) -> Endpoint:
        entry, key = self._entry, self._entry.key()
        if entry.provider == "ollama":
            return Endpoint(entry, ollama_address(entry), key, _TOO_MUCH)
        # A server named by `url` is never sent OpenAI's key unless `key_env` asks for it.
        if not entry.url:
            key = key or os.environ.get("OPENAI_API_KEY")
            if not key:
                raise ModelUnavailable(f"{entry.name} needs a key in OPENAI_API_KEY, which is not set.")
        return Endpoint(entry, entry.url or OPENAI_URL, key, _TOO_MUCH)

    def embed(self, texts: list[str]) -> np.ndarray:
        """A unit vector for each text."""
        if current_run().driver:
            return on_driver(_for_worker, self._entry.model_dump_json(exclude_unset=True), texts)
        return self._pace.retrying(lambda: self._attempt(texts), self._entry.retries)

    def _attempt(self, texts: list[str]) -> np.ndarray:
        run, endpoint = current_run(), self._endpoint
        run.check()
        if run.budget and self.price is None and math.isfinite(run.budget.limits.usd):
            raise InputError(f"A usd limit needs the price of {self._entry.name}. Add price to the encoder's entry.")
        # No token is shorter than a byte.
        most = sum(len(text.encode()) + _MARKS for text in texts)
        rate = self.price.of(1, 0) if self.price else 0.0
        self._pace.wait(most / CHARACTERS_A_TOKEN)
        reserved = run.budget.attempt(rate * most, lm_call=False) if run.budget else nullcontext(Attempt(0))
        with self._slots, reserved as attempt:
            try:
                answer = endpoint.post(*self._request(texts))
            except ModelError as error:
                # A refused request is not billed. One that timed out may have been.
                if not isinstance(error, ModelTimeout):
                    attempt.usd = 0.0
                raise
            vectors, tokens = self._read(answer, len(texts))
            attempt.usd = rate * (tokens or most)
        return vectors

    def _request(self, texts: list[str]) -> tuple[str, dict[str, Any]]:
        entry = self._entry
        options, asked = dict(entry.options), {"model": entry.model, "input": texts}
        if entry.provider != "ollama":
            return "/embeddings", {"encoding_format": "float", **options, **asked}
        outer: dict[str, Any] = {name: options.pop(name) for name in ("dimensions", "keep_alive") if name in options}
        context = {"num_ctx": entry.context} if entry.context else {}
        # Ollama cuts a long text in silence unless it is told not to.
        return "/api/embed", {**asked, **outer, "options": context | options, "truncate": False}

    def _read(self, answer: Any, count: int) -> tuple[np.ndarray, int]:
        """The vectors in the order of the texts, and the tokens that were billed, or 0 if the server does not say."""
        try:
            if self._entry.provider == "ollama":
                rows, tokens = answer["embeddings"], answer.get("prompt_eval_count")
            else:
                by_index = {item.get("index", at): item["embedding"] for at, item in enumerate(answer["data"])}
                rows = [by_index[at] for at in range(len(answer["data"]))]
                tokens = (answer.get("usage") or {}).get("prompt_tokens")
            vectors = np.array(rows, dtype=np.float32)
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
            if vectors.ndim == 2 and len(vectors) == count and np.isfinite(lengths).all() and lengths.all():
                return vectors / lengths, max(int(tokens or 0), 0)
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
        raise ModelUnavailable(
            f"{self._entry.name} did not reply with one vector for each text. Check that it is an embedding model."
        )


@cache
def _shared(entry: str) -> EmbeddingsApi:
    """One for all of a cluster's workers, so that together they keep to its limits."""
    return EmbeddingsApi(ModelEntry.model_validate_json(entry))


def _for_worker(entry: str, texts: list[str]) -> np.ndarray:
    return _shared(entry).embed(texts)
