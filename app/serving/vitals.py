"""A version's latest turns, and whether they are past a limit."""

import math
from collections import deque

from honed.app.serving.settings import Alerts
from honed.experiments.operating.turns import Served

FEWEST_TURNS, FEWEST_BAD = 20, 3
"""One slow or failed turn among the first few shows nothing."""
NOTICEABLE = 0.05
"""Seconds. A candidate that is slower by less is not slow, whatever the ratio."""


class Vitals:
    def __init__(self, alerts: Alerts) -> None:
        self._alerts = alerts
        self._turns: deque[tuple[bool, float]] = deque(maxlen=alerts.turns)

    def note(self, turn: Served) -> None:
        if turn.ending in ("ok", "error") and not turn.decision:
            self.add(turn.seconds, failed=turn.ending == "error")

    def add(self, seconds: float, *, failed: bool) -> None:
        self._turns.append((failed, seconds))

    def __len__(self) -> int:
        return len(self._turns)

    @property
    def error_rate(self) -> float:
        turns = list(self._turns)
        return sum(failed for failed, _ in turns) / max(len(turns), 1)

    @property
    def p95(self) -> float:
        seconds = sorted(each for _, each in list(self._turns))
        return seconds[math.ceil(0.95 * len(seconds)) - 1] if seconds else 0.0

    def breaches(self, champion: "Vitals | None" = None) -> dict[str, str]:
        """What is wrong, by kind. A candidate is not blamed for trouble that the champion has too."""
        turns, alerts, found = list(self._turns), self._alerts, {}
        failed, allowed = sum(each for each, _ in turns), alerts.error_rate + (champion.error_rate if champion else 0)
        if failed >= FEWEST_BAD and failed / len(turns) > allowed:
            found["errors"] = f"{failed} of its last {len(turns)} turns failed"
        limit = alerts.p95_seconds or math.inf
        if champion and len(champion) >= FEWEST_TURNS:
            usual = champion.p95
            limit = min(limit if usual <= limit else math.inf, max(usual * alerts.slowdown, usual + NOTICEABLE))
        if len(turns) >= FEWEST_TURNS and self.p95 > limit and sum(each > limit for _, each in turns) >= FEWEST_BAD:
            found["latency"] = f"its P95 is {self.p95:.3g} s, and the limit is {limit:.3g} s"
        return found
