"""The sequences that a chat model is working on, each in a row of one memory, and the prefixes that it keeps."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from honed.models.embedded.batching import SIZE
from honed.models.embedded.transformer import Memory, Transformer

PREFIXES = 4
"""Prefixes kept at once, so that a few predictors can take turns without reading their demos again."""
MEMORY = 2 << 30
"""Bytes for the rows. Longer sequences get fewer rows, but always one."""
LONGEST_SHARED = 4096
"""Past this length some models, such as Phi, change how positions are encoded, and do so for the whole batch."""
_GRAIN = 512


@dataclass(eq=False)
class Sequence:
    prefix: tuple[int, ...]
    longest: int
    """The most tokens that it can come to hold."""
    length: int = 0
    reused: int = 0
    """How many of its tokens did not have to be read."""
    ended: bool = False


class Rows:
    """Not safe for two threads at once, except that any may call `fitting` or mark a sequence as ended."""

    def __init__(self, model: Transformer) -> None:
        self._model = model
        self._memory: Memory = []
        self._capacity = self._count = 0
        self._owners: list[Sequence] = []
        """By row. One that has ended stays until its row is needed, and its prefix with it."""
        self._prefixes: OrderedDict[tuple[int, ...], Memory] = OrderedDict()
        self._agreed: set[int] = set()
        """The numbers of rows that have been seen to get the very same scores together as alone."""
        self._disagreed = False

    def fitting(self, longest: int) -> int:
        """How many sequences can run at once if the longest may reach this length."""
        if longest > LONGEST_SHARED:
            return 1
        return max(1, min(SIZE, MEMORY // self._model.row_bytes(_capacity(longest))))

    def start(self, sequence: Sequence, rest: list[int]) -> np.ndarray:
        """Read a prompt. Its two parts are always read separately, so a reply does not depend on what was cached."""
        prefix = sequence.prefix
        row = self._free_row(sequence)
        left = self._owners[row] if row < len(self._owners) else None
        self._owners[row : row + 1] = [sequence]
        held = self._model.view(self._memory, row, len(prefix))
        if prefix in self._prefixes:
            self._prefixes.move_to_end(prefix)
            if not (left and left.prefix == prefix and left.length >= len(prefix) and self._model.grows_only):
                _copy(self._prefixes[prefix], held)
            sequence.length = sequence.reused = len(prefix)
        else:
            # A recurrent layer would start from what the row's last owner left.
            for tensor in held:
                tensor.fill(0)
            if prefix:
                self.read(sequence, list(prefix))
                self._prefixes[prefix] = [tensor.copy() for tensor in held]
                if len(self._prefixes) > PREFIXES:
                    self._prefixes.popitem(last=False)
        return self.read(sequence, rest)

    def read(self, sequence: Sequence, tokens: list[int]) -> np.ndarray:
        row = self._owners.index(sequence)
        logits = self._model.read(self._memory, row, [tokens], [sequence.length], keep=[row])
        sequence.length += len(tokens)
        return logits[0]

    def step(self, tokens: dict[Sequence, int]) -> Iterator[np.ndarray]:
        """Read one token for each of several sequences, with one pass over the weights."""
        self._close_gaps()
        rows = [self._owners.index(sequence) for sequence in tokens]
        first = min(rows)
        # The rows have to be adjacent, so one that lies between and has other work to do reads a token for nothing.
        span = self._owners[first : max(rows) + 1]
        trusted = len(span) in self._agreed and not self._disagreed
        if not self._disagreed:
            given, lengths = [[tokens.get(each, 0)] for each in span], [each.length for each in span]
            together = self._model.read(self._memory, first, given, lengths, keep=rows if trusted else [])
        for row, (sequence, token) in zip(rows, tokens.items(), strict=True):
            if trusted:
                sequence.length += 1
                yield together[row - first]
            else:
                # Kernels are chosen by processor, precision and size, and a stored reply must not vary with its batch.
                alone = self.read(sequence, [token])
                self._disagreed = self._disagreed or not np.array_equal(alone, together[row - first])
                yield alone
        self._agreed.add(len(span))

    def _free_row(self, sequence: Sequence) -> int:
        live = [each for each in self._owners if not each.ended]
        if sequence.longest > self._capacity or len(live) >= self._count:
            longest = max(each.longest for each in [*live, sequence])
            count, capacity = max(self.fitting(longest), len(live) + 1), _capacity(longest)
            memory = self._model.memory(count, capacity)
            for row, each in enumerate(live):
                self._move(each, memory, row)
            self._memory, self._owners, self._count, self._capacity = memory, live, count, capacity
        return next((row for row, each in enumerate(self._owners) if each not in live), len(self._owners))

    def _close_gaps(self) -> None:
        owners = self._owners
        while (gap := next((row for row, each in enumerate(owners) if each.ended), None)) is not None:
            if not owners[-1].ended:
                self._move(owners[-1], self._memory, gap)
                owners[gap] = owners[-1]
            owners.pop()

    def _move(self, sequence: Sequence, memory: Memory, row: int) -> None:
        source = self._model.view(self._memory, self._owners.index(sequence), sequence.length)
        _copy(source, self._model.view(memory, row, sequence.length))


def _capacity(longest: int) -> int:
    return -(-longest // _GRAIN) * _GRAIN


def _copy(source: Memory, target: Memory) -> None:
    for old, new in zip(source, target, strict=True):
        new[...] = old
