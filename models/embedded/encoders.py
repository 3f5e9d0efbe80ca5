"""Embedding and reranking on ONNX Runtime, and in bulk on a GPU.

On the CPU texts run one at a time, each on one core. That wastes nothing on padding, and a text gets the same result
whatever it is sent with: 8-bit activations are scaled over a whole batch, so batching would change it.
"""

import copy
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
from tokenizers import Encoding, Tokenizer

from honed.core import progress, settings
from honed.core.protocols import Weights
from honed.core.run import current_run
from honed.models.embedded import devices, offloading
from honed.models.embedded.network import Network, open_network, tuned_network
from honed.models.embedded.store import Converted, Role, converted
from honed.models.entry import ModelEntry
from honed.models.prefixes import known_prefixes

Kind = Literal["query", "document"]
T = TypeVar("T")
Join = Callable[[list[Encoding], np.ndarray], T]
"""From a text's windows, and the model's output for each, to the text's result."""


def open_tokenizer(folder: Path) -> Tokenizer:
    """A tokenizer that cuts nothing, pads nothing, and reads `[SEP]` or `</s>` in a text as plain text."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer


_shared_tokenizer = lru_cache(maxsize=8)(open_tokenizer)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(settings.cores(), "honed-encoder")


def _on_all_cores(work: Callable[[str], T], texts: list[str]) -> list[T]:
    return list(_pool(os.getpid()).map(work, texts) if len(texts) > 1 else map(work, texts))


class TextModel:
    role: Role
    default: str
    _block = 256

    def __init__(self, name: str | None = None, revision: str | None = None) -> None:
        devices.setting()  # A wrong one is reported before any work is done.
        self.name = name or self.default
        self._converted = converted(self.name, self.role, revision)
        self._facts = self._converted.facts()
        self.context: int = self._facts["context"]

    @property
    def revision(self) -> str:
        return self._converted.revision

    @cached_property
    def _network(self) -> Network:
        return open_network(self._converted.folder)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return _shared_tokenizer(self._converted.folder)

    def _windows(self, text: str, room: int) -> list[Encoding]:
        """The text's tokens in pieces of at most `room`, so that none of a long text is left out."""
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        encoding.truncate(room)
        return [encoding, *encoding.overflowing]

    def _read(
        self, texts: list[str], split: Callable[[str], list[Encoding]], join: Join[T], *, movable: bool = True
    ) -> list[T]:
        """Each text's windows through the model. Only that differs between devices: `split` and `join` do not."""

        def on_cpu() -> list[T]:
            network = self._network

            def read(text: str) -> T:
                return join(windows := split(text), np.array([network.run(each) for each in windows]))

            return _on_all_cores(read, texts)

        def on_gpu(device: str) -> list[T]:
            windows = _on_all_cores(split, texts)
            return list(map(join, windows, offloading.outputs(self._converted, self.role, device, windows)))

        return (
            devices.on_gpu_or_cpu(self.name, on_gpu, on_cpu) if movable and offloading.worthwhile(texts) else on_cpu()
        )

    def _each(self, work: Callable[[list[str]], list[T]], texts: Sequence[str], *key: str) -> Iterator[T]:
        """The result of `work` for every text, reusing what this run has worked out already."""
        run = current_run()
        known = {} if run.memo is None else run.memo.setdefault((self.role, self.revision, *key), {})
        for start in range(0, len(texts), self._block):
            block, clock = texts[start : start + self._block], time.perf_counter()
            if saved := sum(known[text][1] for text in block if text in known):
                run.replayed(self.name, saved)
            if fresh := [text for text in dict.fromkeys(block) if text not in known]:
                results = work(fresh)
                each = (time.perf_counter() - clock) / len(fresh)
                known.update((text, (result, each)) for text, result in zip(fresh, results, strict=True))
            yield from (known[text][0] for text in block)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Encoder(TextModel):
    """Turns texts into unit vectors."""

    role = "encoder"
    default = "sentence-transformers/all-MiniLM-L6-v2"
    multilingual = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

    _original: "Encoder | None" = None
    """For a tuned encoder, the one that it was made from."""
    _tuning = ""

    def __init__(self, name: str | None = None, revision: str | None = None) -> None:
        super().__init__(name, revision)
        self.entry = ModelEntry(name=f"local/{self.name}")
        own: dict[str, str] = self._facts["prompts"]
        self.prefixes = own if any(own.values()) else known_prefixes(self.name)

    @property
    def dimension(self) -> int:
        return self._facts["dimension"]

    @property
    def untuned(self) -> "Encoder":
        return self._original or self

    def encode(self, texts: Sequence[str], kind: Kind = "query") -> np.ndarray:
        if self._original and kind == "document":
            return self._original.encode(texts, kind)
        rows = np.empty((len(texts), self.dimension), dtype=np.float32)
        with progress.task("Embedding", len(texts)) if len(texts) > self._block else nullcontext() as advance:
            vectors = self._each(partial(self._embed_all, kind), texts, kind, self.prefixes[kind], self._tuning)
            for at, vector in enumerate(vectors):
                rows[at] = vector
                if advance:
                    advance(1)
        return rows

    def token_starts(self, text: str) -> list[int]:
        """The offset in the text at which each of its tokens begins."""
        return [start for start, _ in self._tokenizer.encode(text, add_special_tokens=False).offsets]

    def tunable(self) -> Converted:
        return self._converted

    def tuned(self, weights: Weights) -> "Encoder":
        """This encoder with what `tuning` learned, in place of any earlier tuning. Documents are unaffected."""
        if not weights:
            return self.untuned
        tuned = copy.copy(self.untuned)
        tuned._original, tuned._tuning = self.untuned, weights.identity
        tuned._network = tuned_network(self._converted, weights)
        return tuned

    def _embed_all(self, kind: Kind, texts: list[str]) -> list[np.ndarray]:
        prefix, tokenizer = self.prefixes[kind], self._tokenizer
        marks = tokenizer.num_special_tokens_to_add(False)
        room = self.context - marks

        def split(text: str) -> list[Encoding]:
            windows = self._windows(prefix + text, room)
            if prefix and len(windows) > 1:
                lead = tokenizer.encode(prefix.rstrip(), add_special_tokens=False)
                windows = [Encoding.merge([lead, window]) for window in self._windows(text, room - len(lead))]
            return [tokenizer.post_process(window) for window in windows]

        def join(windows: list[Encoding], vectors: np.ndarray) -> np.ndarray:
            total = sum((len(window) - marks + 1) * vector for window, vector in zip(windows, vectors, strict=True))
            return total / np.linalg.norm(total)

        # Heads and thresholds are fitted on queries' vectors, so those have to be the ones that they are served with.
        return self._read(texts, split, join, movable=kind == "document")


class Reranker(TextModel):
    """Reads a query and a text together, and says how well the text answers it, as log-odds."""

    role = "reranker"
    default = "cross-encoder/ms-marco-MiniLM-L6-v2"

    def scores(self, query: str, texts: Sequence[str]) -> list[float]:
        tokenizer = self._tokenizer
        asked = self._windows(query, self.context // 2)
        room = self.context - len(asked[0]) - tokenizer.num_special_tokens_to_add(True)

        def split(text: str) -> list[Encoding]:
            return [tokenizer.post_process(a, b) for b in self._windows(text, room) for a in asked]

        def best(texts: list[str]) -> list[float]:
            return self._read(texts, split, lambda _, odds: float(odds[:, 0].max()))

        return list(self._each(best, texts, query))
