"""Embedding and reranking on ONNX Runtime.

Texts run one at a time, each on one core. That wastes nothing on padding, and a text gets the same result whatever
it is sent with: 8-bit activations are scaled over a whole batch, so batching would change it.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
from tokenizers import Encoding, Tokenizer

from honed.core import progress, settings
from honed.core.run import current_run
from honed.models.embedded.store import Role, converted

_BLOCK = 256

T = TypeVar("T")


def open_tokenizer(folder: Path) -> Tokenizer:
    """A tokenizer that cuts nothing, pads nothing, and reads `[SEP]` or `</s>` in a text as plain text."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer


class Network:
    def __init__(self, folder: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # Without this, 8-bit products overflow on x86 processors that lack VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = onnxruntime.InferenceSession(str(folder / "model.onnx"), options, ["CPUExecutionProvider"])
        self._inputs = {node.name for node in self._session.get_inputs()}
        self.tokenizer = open_tokenizer(folder)

    def run(self, encoding: Encoding) -> np.ndarray:
        given = {"ids": encoding.ids, "types": encoding.type_ids}
        return self._session.run(None, {name: np.array([given[name]], dtype=np.int64) for name in self._inputs})[0][0]


_open_network = lru_cache(maxsize=8)(Network)


class TextModel:
    role: Role
    default: str

    def __init__(self, name: str | None = None, revision: str | None = None) -> None:
        self.name = name or self.default
        self._converted = converted(self.name, self.role, revision)
        self._facts = self._converted.facts()
        self.revision = self._converted.revision
        self.context: int = self._facts["context"]

    @cached_property
    def _network(self) -> Network:
        return _open_network(self._converted.folder)

    def _windows(self, text: str, room: int) -> list[Encoding]:
        """The text's tokens in pieces of at most `room`, so that none of a long text is left out."""
        encoding = self._network.tokenizer.encode(text, add_special_tokens=False)
        encoding.truncate(room)
        return [encoding, *encoding.overflowing]

    def _each(self, work: Callable[[str], T], texts: Sequence[str], *key: str) -> Iterator[T]:
        """`work` for every text on all cores, reusing what this run has worked out already."""
        run = current_run()
        known = {} if run.memo is None else run.memo.setdefault((self.role, self.revision, *key), {})
        for start in range(0, len(texts), _BLOCK):
            block, clock = texts[start : start + _BLOCK], time.perf_counter()
            if saved := sum(known[text][1] for text in block if text in known):
                run.replayed(self.name, saved)
            fresh = [text for text in dict.fromkeys(block) if text not in known]
            if len(fresh) > 1:
                with ThreadPoolExecutor(settings.cores()) as pool:
                    results = list(pool.map(work, fresh))
            else:
                results = list(map(work, fresh))
            each = (time.perf_counter() - clock) / max(len(fresh), 1)
            known.update((text, (result, each)) for text, result in zip(fresh, results, strict=True))
            yield from (known[text][0] for text in block)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Encoder(TextModel):
    """Turns texts into unit vectors."""

    role = "encoder"
    default = "sentence-transformers/all-MiniLM-L6-v2"

    def encode(self, texts: Sequence[str], kind: Literal["query", "document"] = "query") -> np.ndarray:
        prompt = self._facts["prompts"][kind]
        vectors = self._each(lambda text: self._embed(prompt + text), texts, prompt)
        if len(texts) <= _BLOCK:
            return np.stack(list(vectors))
        rows = []
        with progress.task("Embedding", len(texts)) as advance:
            for vector in vectors:
                rows.append(vector)
                advance(1)
        return np.stack(rows)

    def token_starts(self, text: str) -> list[int]:
        """The offset in the text at which each of its tokens begins."""
        return [start for start, _ in self._network.tokenizer.encode(text, add_special_tokens=False).offsets]

    def _embed(self, text: str) -> np.ndarray:
        network = self._network
        windows = self._windows(text, self.context - network.tokenizer.num_special_tokens_to_add(False))
        total = sum((len(window) + 1) * network.run(network.tokenizer.post_process(window)) for window in windows)
        return total / np.linalg.norm(total)


class Reranker(TextModel):
    """Reads a query and a text together, and says how well the text answers it, as log-odds."""

    role = "reranker"
    default = "cross-encoder/ms-marco-MiniLM-L6-v2"

    def scores(self, query: str, texts: Sequence[str]) -> list[float]:
        network = self._network
        asked = self._windows(query, self.context // 2)
        room = self.context - len(asked[0]) - network.tokenizer.num_special_tokens_to_add(True)

        def score(text: str) -> float:
            pairs = (network.tokenizer.post_process(a, b) for a in asked for b in self._windows(text, room))
            return max(float(network.run(pair)[0]) for pair in pairs)

        return list(self._each(score, texts, query))
