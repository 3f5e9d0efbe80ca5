"""Keeping calls to a remote model under its limits for a minute."""

import threading
import time

from honed.core.run import current_run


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
