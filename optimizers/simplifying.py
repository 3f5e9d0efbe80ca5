"""Preferring the simpler of two programs that do equally well."""

from statistics import fmean
from typing import Any

import dspy

from honed.bundles.spec import Spec
from honed.core import progress
from honed.core.parts import knobs
from honed.core.rungs import Rungs
from honed.optimizers.objective import Standing
from honed.optimizers.optimizer import Candidate, label
from honed.optimizers.plan import Plan
from honed.optimizers.purse import Purse
from honed.optimizers.racing import BARREN_SHARE, FEWEST_ROWS
from honed.optimizers.trials import Trials

FEWEST_FOR_A_TIE = 16
LEAST_SAVING = 0.1
"""Of the tokens."""
WORK_SHARE = 0.15
"""Of all the work that the budget allows the search."""
_DOES_THE_JOB = 0.5
"""Two programs that both mostly fail have not shown that the simpler will do."""


def rungs(program: dspy.Module) -> dict[str, Rungs[Any]]:
    return {path: knob for path, knob in knobs(program).items() if isinstance(knob, Rungs)}


def height(program: dspy.Module, spec: Spec) -> int:
    return sum(knob.height(spec.knobs.get(path, knob.value)) for path, knob in rungs(program).items())


class Descent:
    """Tries lower rungs on every labelled row, within one allowance for them all."""

    def __init__(self, trials: Trials, plan: Plan, purse: Purse) -> None:
        self._trials, self._purse = trials, purse
        self.exams = list(dict.fromkeys([*plan.race, *plan.confirm, *plan.demos]))
        self._end = purse.spent + min(purse.left(BARREN_SHARE), WORK_SHARE * (purse.spent + purse.left(1)))

    def holds_up(self, simpler: Spec, leader: Candidate) -> bool:
        """Whether it saves tokens and is worse on no row. It is not begun unless all the rows fit the allowance."""
        trials, rows = self._trials, len(self.exams)
        work = rows * trials.work_for(simpler) + (rows - len(leader.raced)) * trials.work_for(leader.spec)
        if rows < FEWEST_FOR_A_TIE or self._purse.spent + work > self._end:
            return False
        with progress.task(f"Trying {label(simpler, leader.spec)}"):
            for end in range(FEWEST_ROWS, rows + FEWEST_ROWS, FEWEST_ROWS):
                new, old = (trials.records(each, self.exams[:end]) for each in (simpler, leader.spec))
                worse = any(mine.score < theirs.score for mine, theirs in zip(new, old, strict=True))
                saves = Standing.of(new).tokens < (1 - LEAST_SAVING) * Standing.of(old).tokens
                if worse or not saves or self._purse.spent > self._end:
                    return False
        return fmean(each.score for each in new) >= _DOES_THE_JOB
