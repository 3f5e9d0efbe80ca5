"""A cheap look at whether a strategy of several calls is worth a race: does it mend the leader's errors?"""

from collections.abc import Sequence
from statistics import fmean

from honed.bundles.spec import Spec
from honed.core import progress
from honed.core.budget import Budget
from honed.core.run import current_run
from honed.evaluation.records import Record
from honed.optimizers.optimizer import Candidate, label
from honed.optimizers.plan import Exam
from honed.optimizers.racing import LM_ROWS
from honed.optimizers.trials import Trials

ROWS = 4
"""At a time: wrong ones, more wrong ones, and right ones."""
TIME_SHARE, LEAST_SECONDS = 0.15, 5.0
"""What all the glances together may add to the time that the search has taken."""
LEAST_GAIN = 0.03


class Glance:
    def __init__(self, trials: Trials, budget: Budget, exams: Sequence[Exam], at_once: int) -> None:
        """`at_once` is how many rows run together."""
        self._trials, self._budget, self._exams, self._at_once = trials, budget, exams, at_once
        self._began, self._spent = budget.seconds, 0.0

    def promising(self, spec: Spec, leader: Candidate) -> bool:
        """Whether what it mends outweighs what it breaks, on a few rows of each kind."""
        met = [each for each in zip(self._exams, leader.raced, strict=False) if each[1].fault != "outage"]
        wrong, right = ([each for each in met if (each[1].score < 1) == failed] for failed in (True, False))
        # Fewer rows than a first rung could give no firm evidence.
        if len(wrong) < 2 or len(self._exams) < LM_ROWS[0] or spec == leader.spec:
            return False
        seconds = ROWS * fmean(record.seconds or 0 for _, record in wrong) * spec.most_calls / leader.spec.most_calls
        if not current_run().tab.decided("glance", lambda: self._has(seconds / self._at_once)):
            return False
        clock = self._budget.seconds
        try:
            with progress.task(f"Glancing at {label(spec, leader.spec)}"):
                if sum(self._gains(spec, wrong[:ROWS])) <= 0.5:
                    return False
                mended, broken = self._gains(spec, wrong[: 2 * ROWS]), self._gains(spec, right[:ROWS])
        finally:
            self._spent += self._budget.seconds - clock
        return (len(wrong) * fmean(mended) + len(right) * fmean(broken or [0])) / len(met) > LEAST_GAIN

    def _has(self, seconds: float) -> bool:
        searched = self._budget.seconds - self._began - self._spent
        return self._spent + seconds <= max(TIME_SHARE * searched, LEAST_SECONDS)

    def _gains(self, spec: Spec, met: Sequence[tuple[Exam, Record]]) -> list[float]:
        records = self._trials.records(spec, [exam for exam, _ in met])
        return [new.score - old.score for new, (_, old) in zip(records, met, strict=True)]
