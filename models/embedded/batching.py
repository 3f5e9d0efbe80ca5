"""Running together the requests that arrive while the model is busy."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

SIZE = 8


class Batcher(Generic[T, R]):
    """A lone request waits for nothing. Whichever thread finds the model free works off the queue."""

    def __init__(self, work: Callable[[list[T]], Sequence[R]]) -> None:
        self._work, self._busy = work, threading.Lock()
        self._queue: list[tuple[T, Future[R]]] = []

    def __call__(self, item: T) -> R:
        self._queue.append((item, mine := Future[R]()))
        with self._busy:
            while not mine.done():
                batch = self._queue[:SIZE]
                del self._queue[: len(batch)]
                try:
                    for (_, future), result in zip(batch, self._work([item for item, _ in batch]), strict=True):
                        future.set_result(result)
                except BaseException as error:
                    for _, future in (each for each in batch if not each[1].done()):
                        future.set_exception(error)
        return mine.result()
