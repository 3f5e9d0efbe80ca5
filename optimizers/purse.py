"""How much more work the budget allows, so that a search can plan its races to fit."""

import math
from collections.abc import Sequence
from statistics import median

from honed.core.budget import Budget
from honed.core.run import current_run
from honed.evaluation.records import Record
from honed.optimizers.trials import Trials
from honed.programs.base import gateway_of

MOST_REQUESTS = 3000
"""What a search plans for when no limit is nearer."""
_SLACK = 0.97
"""Of `lm_calls`. The rest is for retries, and for calls that an interruption loses."""


class Purse:
    """Work is counted in distinct requests to models, or in rows for a program that prompts none."""

    def __init__(self, budget: Budget, trials: Trials, share: float = 1.0) -> None:
        """It may use `share` of what is left of each limit."""
        self._budget, self._trials, self._tab = budget, trials, current_run().tab
        self._first, self._began = self.spent, budget.seconds
        self._requests = share * (_SLACK * budget.limits.calls - self._tab.requests)
        self._most = share * MOST_REQUESTS if trials.prompted else math.inf
        self._seconds = share * (budget.limits.seconds - budget.seconds)
        self.usd = math.inf
        """What its models may cost in all."""
        self._timed: tuple[float, float] = self.spent, budget.seconds
        self.nearest_limit: str | None = None
        """The limit that the last answer of `left` came from."""

    @property
    def spent(self) -> int:
        return self._tab.requests if self._trials.prompted else self._trials.rows

    def start_timing(self, first: Sequence[Record]) -> None:
        """Time work from here on, as if it began with these rows. What came before, such as a fit, is not typical."""
        gateway = gateway_of(self._trials.program)
        took = (
            median(each.seconds or 0 for each in first)
            * len(first)
            / (gateway.concurrency(batched=False) if gateway else 1)
        )
        self._timed = self.spent - self._trials.work_a_row * len(first), self._budget.seconds - took

    @property
    def seconds(self) -> float:
        """All that it began with."""
        return self._seconds

    def deadline(self, share: float) -> float:
        return self._began + share * self._seconds

    def left(self, share: float) -> float:
        """The work that fits before `share` of the purse is used. A resumed compile gets the same answers again."""
        work, self.nearest_limit, clock = self._tab.decided("purse", lambda: self._left(share))
        self._budget.skip(max(clock - self._budget.seconds, 0))
        return float(work)

    def _left(self, share: float) -> tuple[float, str | None, float]:
        budget, used, trials = self._budget, self.spent - self._first, self._trials
        room: dict[str | None, float] = {None: min(share * self._most - used, 1e9)}
        if trials.prompted:
            room["lm_calls"] = min(share * self._requests - used, budget.limits.calls - budget.calls)
        # Without a model, the time goes on fits rather than rows, so the search just runs until its deadline.
        if trials.prompted and (done := self.spent - self._timed[0]):
            room["minutes"] = (self.deadline(share) - budget.seconds) * done / (budget.seconds - self._timed[1] + 1e-9)
        if trials.prompted and trials.usd and used:
            room["usd"] = (share * self.usd - trials.usd) * used / trials.usd
        nearest = min(room, key=room.__getitem__)
        return max(room[nearest], 0), nearest, budget.seconds
