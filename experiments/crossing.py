"""A cross-validated verdict, for when the test rows are too few to give one.

The whole search is run again for each fold, without that fold's rows, and its choice meets the baseline on them. So it
is a verdict on compiling with this data, from every row, and no row has judged a choice that it helped to make.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from honed.core import progress
from honed.core.budget import Budget, Limits
from honed.core.errors import BudgetReached
from honed.data import splits
from honed.data.rows import Row
from honed.evaluation.records import Record
from honed.evaluation.scoring import measure
from honed.evaluation.statistics import compare, summarise
from honed.experiments.assembling import assistant_parts
from honed.experiments.corpora import marked
from honed.experiments.parts import unseen
from honed.experiments.preparing import Job
from honed.experiments.results import CrossValidated
from honed.experiments.scorers import reply_metric
from honed.experiments.searching import searched
from honed.models.tab import Tab
from honed.optimizers.plan import Lessons
from honed.programs.assistant import Assistant

FOLDS = 3
_SEARCHING = 0.6
"""Of a fold's share of what is left. The rest is for scoring it."""


@dataclass(frozen=True)
class Outcome:
    found: CrossValidated | None = None
    note: str | None = None


def cross_validate(job: Job, tab: Tab, budget: Budget, left: Limits, tested: Sequence[Record]) -> Outcome:
    """Within `left`, which is what the search has left of its limits."""
    cases = {row.key for row in job.must_pass}
    rows = [row for each in job.splits.named().values() for row in each if row.key not in cases]
    rows = marked(rows, job.library) if job.library else rows
    scale = 2 * len(rows) / len(tested)
    seconds, calls = (
        scale * sum(each)
        for each in zip(*((r.seconds or 0, r.usage.calls + r.metric_calls) for r in tested), strict=True)
    )
    advice = "Set cross_validate: true, which keeps half of the budget for it."
    advice = "Raise the budget." if job.experiment.cross_validate else advice
    too_little = Outcome(note=f"Too little of the budget was left for a cross-validated verdict. {advice}")
    # About half of the replies are stored already.
    if seconds / 2 > left.seconds or calls / 2 > left.calls:
        return too_little
    end = Limits(budget.seconds + left.seconds, tab.requests + left.calls)
    before, after = list[Record](), list[Record]()
    folds = splits.deal(rows, {str(n): 1 for n in range(FOLDS)}, {}, job.experiment.seed)
    try:
        with budget.under(seconds=end.seconds, calls=end.calls):
            for done, held in enumerate(folds.values()):
                with progress.task(f"Cross-validating, fold {done + 1} of {FOLDS}"):
                    search, chosen = searched(_without(job, rows, held), budget, _SEARCHING / (FOLDS - done))
                    after += (mine := measure(search.final(chosen), held, job.metric, "Scoring the fold"))
                    same = chosen is search.baseline
                    before += mine if same else measure(search.final(search.baseline), held, job.metric, "Its baseline")
    except BudgetReached:
        return too_little
    gain = compare(before, after)
    return Outcome(CrossValidated(FOLDS, len(after), summarise(before).score, summarise(after).score, gain))


def _without(job: Job, rows: Sequence[Row], held: Sequence[Row]) -> Job:
    keys, seed = {row.key for row in held}, job.experiment.seed
    rest = splits.deal([row for row in rows if row.key not in keys], {"train": 2, "dev": 1}, {}, seed)
    inner = splits.Splits(splits.shuffled(rest["train"], seed), splits.shuffled(rest["dev"], seed), list(held))
    parts = [replace(part, lessons=Lessons(unseen(part.rows, held))) for part in job.own_parts]
    if isinstance(job.program, Assistant):
        parts = assistant_parts(job.program, parts, inner, [], reply_metric(job.labelling, job.gateway))
    return replace(job, splits=inner, parts=parts)
