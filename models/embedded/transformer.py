"""A converted chat model's graph on ONNX Runtime, run on rows of one shared memory.

onnxruntime-genai writes the graph but does not run it: on a CPU its generators cannot join or leave a batch.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from honed.core import settings

Memory = list[np.ndarray]
"""What the model knows of the tokens that it has read: a tensor for each of its past inputs, with a row a sequence."""


@dataclass(frozen=True)
class _Past:
    name: str
    present: str
    shape: tuple[int, ...]
    """Of one row. Keys and values are (heads, 1, width), where the middle axis grows by one a token."""
    grows: bool
    """False for the state of a convolution or a recurrent layer, which each token replaces."""


@dataclass(frozen=True)
class _Bound:
    memory: Memory
    rows: range
    binding: onnxruntime.IOBinding
    replaced: list[tuple[np.ndarray, np.ndarray]]
    """Each tensor that does not grow, and where its rows' next values are written."""


class Transformer:
    def __init__(self, folder: Path) -> None:
        facts = json.loads((folder / "genai_config.json").read_text(encoding="utf-8"))["model"]
        self.vocabulary_size: int = facts["vocab_size"]
        self.end_tokens: list[int] = np.atleast_1d(facts["eos_token_id"]).tolist()
        options = onnxruntime.SessionOptions()
        # With more threads than heads, a lone row's attention is summed in another order than a batch's.
        options.intra_op_num_threads = min(settings.cores(), facts["decoder"]["num_attention_heads"])
        options.log_severity_level = 4  # A failure is raised as well.
        file = folder / facts["decoder"]["filename"]
        self._session = onnxruntime.InferenceSession(str(file), options, ["CPUExecutionProvider"])
        self._shapes = {node.name: node.shape for node in self._session.get_inputs()}
        self._pasts = [
            _past(name, shape, facts["decoder"]["head_size"])
            for name, shape in self._shapes.items()
            if name.startswith("past")
        ]
        self._scores_last = next(node for node in self._session.get_outputs() if node.name == "logits").shape[1] == 1
        self._bound: _Bound | None = None
        self.grows_only = all(past.grows for past in self._pasts)
        """Whether reading more tokens leaves the memory of the earlier ones as it was."""

    def row_bytes(self, capacity: int) -> int:
        return sum(4 * math.prod(_sized(past, capacity)) for past in self._pasts)

    def memory(self, rows: int, capacity: int) -> Memory:
        return [np.zeros((rows, *_sized(past, capacity)), np.float32) for past in self._pasts]

    def view(self, memory: Memory, row: int, length: int) -> Memory:
        """The part of a memory that holds a row's first tokens."""
        return [
            tensor[row, :, :length] if past.grows else tensor[row]
            for past, tensor in zip(self._pasts, memory, strict=True)
        ]

    def read(
        self, memory: Memory, first: int, tokens: list[list[int]], lengths: list[int], keep: list[int]
    ) -> np.ndarray:
        """Give each row from `first` on its tokens, after the `lengths` that they hold. Returns their next scores.

        Several rows can take only one token each. A row that is not in `keep` may go on as if it had read nothing.
        """
        rows, count = range(first, first + len(tokens)), len(tokens[0])
        # Binding every layer takes a twentieth of a step, and most steps are on the same rows as the last.
        if not (self._bound and self._bound.memory is memory and self._bound.rows == rows):
            self._bound = self._bind(memory, rows)
        binding, before = self._bound.binding, np.array(lengths, np.int64)[:, None]
        given = {
            "input_ids": np.array(tokens, np.int64),
            "attention_mask": (np.arange(max(lengths) + count) < before + count).astype(np.int64),
        }
        if shape := self._shapes.get("position_ids"):
            # Some models count positions along three axes, which for text are the same.
            given["position_ids"] = np.tile(before + np.arange(count), (*shape[:-2], 1, 1))
        for name, array in given.items():
            binding.bind_cpu_input(name, array)
        logits = np.empty((len(rows), 1 if self._scores_last else count, self.vocabulary_size), np.float32)
        binding.bind_output("logits", *_at(logits))
        self._session.run_with_iobinding(binding)
        for tensor, written in self._bound.replaced:
            tensor[keep] = written[[row - first for row in keep]]
        return logits[:, -1]

    def _bind(self, memory: Memory, rows: range) -> _Bound:
        bound = _Bound(memory, rows, self._session.io_binding(), [])
        for past, tensor in zip(self._pasts, memory, strict=True):
            held = written = tensor[rows.start : rows.stop]
            if not past.grows:
                written = np.empty_like(held)
                bound.replaced.append((tensor, written))
            bound.binding.bind_input(past.name, *_at(held))
            bound.binding.bind_output(past.present, *_at(written))
        return bound


def _at(array: np.ndarray) -> tuple[object, ...]:
    """Where the runtime finds an array, to use it in place."""
    return "cpu", 0, array.dtype.type, array.shape, array.ctypes.data


def _past(name: str, shape: list[int | str], head_size: int) -> _Past:
    grows = name.startswith("past_key_values")
    sizes = [size if isinstance(size, int) else head_size for size in shape[1:]]
    present = "present" + name[name.index(".") :]
    return _Past(name, present, (sizes[0], 1, sizes[2]) if grows else tuple(sizes), grows)


def _sized(past: _Past, capacity: int) -> tuple[int, ...]:
    return (past.shape[0], capacity, past.shape[2]) if past.grows else past.shape
