"""Critic and refiner: a draft is revised while that raises its grade under a rubric."""

import json
from functools import partial
from typing import get_args

from honed.core.files import jsonable
from honed.models.binding import Effort
from honed.models.strategies.asking import Asker, Outputs, Reply, attempted, results_of
from honed.signatures.deliberating import DEFAULT_RUBRIC, Criticise, Grade

_GRADES = get_args(Grade)


def refine(asker: Asker, effort: Effort) -> Reply:
    """Only the draft has to succeed. A revision that fails, or is not graded higher, is dropped."""
    rubric = effort.rubric or DEFAULT_RUBRIC

    def graded(reply: Reply) -> Outputs | None:
        review = attempted(partial(asker.about, Criticise, rubric=rubric, draft=_shown(reply)))
        return None if isinstance(review, Exception) else review

    best = asker.answer()
    review = graded(best)
    for _ in range(effort.rounds):
        if not review or review["grade"] == _GRADES[-1]:
            break
        notes = (
            f"Your draft, which was not used: {_shown(best)}\nIts faults: {review['criticism']}\n"
            f"Write a better one, which meets this: {rubric}"
        )
        revised = attempted(partial(asker.answer, notes))
        if isinstance(revised, Exception) or _shown(revised) == _shown(best):
            break
        if not (second := graded(revised)) or _GRADES.index(second["grade"]) <= _GRADES.index(review["grade"]):
            break
        best, review = revised, second
    return best


def _shown(reply: Reply) -> str:
    return json.dumps(jsonable(results_of(reply.outputs)), ensure_ascii=False)
