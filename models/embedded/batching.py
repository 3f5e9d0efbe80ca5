"""Running together the requests that arrive while the model is busy."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from honed.core import settings
from honed.core.run import Run

T = TypeVar("T")
R = TypeVar("R")

SIZE = 8
PATIENCE = 0.1
"""Seconds between a waiting thread's looks at whether its run was cancelled."""
GRACE = 0.02
"""Seconds for which batches still wait for a member that has stepped aside."""


@dataclass(eq=False)
class _Job(Generic[T, R]):
    item: T
    kind: Hashable
    outcome: Future[R] = field(default_factory=Future)


class Batcher(Generic[T, R]):
    """A lone request waits for nothing. Whichever thread finds the model free runs the next batch.

    A batch is the oldest item and those of its kind. `work` is never run twice at once. If it fails, it is given
    each item that it had not answered again, alone.
    """

    def __init__(self, work: Callable[[list[T]], Iterable[R]]) -> None:
        self._work = work
        self._changed = threading.Condition()
        self._queue: list[_Job[T, R]] = []
        self._busy = False
        self._members = 0
        self._aside: list[float] = []
        """For each member that has stepped aside, when batches stop waiting for it."""

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Promise one item after another throughout this block, so that each batch waits for the next one.

        Otherwise the first thread to come back from a batch would run its next item alone.
        """
        with self._changed:
            self._members += 1
        try:
            yield
        finally:
            with self._changed:
                self._members -= 1
                self._changed.notify_all()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For a member. If it is soon back it stays in step with the others, and if not they go on without it."""
        until = time.monotonic() + GRACE
        with self._changed:
            self._aside.append(until)
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._aside.remove(until)

    def __call__(self, item: T, kind: Hashable, run: Run) -> R:
        mine = _Job[T, R](item, kind)
        with self._changed:
            self._queue.append(mine)
        try:
            while batch := self._turn(mine, run):
                self._lead(batch)
        finally:
            with self._changed:
                self._queue = [job for job in self._queue if job is not mine]
        return mine.outcome.result()

    def _turn(self, mine: _Job[T, R], run: Run) -> list[_Job[T, R]]:
        """Wait until there is a batch for this thread to run, or none because its own item is done."""
        with self._changed:
            while not mine.outcome.done():
                run.check()
                graces = [left for until in self._aside if (left := until - time.monotonic()) > 0]
                if not self._busy and len(self._queue) >= self._members - len(self._aside) + len(graces):
                    self._busy = True
                    return [job for job in self._queue if job.kind == self._queue[0].kind][:SIZE]
                self._changed.wait(min(graces, default=PATIENCE))
        return []

    def _lead(self, batch: list[_Job[T, R]]) -> None:
        # If this thread is interrupted, the others' items stay in the queue, and one of them takes over.
        try:
            self._attempt(batch)
        finally:
            with self._changed:
                self._busy = False
                self._queue = [job for job in self._queue if not job.outcome.done()]
                self._changed.notify_all()

    def _attempt(self, batch: list[_Job[T, R]]) -> None:
        try:
            for job, result in zip(batch, self._work([job.item for job in batch]), strict=True):
                job.outcome.set_result(result)
        except Exception as error:
            for job in (each for each in batch if not each.outcome.done()):
                if len(batch) == 1:
                    job.outcome.set_exception(error)
                else:
                    # One by one, so that an error reaches only the request that caused it.
                    self._attempt([job])


class Lanes(Generic[T, R]):
    """A batcher for each core, for work that takes one core. An item joins the lane that has the fewest."""

    def __init__(self, work: Callable[[list[T]], Iterable[R]]) -> None:
        self._loads = {Batcher(work): 0 for _ in range(settings.cores())}
        self._lock = threading.Lock()

    def __call__(self, item: T, kind: Hashable, run: Run) -> R:
        with self._lock:
            lane = min(self._loads, key=self._loads.__getitem__)
            self._loads[lane] += 1
        try:
            return lane(item, kind, run)
        finally:
            with self._lock:
                self._loads[lane] -= 1
