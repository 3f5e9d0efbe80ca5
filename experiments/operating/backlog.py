"""Work that is done behind a server's back, so that it can neither slow nor fail a request."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from honed.core.errors import describe
from honed.core.progress import log
from honed.tools.secrets import scrubbed

T = TypeVar("T")

EVERY = 0.5
LAST_WAIT = 10.0
"""Seconds that a shutdown waits for what is left."""


class Backlog(Generic[T]):
    """What does not fit, or fails, is dropped and counted. That is said once, until it has worked again."""

    def __init__(self, what: str, most: int, handle: Callable[[list[T]], None]) -> None:
        self._what, self._most, self._handle = what, most, handle
        self.dropped, self._said = 0, False
        self._items: deque[T] = deque()
        self._working, self._counting, self._over = threading.Lock(), threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._repeat, name=f"honed-{what}", daemon=True)
        self._thread.start()

    def add(self, item: T) -> None:
        if len(self._items) < self._most:
            self._items.append(item)
        else:
            self._drop(1, "They come faster than they can be written.")

    def flush(self) -> None:
        with self._working:
            if not (batch := [self._items.popleft() for _ in range(len(self._items))]):
                return
            before = self.dropped
            try:
                self._handle(batch)
            except Exception as error:
                self._drop(len(batch), scrubbed(describe(error)))
            self._said &= self.dropped > before

    def close(self) -> None:
        self._over.set()
        self._thread.join(LAST_WAIT)

    def _repeat(self) -> None:
        while not self._over.wait(EVERY):
            self.flush()
        self.flush()

    def _drop(self, count: int, cause: str) -> None:
        with self._counting:
            self.dropped, said, self._said = self.dropped + count, self._said, True
        if not said:
            log.warning("Some %s are not being kept, and requests are still answered. %s", self._what, cause)
