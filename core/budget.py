"""Hard limits on time, calls and money."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pydantic import PositiveFloat, PositiveInt

from honed.core.errors import BudgetReached
from honed.core.validation import Settings

Spent = tuple[int, float, float]
"""Calls, dollars and seconds."""


@dataclass(frozen=True)
class Limits:
    seconds: float = math.inf
    calls: float = math.inf
    usd: float = math.inf


class BudgetSettings(Settings):
    minutes: PositiveFloat = 10
    """For the search and its confirmation."""
    lm_calls: PositiveInt | None = None
    """Attempts to call a language model in the search, retries included."""
    usd: PositiveFloat | None = None
    """US dollars for the whole compile, test scoring included."""

    def limits(self) -> Limits:
        return Limits(60 * self.minutes, self.lm_calls or math.inf, self.usd or math.inf)


@dataclass
class Attempt:
    """One call in flight. It is charged its worst case unless the real cost is written here."""

    usd: float


class Budget:
    """Counts what has been spent, and refuses the call that could go over. Safe under many threads."""

    def __init__(
        self, limits: Limits, spent: Spent = (0, 0.0, 0.0), keep: Callable[[Spent], None] | None = None
    ) -> None:
        """`spent` is from before an interruption. `keep` is told the new amounts before each call and after it."""
        self.limits = limits
        self.calls, self.usd, self._earlier_seconds = spent
        self.largest_reserve = 0.0
        self._keep = keep or (lambda spent: None)
        self._held = 0.0
        self._in_flight = 0
        self._closed = False
        self._started = time.monotonic()
        self._settled = threading.Condition()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def skip(self, seconds: float) -> None:
        """Count time that passed before an interruption, or that a dry run's calls would take."""
        with self._settled:
            self._started -= seconds

    def check_time(self) -> None:
        if self.seconds >= self.limits.seconds:
            raise BudgetReached("minutes")

    @contextmanager
    def attempt(self, worst_usd: float, *, lm_call: bool = True) -> Iterator[Attempt]:
        """Reserve one call at its worst cost, and settle it afterwards. An encoder's counts only as money."""
        with self._settled:
            # Calls in flight usually cost less than they reserved, so it is worth waiting for them.
            self._settled.wait_for(lambda: self._affords(worst_usd) or not self._in_flight)
            if lm_call and not math.isinf(self.limits.seconds):
                # Replaying what was stored has caught up with the interruption, and so does the clock.
                self.skip(max(self._earlier_seconds - self.seconds, 0))
            self.largest_reserve = max(self.largest_reserve, worst_usd)
            self.check_time()
            if lm_call and (self._closed or self.calls + 1 > self.limits.calls):
                raise BudgetReached("lm_calls")
            if not self._affords(worst_usd):
                raise BudgetReached("usd")
            self.calls += lm_call
            self._in_flight += 1
            self._held += worst_usd
            self._keep((self.calls, self.usd + self._held, max(self.seconds, self._earlier_seconds)))
        attempt = Attempt(worst_usd)
        try:
            yield attempt
        finally:
            with self._settled:
                self._in_flight -= 1
                self._held = self._held - worst_usd if self._in_flight else 0.0
                self.usd += attempt.usd
                self._settled.notify_all()
                if worst_usd:
                    self._keep((self.calls, self.usd + self._held, max(self.seconds, self._earlier_seconds)))

    def write_off(self, spent: Spent) -> None:
        """What was spent before an interruption turns out to belong to another compile."""
        self.calls, self.usd, self._earlier_seconds = self.calls - spent[0], self.usd - spent[1], 0.0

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

    @contextmanager
    def closed(self, closed: bool = True) -> Iterator[None]:
        """Refuse every call inside this block, whatever is left."""
        self._closed = closed
        try:
            yield
        finally:
            self._closed = False

    def _affords(self, usd: float) -> bool:
        return self.usd + self._held + usd <= self.limits.usd
