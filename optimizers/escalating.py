"""Tuning a last resort: a module that prompts a model only for the rows whose score is below its threshold.

The rest of the program is raced first, on rows that cost nothing. Calls are then spent on its least sure rows alone.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from honed.bundles.spec import Spec
from honed.core import progress
from honed.core.knob import Threshold
from honed.core.parts import knobs, predictors
from honed.optimizers.cutoffs import NEVER, best_cut, score_at
from honed.optimizers.demos import Pool
from honed.optimizers.moves import Moves
from honed.optimizers.objective import table
from honed.optimizers.optimizer import Candidate, Task
from honed.optimizers.plan import Exam
from honed.optimizers.purse import Purse
from honed.optimizers.racing import FEWEST_ROWS, LM_ROWS, RACE_SHARE, ROWS_A_CHALLENGER, Race
from honed.optimizers.trials import Trials

UNSURE = 0.25
"""The most rows that may be sent to the model, as a share of all."""


def escalated(task: Task, asking: Trials, purse: Purse, spec: Spec, exams: Sequence[Exam], part: str) -> Spec | None:
    """The spec with the best model, prompt and threshold for the module at `part`, if asking gains anything."""

    def inside(path: str) -> bool:
        return path.startswith(f"{part}.")

    gate = next(path for path, knob in knobs(task.program).items() if inside(path) and isinstance(knob, Threshold))
    closed = spec.with_knobs({gate: knobs(task.program)[gate].choices[0]})
    unaided = asking.records(closed, exams)
    scores = [score_at(gate, each) for each in unaided]
    order = [at for _, at in sorted((score, at) for at, score in enumerate(scores) if score is not None)]
    order = order[: int(min(max(UNSURE * len(exams), FEWEST_ROWS), LM_ROWS[1], purse.left(1) / 3))]
    if all(unaided[at].score == 1 for at in order):
        return None

    leader = Candidate(spec.with_knobs({gate: NEVER}), f"{part} on the least sure rows")
    with progress.task(f"Fitting {gate}"):
        purse.start_timing(asking.records(leader.spec, [exams[at] for at in order[:FEWEST_ROWS]]))
        unsure = sorted(order[: FEWEST_ROWS + int(purse.left(1) / asking.work_a_row / 3)])
        race = Race(asking, [exams[at] for at in unsure], purse, task.objective)
        race.score(leader, len(unsure))
        # Its prompt brings examples of its own, and no rows were set aside for demos.
        moves = Moves(replace(task, tune=set(task.tune) - {"demos"}), Pool(asking, task.gateway, [], 0), inside)
        changed = (Candidate(move.apply(leader.spec), move.name) for move in moves(predictors(task.program)))
        others = {each.spec.id: each for each in changed if each.spec != leader.spec}.values()
        challengers = list(itertools.islice(others, int(purse.left(RACE_SHARE) / ROWS_A_CHALLENGER)))
        race.halve(leader, challengers, purse.left(RACE_SHARE))
        best = next((each for each in race.ranked(leader, challengers)[:1] if race.beats(each, leader)), leader)
        race.score(best, len(unsure))

    kept, asked, tried = table(unaided), table(unaided), set(unsure)
    asked[unsure] = table(best.raced)
    known = [score if at in tried else None for at, score in enumerate(scores)]
    cut = best_cut(known, kept, asked, task.objective, float(str(closed.knobs[gate])))
    return None if cut is None else best.spec.with_knobs({gate: cut})
