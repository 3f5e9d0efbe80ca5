"""The end of a search: its finalists meet other rows side by side, once, and the best is chosen."""

import math
from collections.abc import Sequence

from honed.core import progress
from honed.optimizers.objective import Standing
from honed.optimizers.optimizer import Candidate, Optimizer
from honed.optimizers.racing import FEWEST_ROWS, handicap
from honed.optimizers.simplifying import height


def confirm(search: Optimizer, finalists: Sequence[Candidate], most_rows: int) -> None:
    """A few rows at a time for each, so that they have met the same ones wherever the budget ends."""
    if len(finalists) == 1:
        return
    for each in finalists:
        search.failures(each)
    trials, purse, exams = search.trials, search.purse, search.plan.confirm[:most_rows]
    step, left = FEWEST_ROWS * (1 if trials.prompted else 8), purse.left(1)
    end, last = purse.spent + left, 0
    with progress.task("Confirming the finalists", len(exams)) as advance:
        for start in range(0, len(exams), step):
            if trials.prompted and purse.spent + last > end:
                search.limit_reached = search.limit_reached or purse.nearest_limit
                return
            before, batch = purse.spent, exams[start : start + step]
            for each in finalists:
                trials.records(each.spec, batch)
            last = purse.spent - before
            advance(len(batch))


def choose(search: Optimizer, finalists: Sequence[Candidate]) -> Candidate:
    """The first finalist is the incumbent. It wins a tie, and is the choice when nothing could be confirmed."""
    met = zip(*(search.trials.so_far(each.spec, search.plan.confirm) for each in finalists), strict=False)
    fair = [row for row in met if all(record.fault != "outage" for record in row)]
    for at, each in enumerate(finalists):
        each.confirmed = [row[at] for row in fair]
    objective, incumbent = search.task.objective, finalists[0].confirmed

    def rank(candidate: Candidate) -> tuple[float, ...]:
        standing = Standing.of(candidate.confirmed)
        if not objective.min_score:
            score = round(standing.score - handicap(candidate.confirmed, incumbent), 6)
            merit: tuple[float, ...] = -objective.shortfall(standing), score
        elif standing.cheaper_than(Standing.of(incumbent)):
            merit = objective.rank(standing)
        else:
            merit = -objective.shortfall(standing), -math.inf
        asks = not search.trials.prompted and standing.tokens > 0
        return -search.known_failures(candidate), *merit, -asks, -height(search.task.program, candidate.spec)

    return max(finalists, key=rank)
