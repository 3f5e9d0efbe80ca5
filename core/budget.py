"""Hard limits on time, calls and money."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from honed.core.errors import BudgetReached


@dataclass(frozen=True)
class Limits:
    seconds: float = math.inf
    calls: float = math.inf
    usd: float = math.inf


@dataclass
class Attempt:
    """One call in flight. It is charged its worst case unless the real cost is written here."""

    usd: float


class Budget:
    """Counts what has been spent, and refuses the call that could go over. Safe under many threads."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.calls = 0
        self.usd = 0.0
        self._held = 0.0
        self._in_flight = 0
        self._started = time.monotonic()
        self._settled = threading.Condition()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def check_time(self) -> None:
        if self.seconds >= self.limits.seconds:
            raise BudgetReached("minutes")

    @contextmanager
    def attempt(self, worst_usd: float) -> Iterator[Attempt]:
        """Reserve one call at its worst cost, and settle it afterwards."""
        with self._settled:
            # Calls in flight usually cost less than they reserved, so it is worth waiting for them.
            self._settled.wait_for(lambda: self._affords(worst_usd) or not self._in_flight)
            self.check_time()
            if self.calls + 1 > self.limits.calls:
                raise BudgetReached("lm_calls")
            if not self._affords(worst_usd):
                raise BudgetReached("usd")
            self.calls += 1
            self._in_flight += 1
            self._held += worst_usd
        attempt = Attempt(worst_usd)
        try:
            yield attempt
        finally:
            with self._settled:
                self._in_flight -= 1
                self._held = self._held - worst_usd if self._in_flight else 0.0
                self.usd += attempt.usd
                self._settled.notify_all()

    def limit(self, **limits: float) -> None:
        self.limits = replace(self.limits, **limits)

    @contextmanager
    def under(self, **limits: float) -> Iterator[None]:
        """Use other limits for one phase of the work. What it spends still counts afterwards."""
        outer = self.limits
        self.limit(**limits)
        try:
            yield
        finally:
            self.limits = outer

    def _affords(self, usd: float) -> bool:
        return self.usd + self._held + usd <= self.limits.usd
