"""The search: change one thing at a time, keep what wins a race, and confirm the last winners on other rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import dspy
import numpy as np

from honed.bundles.spec import Demo, Spec, brief, changes
from honed.core import progress
from honed.core.budget import Budget
from honed.core.errors import BudgetReached, InputError
from honed.core.parts import fittables
from honed.core.protocols import Metric
from honed.data.rows import Row
from honed.data.splits import Splits
from honed.evaluation.records import Record, require_some_success
from honed.models.gateway import Gateway
from honed.optimizers.demos import harvest
from honed.optimizers.moves import moves
from honed.optimizers.plan import Exam, plan
from honed.optimizers.trials import Trials

RACE_SHARE = 0.7
"""Of each limit. The rest is kept for confirmation."""
FINALISTS = 3
SWEEPS = 2
LM_ROUNDS = (24, 48, 96, 192, 320)
"""Rows after which a race is judged. Rows that need no language model are cheap, so more of them are used."""
FREE_ROUNDS = (400, 1200, 2500)

Outcome = Literal["baseline", "won", "lost", "failed must_pass", "too dear to test", "unfinished"]


@dataclass
class Candidate:
    spec: Spec
    label: str
    outcome: Outcome = "unfinished"
    raced: list[Record] = field(default_factory=list)
    confirmed: list[Record] = field(default_factory=list)


class Search:
    """Works on any module, through its knobs, predictors and trained parts. It reads no test row."""

    def __init__(
        self,
        program: dspy.Module,
        gateway: Gateway,
        metric: Metric,
        budget: Budget,
        *,
        splits: Splits,
        must_pass: Sequence[Row],
        seed: int,
    ) -> None:
        self._program, self._gateway, self._budget = program, gateway, budget
        self._test_rows = len(splits.test)
        self._trials = Trials(program, metric)
        self.baseline = Candidate(Spec.of(program, next(iter(gateway.bindings), None)), "baseline", "baseline")
        prompted = bool(self.baseline.spec.predictors)
        self._plan = plan(splits.train, splits.dev, seed, demos=prompted, fitted=bool(fittables(program)))
        self._cases = [Exam(row, self._plan.everything) for row in must_pass]
        self._rounds = sorted({min(rows, len(self._plan.race)) for rows in (LM_ROUNDS if prompted else FREE_ROUNDS)})
        self._demos: dict[str, list[Demo]] | None = None
        self._usd = budget.limits.usd
        self.candidates = [self.baseline]
        self.limit_reached: str | None = None

    def run(self) -> Candidate:
        """The best candidate that passes every case. The baseline, unless another beats it."""
        limits, leaders = self._budget.limits, [self.baseline]
        if not self._plan.race:
            return self.baseline
        with self._budget.under(seconds=limits.seconds * RACE_SHARE, calls=limits.calls * RACE_SHARE):
            self._within_budget(self._climb, leaders)
        finalists = [self.baseline, *leaders[1:][-FINALISTS:]]
        with self._budget.under(usd=self._usd - self._test_cost(finalists)):
            self._within_budget(self._confirm, finalists)
        rows = min(len(self._trials.so_far(each.spec, self._plan.confirm)) for each in finalists)
        for each in finalists:
            each.confirmed = self._trials.so_far(each.spec, self._plan.confirm)[:rows]
        # Every leader's cases were run when it won. The first of equals is the baseline.
        return max(finalists, key=lambda each: (-len(self._failed_so_far(each)), sum(r.score for r in each.confirmed)))

    def final(self, candidate: Candidate) -> dspy.Module:
        """The candidate with its trained parts fitted on train and dev together."""
        return self._trials.build(candidate.spec, self._plan.everything)

    def failures(self, candidate: Candidate) -> list[Record]:
        """The `must_pass` cases that the candidate does not get fully right."""
        return [record for record in self._trials.records(candidate.spec, self._cases) if record.score < 1]

    def _within_budget(self, phase: Callable[[list[Candidate]], None], candidates: list[Candidate]) -> None:
        try:
            phase(candidates)
        except BudgetReached as reached:
            self.limit_reached = self.limit_reached or reached.limit

    def _climb(self, leaders: list[Candidate]) -> None:
        with progress.task("Scoring the uncompiled program", self._rounds[0]) as advance:
            self._reserve_test(leaders, advance)
            self.baseline.raced = self._trials.records(self.baseline.spec, self._plan.race[: self._rounds[0]], advance)
            if all(record.fault in ("program", "metric") for record in self.baseline.raced):
                require_some_success(self.baseline.raced)
            self.failures(self.baseline)
        tried = {self.baseline.spec.id}
        for _ in range(SWEEPS):
            start = leaders[-1]
            for move in moves(self._program, self._gateway.bindings, self._harvest):
                leader = leaders[-1]
                spec = move(leader.spec)
                if spec.id in tried or (self._perfect(leader) and not self.failures(leader)):
                    continue
                tried.add(spec.id)
                changed = changes(leader.spec.settings(), spec.settings())
                challenger = Candidate(spec, ", ".join(f"{each.setting} = {brief(each.after)}" for each in changed))
                self.candidates.append(challenger)
                challenger.outcome = self._challenge(challenger, leaders)
                if challenger.outcome == "won":
                    leaders.append(challenger)
            if leaders[-1] is start:
                return

    def _challenge(self, challenger: Candidate, leaders: list[Candidate]) -> Outcome:
        leader = leaders[-1]
        with progress.task(f"Trying {challenger.label}", self._rounds[-1]) as advance:
            if not self._reserve_test([*leaders, challenger], advance):
                self._reserve_test(leaders, advance)
                return "too dear to test"
            to_mend = len(self.failures(leader))
            mends = bool(to_mend) and len(self.failures(challenger)) < to_mend
            if not self._race(challenger, leader, advance) and not mends:
                return "lost"
            return "won" if len(self.failures(challenger)) <= to_mend else "failed must_pass"

    def _race(self, challenger: Candidate, leader: Candidate, advance: progress.Advance) -> bool:
        """Score both on the same growing set of rows, until it is plain enough which is ahead."""
        for rows in self._rounds:
            exams = self._plan.race[:rows]
            challenger.raced = self._trials.records(challenger.spec, exams, advance)
            held = self._trials.records(leader.spec, exams)
            leader.raced = max(leader.raced, held, key=len)
            gains = np.array([new.score - old.score for new, old in zip(challenger.raced, held, strict=True)])
            gain, error = gains.mean(), gains.std() / math.sqrt(rows)
            if gain > 3 * error:
                return True
            # A longer prompt is paid for on every call, so it gets less patience and needs firmer evidence.
            dearer = _tokens(challenger.raced) > 1.25 * _tokens(held)
            if gain < -1.5 * error or (gain <= 0 and rows >= (1 if dearer else 3) * self._rounds[0]):
                return False
        return bool(gain > (1.5 if dearer else 0.5) * error)

    def _confirm(self, finalists: list[Candidate]) -> None:
        """Score the finalists side by side, so that they have met the same rows wherever the budget ends."""
        if len(finalists) == 1:
            return
        exams = self._plan.confirm[: 2 * self._rounds[-1]]
        step = max(1, self._rounds[0] // 6)
        with progress.task("Confirming the finalists", len(exams)) as advance:
            for start in range(0, len(exams), step):
                for each in finalists:
                    self._trials.records(each.spec, exams[start : start + step])
                advance(len(exams[start : start + step]))

    def _perfect(self, candidate: Candidate) -> bool:
        exams = self._plan.race[: self._rounds[-1]]
        known = self._trials.so_far(candidate.spec, exams)
        return len(known) == len(exams) and all(record.score == 1 for record in known)

    def _failed_so_far(self, candidate: Candidate) -> list[Record]:
        return [record for record in self._trials.so_far(candidate.spec, self._cases) if record.score < 1]

    def _harvest(self, spec: Spec) -> dict[str, list[Demo]]:
        if self._demos is None:
            with progress.task("Collecting demos"):
                self._demos = harvest(self._trials, spec, self._plan.demos) if self._plan.demos else {}
        return self._demos

    def _reserve_test(self, candidates: list[Candidate], advance: progress.Advance) -> bool:
        """Keep back the money for scoring any of these on test. False if too little is left for that."""
        if math.isinf(self._usd):
            return True
        self._trials.records(candidates[-1].spec, self._plan.race[:2], advance)
        needed = self._test_cost(candidates)
        if self._budget.usd + needed > self._usd and len(candidates) == 1 and len(self.candidates) == 1:
            raise InputError(
                f"Scoring the {self._test_rows} test rows alone takes up to ${needed:.2g}, and the budget is "
                f"${self._usd:g}. Raise usd, or use fewer test rows."
            )
        self._budget.limit(usd=(self._usd - needed) * RACE_SHARE)
        return self._budget.usd + needed <= self._usd

    def _test_cost(self, candidates: list[Candidate]) -> float:
        """For the baseline and the dearest other candidate, with half as much again for rows that cost more."""
        seen = [self._trials.so_far(each.spec, self._plan.race) for each in candidates]
        costs = [
            sum(record.usage.usd + record.metric_usd for record in records) / max(len(records), 1) for records in seen
        ]
        return 1.5 * self._test_rows * (costs[0] + max(costs[1:], default=0.0))


def _tokens(records: list[Record]) -> int:
    return sum(record.usage.tokens for record in records)
