"""Keeping calls to a remote model under its limits for a minute."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from honed.core.run import current_run
from honed.models.errors import ModelBusy, ModelUnavailable, ModelUnreachable

FIRST_WAIT = 0.5
LONGEST_WAIT = 30.0
"""Seconds between attempts, whatever a server's Retry-After asks for."""

T = TypeVar("T")


class Pace:
    """Spreads calls evenly, since providers enforce a minute's limit over shorter spans too."""

    def __init__(self, requests: float | None, tokens: float | None) -> None:
        self._requests, self._tokens = requests, tokens
        self._free, self._lock = 0.0, threading.Lock()

    def wait(self, tokens: float) -> None:
        """Return when a call of about this many tokens may be sent."""
        gap = max(60 / self._requests if self._requests else 0, 60 * tokens / self._tokens if self._tokens else 0)
        with self._lock:
            turn = max(self._free, time.monotonic())
            self._free = turn + gap
        run = current_run()
        while (left := turn - time.monotonic()) > 0:
            run.cancelled.wait(min(left, 0.5))
            run.check()

    def hold(self, seconds: float) -> None:
        """The server has asked for a pause, which then holds for every thread."""
        with self._lock:
            self._free = max(self._free, time.monotonic() + seconds)

    def retrying(self, attempt: Callable[[], T], retries: int) -> T:
        """Try again while the server is busy. The attempt calls `wait`, which keeps the pause."""
        failures = 0
        while True:
            try:
                return attempt()
            except ModelBusy as error:
                failures += 1
                if failures > retries:
                    kind = ModelUnavailable if isinstance(error, ModelUnreachable) else ModelBusy
                    raise kind(f"{error} (tried {failures} times)" if failures > 1 else str(error)) from None
                wait = FIRST_WAIT * 2 ** (failures - 1) if error.retry_after is None else error.retry_after
                self.hold(min(wait, LONGEST_WAIT))
