"""Successive halving: challengers meet the leader on the same shuffled rows, and at each rung the worse half goes."""

import math
from collections.abc import Sequence

import numpy as np

from honed.core import progress
from honed.evaluation.records import Record
from honed.optimizers.objective import Objective, Standing
from honed.optimizers.optimizer import Candidate
from honed.optimizers.plan import Exam
from honed.optimizers.purse import Purse
from honed.optimizers.trials import Trials

RACE_SHARE = 0.7
"""Of each limit. The rest is kept for confirmation."""
BARREN_SHARE = 0.92
"""If that much has brought nothing to confirm, the race goes on to here."""
FEWEST_ROWS = 8
LM_ROWS, FREE_ROWS = (24, 320), (400, 2500)
"""The first rung and the last, if the budget allows. Rows that need no language model are cheap, so more are used."""
ROWS_A_CHALLENGER = 26
"""What a round needs for each challenger, over all its rungs."""

_RISK = 0.2
_LONGER = 1.25


class Race:
    def __init__(self, trials: Trials, exams: Sequence[Exam], purse: Purse, objective: Objective) -> None:
        self._trials, self._purse, self._objective = trials, purse, objective
        self._first, last = LM_ROWS if trials.prompted else FREE_ROWS
        self.exams = exams[:last]
        self.share = RACE_SHARE
        self.cramped = False
        """Whether the budget has made a rung shorter than it should be."""
        self._costs: dict[Candidate, float] = {}

    def cost(self, candidate: Candidate) -> float:
        """The work that its last rows took, for each. Before any, that of a row with nothing to reuse."""
        return self._costs.get(candidate, self._trials.work_for(candidate.spec))

    def score(self, candidate: Candidate, rows: int, most_work: float = math.inf) -> None:
        """Bring the candidate up to this many rows, stopping short if that takes more than `most_work`."""
        known, before = len(self._trials.so_far(candidate.spec, self.exams)), self._purse.spent
        done = known
        try:
            with progress.task(f"Trying {candidate.label}", rows) as advance:
                advance(min(known, rows))
                while done < rows and (left := most_work - (self._purse.spent - before)) >= 0:
                    start, done = done, min(done + self._step(candidate, done, left), rows)
                    self._trials.records(candidate.spec, self.exams[start:done], advance)
        finally:
            # The budget may end in the middle of a step.
            candidate.raced = self._trials.so_far(candidate.spec, self.exams)
        if len(candidate.raced) > known:
            self._costs[candidate] = (self._purse.spent - before) / (len(candidate.raced) - known)

    def halve(self, leader: Candidate, challengers: Sequence[Candidate], allowance: float) -> None:
        """Spend up to `allowance` on finding the best challenger. The evidence is left in each one's `raced`."""
        alive, rows, end = list(challengers), 0, self._purse.spent + allowance
        while alive and rows < len(self.exams):
            wanted = min(max(self._first, 2 * rows), len(self.exams))
            left = min(end - self._purse.spent, self._purse.left(self.share))
            share = left / (math.ceil(math.log2(len(alive))) + 1)
            fewest = min(rows + FEWEST_ROWS, wanted)
            affordable = (n for n in range(wanted, fewest - 1, -1) if self._work([leader, *alive], n) <= share)
            reach = next(affordable, fewest if self._work([leader, *alive], fewest) <= left else rows)
            self.cramped |= reach < wanted
            if reach == rows:
                return
            self.score(leader, reach)
            for each in alive:
                self.score(
                    each, reach, 3 * max(self._work([each], reach), reach - rows) if self._trials.prompted else math.inf
                )
            rows = reach
            alive = [each for each in self.ranked(leader, alive) if not self._out(each, leader, rows)]
            if len(alive) == 1 and self._settled(alive[0], leader):
                return
            alive = alive[: math.ceil(len(alive) / 2)]

    def ranked(self, leader: Candidate, challengers: Sequence[Candidate]) -> list[Candidate]:
        """The best first. One that stayed in for longer is ahead of any that dropped out before it."""

        def rank(each: Candidate) -> tuple[float, ...]:
            return len(gains(each, leader)), *self._objective.rank(Standing.beside(each.raced, leader.raced))

        return sorted((each for each in challengers if each.raced), key=rank, reverse=True)

    def beats(self, challenger: Candidate, leader: Candidate) -> bool:
        mine, theirs = Standing.beside(challenger.raced, leader.raced), Standing.of(leader.raced)
        behind, found = self._objective.shortfall, gains(challenger, leader)
        if not len(found):
            return False
        if behind(mine) or behind(theirs):
            return behind(mine) < behind(theirs)
        if self._objective.min_score:
            return mine.cheaper_than(theirs)
        # A longer prompt is paid for on every call, so it needs firmer evidence.
        firmness = 1.0 if mine.tokens > _LONGER * theirs.tokens else 0.5
        return bool(found.mean() > firmness * found.std() / math.sqrt(len(found)))

    def _step(self, candidate: Candidate, done: int, work: float) -> int:
        """The rows to run at once: as many as fit in `work`, if each is as dear as its dearest and reuses nothing."""
        if math.isinf(work):
            return len(self.exams)
        seen = self._trials.so_far(candidate.spec, self.exams[:done])
        dearest = max((each.usage.calls + each.metric_calls for each in seen), default=math.inf)
        fitting = work / max(dearest, self._trials.work_for(candidate.spec))
        return FEWEST_ROWS * max(int(fitting / FEWEST_ROWS), 1)

    def _work(self, candidates: Sequence[Candidate], rows: int) -> float:
        return sum(max(rows - len(each.raced), 0) * self.cost(each) for each in candidates)

    def _out(self, challenger: Candidate, leader: Candidate, rows: int) -> bool:
        if self._objective.minds_cost and self.beats(challenger, leader):
            return False
        found = gains(challenger, leader)
        idle = not self._trials.prompted or not self.cost(challenger)
        changes_nothing = idle and not found.any() and rows >= min(self._first, len(self.exams))
        never_ahead = found.sum() <= 0 and rows >= 3 * self._first
        return bool(len(found) < rows or changes_nothing or never_ahead or found.sum() < -_bound(found))

    def _settled(self, challenger: Candidate, leader: Candidate) -> bool:
        found = gains(challenger, leader)
        return not self._objective.minds_cost and bool(found.sum() > _bound(found))


