"""Preferring the simpler of two programs that do equally well."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

import dspy

from honed.bundles.spec import Spec
from honed.core.parts import knobs
from honed.core.rungs import Rungs
from honed.optimizers.optimizer import Candidate
from honed.optimizers.racing import FEWEST_ROWS, Race, gains

FEWEST_FOR_A_TIE, MOST_FOR_A_TIE = 16, 96
_BEHIND = 2
"""The rows by which it may trail before it is dropped."""
_DOES_THE_JOB = 0.5
"""Two programs that both mostly fail have not shown that the simpler will do."""


def rungs(program: dspy.Module) -> dict[str, Rungs[Any]]:
    return {path: knob for path, knob in knobs(program).items() if isinstance(knob, Rungs)}


def height(program: dspy.Module, spec: Spec) -> int:
    return sum(knob.height(spec.knobs.get(path, knob.value)) for path, knob in rungs(program).items())


def holds_up(race: Race, simpler: Candidate, leader: Candidate, work_left: Callable[[], float]) -> bool:
    """Whether it is no worse on the race's rows, up to `MOST_FOR_A_TIE`. A tie that the budget cut short is none."""
    wanted, rows = min(len(race.exams), MOST_FOR_A_TIE), 0
    while rows < wanted:
        rows = min(rows + FEWEST_ROWS, wanted)
        if sum(max(rows - len(each.raced), 0) * race.cost(each) for each in (leader, simpler)) > work_left():
            return False
        race.score(leader, rows)
        race.score(simpler, rows)
        if gains(simpler, leader).sum() <= -_BEHIND:
            return False
    lead = gains(simpler, leader).sum()
    enough = rows >= FEWEST_FOR_A_TIE and fmean(each.score for each in simpler.raced) >= _DOES_THE_JOB
    return bool(lead > 0 or (lead == 0 and enough))
