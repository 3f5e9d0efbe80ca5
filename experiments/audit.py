"""Reasons to doubt a compile's score."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from honed.bundles.spec import Spec
from honed.core.parts import spares
from honed.core.words import count
from honed.data.audit import conflicts, leaked, near_copies
from honed.data.rows import Row
from honed.evaluation.statistics import detectable_gain
from honed.experiments.preparing import Job

SMALL_TEST = 10
"""Points. A test set that can show no smaller gain than this is reported."""
MANY_USES = 5

Check = Literal["near copies", "conflicting labels", "small test set", "held-out text", "unreached", "test set reuse"]


@dataclass(frozen=True)
class Finding:
    check: Check
    count: int
    message: str


def audit_rows(job: Job) -> list[Finding]:
    """What can be told before anything is spent."""
    seen, test, found = [*job.splits.train, *job.splits.dev], job.splits.test, list[Finding]()
    if pairs := near_copies(seen, test):
        message = (
            f"{len(pairs)} of {len(test)} test rows are near copies of rows that the compile sees, which flatters the "
            f"score (first: {_both(pairs[0])}). Delete them, or give both one group."
        )
        found.append(Finding("near copies", len(pairs), message))
    if pairs := conflicts([*seen, *test]):
        have = count(len(pairs), "row has", "rows have")
        message = f"{have} the same input as another and a different label (first: {_both(pairs[0])})."
        found.append(Finding("conflicting labels", len(pairs), message))
    if (gain := detectable_gain(test)) > SMALL_TEST:
        can = f"can show only a gain of about {gain:.0f} points or more" if gain < 100 else "cannot show any gain"
        found.append(Finding("small test set", len(test), f"The {len(test)} test rows {can}. Label more to tell more."))
    return found


def audit_result(job: Job, spec: Spec, reached: Collection[str], uses: int) -> list[Finding]:
    """`uses` is how many versions have been scored on these test rows, this one included."""
    found, shown = [], [job.experiment.rules]
    for each in spec.predictors.values():
        shown += [each.instructions, *(str(value) for demo in each.demos for value in demo.fields.values())]
    if rows := leaked("\n".join(shown), job.splits.test):
        message = (
            f"The inputs of {count(len(rows), 'test row')} stand in the prompts or demos, which flatters the score "
            f"(first: {rows[0].origin})."
        )
        found.append(Finding("held-out text", len(rows), message))
    if missed := [path for path in spec.predictors if path not in reached and path not in spares(job.program)]:
        message = f"No row reached {', '.join(missed)}, so that is neither tuned nor scored. Add rows that need it."
        found.append(Finding("unreached", len(missed), message))
    if uses >= MANY_USES:
        message = f"{uses} versions have been scored on these test rows. Picking the best of them flatters its score."
        found.append(Finding("test set reuse", uses, message))
    return found


def _both(pair: Sequence[Row]) -> str:
    return " and ".join(row.origin for row in pair)
