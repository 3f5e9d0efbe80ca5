"""The limits on one run of an agent, and the signs that it is going nowhere."""

import threading
import time
from collections.abc import Sequence

from pydantic import PositiveFloat, PositiveInt

from honed.core.run import Event, current_run
from honed.core.validation import Settings
from honed.signatures.actions import Call, Reason, Step
from honed.tools.transcript import Transcript


class RunLimits(Settings):
    steps: PositiveInt = 10
    """Decisions of the model, the answer included."""
    calls: PositiveInt = 20
    """Tool calls."""
    tokens: PositiveInt = 200_000
    """Checked before each step, taking it to cost what the last did, so one step can overshoot."""
    usd: PositiveFloat | None = None
    """US dollars, checked as `tokens` is."""
    seconds: PositiveFloat = 180
    """Time spent waiting for approval is not counted."""


class Meter:
    """What a run has spent, in this process and in those before it. It listens to the run's events."""

    def __init__(self, limits: RunLimits, run: Transcript) -> None:
        self.run_id = run.run_id
        self._limits, self._spent, self._sink = limits, dict(run.spent), current_run().sink
        self._began = time.monotonic() - run.spent["seconds"]
        self.deadline = min(self._began + limits.seconds, time.monotonic() + current_run().seconds_left)
        self._last = {"tokens": 0.0, "usd": 0.0}
        self._outer: Meter | None = current_run().meter
        self._lock = threading.Lock()

    def __call__(self, event: Event) -> None:
        if event.kind == "lm":
            with self._lock:
                self._last = {"tokens": event.usage.tokens, "usd": event.usage.usd}
                self._spent |= {name: self._spent[name] + amount for name, amount in self._last.items()}
        if self._sink:
            self._sink(event)

    def count_step(self, steps: int = 1) -> None:
        self._spent["steps"] += steps
        if self._outer:
            self._outer.count_step(steps)

    def count_calls(self, calls: int) -> None:
        with self._lock:
            self._spent["calls"] += calls
        if self._outer:
            self._outer.count_calls(calls)

    @property
    def room(self) -> tuple[int, int]:
        """The calls and the steps that are left, to this run and to every run above it."""
        own = int(self._limits.calls - self._spent["calls"]), int(self._limits.steps - self._spent["steps"])
        outer = self._outer.room if self._outer else own
        return min(own[0], outer[0]), min(own[1], outer[1])

    def spent(self) -> dict[str, float]:
        return self._spent | {"seconds": time.monotonic() - self._began}

    def exhausted(self) -> Reason | None:
        """The limit that another step would pass. A prompt only grows, so the next call costs at least the last."""
        limits, spent = self._limits, self._spent
        reached: dict[Reason, bool] = {
            "max_seconds": time.monotonic() >= self.deadline,
            "max_steps": spent["steps"] >= limits.steps,
            "max_tokens": spent["tokens"] + self._last["tokens"] > limits.tokens,
            "max_usd": limits.usd is not None and spent["usd"] + self._last["usd"] > limits.usd,
        }
        own = (reason for reason, is_reached in reached.items() if is_reached)
        return next(own, self._outer.exhausted() if self._outer else None)


def is_loop(calls: Sequence[Call], steps: Sequence[Step]) -> bool:
    """Whether each call has been made twice already, and, if it is a read, gave the same both times."""

    def stale(call: Call) -> bool:
        same = [step for step in steps if step.action == call]
        turns = {step.turn for step in same}
        return len(turns) >= 2 and (same[-1].effect == "write" or same[-1].observation == same[-2].observation)

    return all(map(stale, calls))


def unrepaired(steps: Sequence[Step]) -> Step | None:
    """An invalid call in the last turn, if the turn before had one too: its one repair has been used."""
    invalid = {step.turn: step for step in steps if step.observation and step.observation.status == "invalid"}
    turns = sorted({step.turn for step in steps})[-2:]
    return invalid[turns[-1]] if len(turns) == 2 and all(turn in invalid for turn in turns) else None
