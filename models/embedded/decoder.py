"""A chat model shared by threads. Each follows its own reply, and their next tokens are read in one step."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from honed.core.run import Run, current_run
from honed.models.embedded.batching import PATIENCE, Batcher
from honed.models.embedded.rows import Rows, Sequence
from honed.models.embedded.transformer import Transformer


@dataclass(frozen=True)
class _Reading:
    sequence: Sequence
    tokens: list[int]
    starts: bool = False


class State:
    """One prompt and the reply so far."""

    def __init__(self, batcher: Batcher[_Reading, np.ndarray], sequence: Sequence, rest: list[int], run: Run) -> None:
        self._batcher, self._sequence, self._run = batcher, sequence, run
        self.logits = batcher(_Reading(sequence, rest, starts=True), sequence, run)
        """The scores for the next token."""
        self.reused = sequence.reused
        """How many tokens of the prompt did not have to be read again."""

    def aside(self) -> AbstractContextManager[None]:
        """Around work of unknown length between two tokens, which must not hold up the other replies."""
        return self._batcher.aside()

    def append(self, tokens: list[int]) -> None:
        # Only single tokens can share a step. Reading several is bound by arithmetic, and would gain little.
        kind = None if len(tokens) == 1 else self._sequence
        self.logits = self._batcher(_Reading(self._sequence, tokens), kind, self._run)


class Decoder:
    def __init__(self, folder: Path) -> None:
        model = Transformer(folder)
        self.vocabulary_size, self.end_tokens = model.vocabulary_size, model.end_tokens
        self._rows = Rows(model)
        self._batcher = Batcher(self._read)
        self._line: list[Sequence] = []
        """In order of arrival. Those at the front are running, as many as fit."""
        self._moved = threading.Condition()

    @contextmanager
    def reading(self, prefix: list[int], rest: list[int], room: int) -> Iterator[State]:
        """Read a prompt, leaving room for a reply. Other threads' replies wait for each token of this one."""
        sequence, run = Sequence(tuple(prefix), len(prefix) + len(rest) + room), current_run()
        try:
            with self._moved:
                self._line.append(sequence)
                while not self._fits(sequence):
                    run.check()
                    self._moved.wait(PATIENCE)
            with self._batcher.joined():
                yield State(self._batcher, sequence, rest, run)
        finally:
            with self._moved:
                sequence.ended = True
                self._line.remove(sequence)
                self._moved.notify_all()

    def _fits(self, sequence: Sequence) -> bool:
        front = self._line[: self._line.index(sequence) + 1]
        return len(front) <= self._rows.fitting(max(each.longest for each in front))

    def _read(self, batch: list[_Reading]) -> Iterable[np.ndarray]:
        if len(batch) > 1:
            return self._rows.step({each.sequence: each.tokens[0] for each in batch})
        (only,) = batch
        return [(self._rows.start if only.starts else self._rows.read)(only.sequence, only.tokens)]