def gains(challenger: Candidate, leader: Candidate) -> np.ndarray:
    """Row by row. An outage says nothing about either."""
    pairs = zip(challenger.raced, leader.raced, strict=False)
    return np.array([0.0 if "outage" in (new.fault, old.fault) else new.score - old.score for new, old in pairs])


def lead(challenger: Candidate, leader: Candidate) -> float:
    """How plainly it is ahead, as a z-score that counts for less if it rests on few of the leader's rows."""
    found = gains(challenger, leader)
    if len(found) < min(2 * FEWEST_ROWS, len(leader.raced)) or not found.any():
        return 0.0
    return float(found.sum() / math.sqrt(np.square(found).sum()) * len(found) / len(leader.raced))


def handicap(finalist: Sequence[Record], baseline: Sequence[Record]) -> float:
    """The points that longer prompts have to gain: one standard error, rising to two at four times as long."""
    mine, theirs = Standing.of(finalist).tokens, Standing.of(baseline).tokens
    if not theirs or mine <= _LONGER * theirs:
        return 0.0
    error = math.hypot(*(new.score - old.score for new, old in zip(finalist, baseline, strict=True))) / len(finalist)
    return 100 * error * min(max(math.log2(mine / theirs), 1), 2)


def _bound(found: np.ndarray) -> float:
    """How far the sum of gains can stray from 0 between equal programs, however often one looks: a normal mixture."""
    spread = 1 + float(np.square(found).sum())
    return math.sqrt(spread * math.log(spread / _RISK**2))
