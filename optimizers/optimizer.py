"""What every optimizer is given and keeps: candidates, their records, cases that must pass, and the test's money."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import dspy

from honed.bundles.spec import Spec, brief, changes
from honed.core.budget import Budget
from honed.core.errors import BudgetReached, InputError
from honed.core.parts import fittables
from honed.core.protocols import Metric
from honed.core.run import current_run
from honed.data.rows import Row
from honed.evaluation.records import Record, require_some_success
from honed.models.errors import ModelUnavailable
from honed.models.gateway import Gateway
from honed.optimizers.objective import Objective
from honed.optimizers.plan import Exam, Lessons, plan
from honed.optimizers.purse import Purse
from honed.optimizers.trials import Examiner, Trials

Outcome = Literal["baseline", "won", "lost", "failed must_pass", "too dear to test", "unfinished"]
Tunable = Literal["models", "strategies", "instructions", "demos", "knobs"]


@dataclass(eq=False)
class Candidate:
    spec: Spec
    label: str
    outcome: Outcome = "unfinished"
    raced: list[Record] = field(default_factory=list)
    confirmed: list[Record] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Task:
    """It has no test row, only their number."""

    program: dspy.Module
    gateway: Gateway
    metric: Metric
    train: Sequence[Row]
    dev: Sequence[Row]
    test_rows: int = 0
    must_pass: Sequence[Row] = ()
    seed: int = 0
    objective: Objective = field(default_factory=Objective)
    tune: Collection[Tunable] = get_args(Tunable)
    encoder: str | None = None
    """The one that finds the nearest demos. None is the default."""
    start: Spec | None = None
    """Where to begin, if not at the baseline."""
    proven: bool = False
    """The start has been confirmed on other rows, so it is kept unless something beats it."""
    part_lessons: Mapping[str, Lessons] = field(default_factory=dict)
    """Trained parts at or below these paths learn from these rows, not from the program's."""
    examiner: Examiner = field(default_factory=Examiner)


def label(spec: Spec, parent: Spec) -> str:
    return ", ".join(f"{each.setting} = {brief(each.after)}" for each in changes(parent.settings(), spec.settings()))


class Optimizer:
    """By itself it tries nothing, and chooses where it started."""

    def __init__(self, task: Task, budget: Budget, share: float = 1.0) -> None:
        self.task, self.budget = task, budget
        self.trials = Trials(task.program, task.metric, task.part_lessons, task.examiner)
        self.baseline = Candidate(
            Spec.of(task.program, next(iter(task.gateway.bindings), None)), "baseline", "baseline"
        )
        fitted = [part for path, part in fittables(task.program).items() if self.trials.lessons_of(path) is None]
        # Rows that a model is paid for are not read twice for the sake of a part that the program can do without.
        needy = any(not (self.trials.prompted and getattr(part, "auxiliary", False)) for part in fitted)
        free = not self.trials.prompted and not all(getattr(part, "auxiliary", False) for part in fitted)
        demos = self.trials.prompted and not {"demos", "instructions"}.isdisjoint(task.tune)
        self.plan = plan(task.train, task.dev, task.seed, demos=demos, fitted=bool(fitted), needy=needy, free=free)
        self.purse = Purse(budget, self.trials, share)
        self.candidates = [self.baseline]
        self.start = self.enter(task.start, self.baseline) if task.start else self.baseline
        self.limit_reached: str | None = None
        self.untried: list[str] = []
        """The dear changes that the budget's minutes were too few for."""
        self._cases = [Exam(row, self.plan.everything) for row in task.must_pass]
        self._usd, self._share = budget.limits.usd, share

    def run(self) -> Candidate:
        return self.start

    def final(self, candidate: Candidate) -> dspy.Module:
        """The candidate with its trained parts fitted on train and dev together."""
        return self.trials.build(candidate.spec, self.plan.everything)

    def failures(self, candidate: Candidate) -> list[Record]:
        """The `must_pass` cases that the candidate does not get fully right."""
        self.trials.records(candidate.spec, self._cases)
        self.trials.forget_outages(candidate.spec, self._cases)
        records = self.trials.records(candidate.spec, self._cases)
        for record in (each for each in records if each.fault == "outage"):
            raise ModelUnavailable(f"For {record.row.origin}: {record.error}")
        return [record for record in records if record.score < 1]

    def enter(self, spec: Spec, parent: Candidate) -> Candidate:
        """The candidate with this spec. A new one is named by how it differs from its parent."""
        if known := next((each for each in self.candidates if each.spec.id == spec.id), None):
            return known
        self.candidates.append(Candidate(spec, label(spec, parent.spec)))
        return self.candidates[-1]

    def _within_budget(self, work: Callable[[], object]) -> None:
        try:
            work()
        except BudgetReached as reached:
            self.limit_reached = self.limit_reached or reached.limit

    def _size_up(self, exams: Sequence[Exam]) -> None:
        """Score the baseline on its first rows, to learn whether it runs at all, and what the test will cost."""
        if not math.isinf(self._usd):
            self.baseline.raced = self.trials.records(self.baseline.spec, exams[:2])
            needed, left = self._money([self.baseline])
            if needed > left:
                raise InputError(
                    f"Scoring the {self.task.test_rows} test rows alone takes up to ${needed:.2g}, and ${left:.2g} of "
                    "the budget is left. Raise usd, lower the model's max_tokens, or use fewer test rows."
                )
            self.purse.usd = self._share * max(left - 2 * needed, (left - needed) / 2)
            self.budget.limit(usd=self._usd - needed)
        self.baseline.raced = self.trials.records(self.baseline.spec, exams)
        # A stand-in's replies may well be ones that the program cannot use.
        if not dspy.settings.get("honed_dry_run") and all(
            r.fault in ("program", "metric") for r in self.baseline.raced
        ):
            require_some_success(self.baseline.raced)
        self.purse.start_timing(self.baseline.raced)

    def _affordable(self, candidate: Candidate) -> bool:
        """Whether there is money to score it and the baseline on test. If so, that much is kept back from now on."""
        if math.isinf(self._usd):
            return True
        needed, left = self._money([self.baseline, candidate])
        if needed <= left:
            self.budget.limit(usd=min(self.budget.limits.usd, self._usd - needed))
        return needed <= left

    def _money(self, candidates: Sequence[Candidate]) -> tuple[float, float]:
        """What scoring these on test may take, and what is left. A resumed compile gets the same answers again."""
        seen = (each.raced for each in dict.fromkeys(candidates) if each.raced)
        row = sum(sum(r.usage.usd + r.metric_usd for r in each) / len(each) for each in seen)
        # Half as much again for rows that cost more, and room for the last call to reserve its worst case.
        needed = 1.5 * self.task.test_rows * row + self.budget.largest_reserve * bool(self.task.test_rows)
        needed, left = current_run().tab.decided("money", lambda: (needed, self._usd - self.budget.usd))
        return needed, left

    def known_failures(self, candidate: Candidate) -> int:
        """A case that it has not been run on counts as failed, unless nobody has been."""
        known = self.trials.so_far(candidate.spec, self._cases)
        return sum(record.score < 1 for record in known) + (len(self._cases) - len(known)) * (
            candidate is not self.baseline
        )
