"""Fitting cut-offs from stored records: a program's thresholds, and the confidence below which a cascade goes on."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from honed.bundles.spec import Spec
from honed.core import progress
from honed.core.knob import Threshold
from honed.core.parts import knobs
from honed.evaluation.records import Record
from honed.optimizers.moves import rebind
from honed.optimizers.objective import Objective, Standing, table
from honed.optimizers.optimizer import Task
from honed.optimizers.plan import Exam
from honed.optimizers.trials import Trials

ALWAYS, NEVER = -1e30, 1e30
"""Values of a threshold that every score passes, and none."""
_GLANCE = 8


Fitter = Callable[[Spec, Sequence[Exam], float], Spec | None]
"""Given the rows that a spec has met, and how many more may be paid for, a better spec if there is one."""


def fitters(task: Task, trials: Trials) -> list[Fitter]:
    paths = [path for path, knob in knobs(task.program).items() if isinstance(knob, Threshold) and "knobs" in task.tune]
    paths = [path for path in paths if not trials.is_last_resort(path)]
    cascades = trials.prompted and len(task.gateway.models) > 1 and "models" in task.tune
    return [*(partial(_threshold, task, trials, path) for path in paths), *[partial(_cascade, task, trials)] * cascades]


def _threshold(task: Task, trials: Trials, path: str, spec: Spec, exams: Sequence[Exam], spare: float) -> Spec | None:
    with progress.task(f"Fitting {path}"):
        records, now = trials.records(spec, exams), float(str(spec.knobs[path]))
        scores, known = [score_at(path, each) for each in records], table(records)
        sides = []
        # Each row has been seen on one side of the threshold, and is run only on the other.
        for end in (ALWAYS, NEVER):
            other = [at for at, score in enumerate(scores) if score is not None and (score >= now) != (end == ALWAYS)]
            sides.append(known.copy())
            if other:
                sides[-1][other] = table(trials.records(spec.with_knobs({path: end}), [exams[at] for at in other]))
    value = best_cut(scores, sides[0], sides[1], task.objective, now)
    return None if value is None else spec.with_knobs({path: value})


def score_at(path: str, record: Record) -> float | None:
    given = (each.confidence for each in record.events if each.kind == "threshold" and each.name == path)
    return next((each for each in given if each is not None and math.isfinite(each)), None)


def _cascade(task: Task, trials: Trials, spec: Spec, exams: Sequence[Exam], spare: float) -> Spec | None:
    """The cheapest model first, and the one in use, or else the best, behind it."""
    if len(exams := exams[: int(spare)]) < _GLANCE:
        return None
    in_use = (each.binding.model_copy(update={"fallback": None, "threshold": 0.0}) for each in spec.predictors.values())
    bound = {each.model: each for each in (*reversed(task.gateway.bindings), *in_use)}

    def records(model: str, rows: Sequence[Exam]) -> list[Record]:
        return trials.records(rebind(spec, [*spec.predictors], bound[model]), rows)

    with progress.task("Fitting a cascade"):
        glance = {model: Standing.of(records(model, exams[:_GLANCE])) for model in bound}
        cheap = min(glance, key=lambda model: glance[model].costs[:2])
        strong = max(glance.keys() - {cheap}, key=lambda model: (model in spec.models, glance[model].score, model))
        first = records(cheap, exams)
        sure = [min((e.confidence or 0.0 for e in each.events if e.kind == "lm"), default=None) for each in first]
        if not any(sure):
            return None
        kept, passed_on = table(first), table(records(strong, exams))
    # A row that is passed on has paid for both.
    passed_on[:, 1:] += kept[:, 1:]
    cut = best_cut(sure, kept, passed_on, task.objective, 0.0)
    if cut is None or all(each < cut for each in sure if each is not None):
        return None
    return rebind(
        spec, [*spec.predictors], bound[cheap].model_copy(update={"fallback": bound[strong], "threshold": cut})
    )


def best_cut(
    scores: Sequence[float | None], above: np.ndarray, below: np.ndarray, objective: Objective, now: float
) -> float | None:
    rows = min(len(above), len(below))
    order = sorted((score, at) for at, score in enumerate(scores[:rows]) if score is not None)
    if not order:
        return None
    values, places = np.array([score for score, _ in order]), [at for _, at in order]
    # Row n of the totals is for the n lowest scores falling below the cut.
    totals = above[:rows].sum(axis=0) + np.cumsum([np.zeros(4), *(below[places] - above[places])], axis=0)
    edge = max(np.ptp(values) / 100, 1e-6)
    cuts = np.array([values[0] - edge, *((values[1:] + values[:-1]) / 2), values[-1] + edge])
    possible = [n for n in range(len(cuts)) if n in (0, len(values)) or values[n] > values[n - 1]]

    def rank(n: int) -> tuple[float, ...]:
        found = objective.rank(Standing(*(totals[n] / rows).tolist()))
        # Of cuts that score the same, the one that moves least.
        return (*(found if objective.min_score else found[:2]), -abs(n - present))

    present = int((values < now).sum())
    best = max(possible, key=rank)
    return None if best == present else float(f"{cuts[best]:.6g}")
