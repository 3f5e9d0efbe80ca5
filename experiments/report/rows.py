"""The parts of a report that come from scored rows: failures, confusions and slices."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from honed.evaluation.diagnosis import Diagnosis
from honed.experiments.report.causes import REMEDIES, cause, choices
from honed.experiments.report.content import Attempt, Case, Cause, Confusions, Fields, Pair, Rows
from honed.experiments.report.discretion import Discretion
from honed.experiments.report.fields import fields
from honed.experiments.report.masking import Masked
from honed.experiments.report.slicing import sliced
from honed.retrieval.snapshot import Snapshot

MOST_CASES = 5000


def rows_of(
    after: Sequence[Masked], before: Sequence[Masked] | None, diagnosis: Diagnosis | None, snapshot: Snapshot | None
) -> Rows:
    diagnosed = {origin: each.cause for each in (diagnosis.findings if diagnosis else ()) for origin in each.rows}
    causes = [cause(each, diagnosed.get(each.record.row.origin)) for each in after]
    # The baseline's rows are not diagnosed, as it may have searched another index.
    failed = [cause(each, None) and "failed" for each in before] if before else causes
    columns, chosen = sliced(after, before, Discretion(after, snapshot)), [choices(each) for each in after]
    confusions = _confusions(chosen)
    places = {
        (kind, pair.wanted, pair.got): number
        for kind, each in confusions.items()
        for number, pair in enumerate(each.pairs)
    }
    telling = sorted(range(len(after)), key=lambda at: (not causes[at], not failed[at], after[at].record.score))
    cases = [
        Case(
            origin=after[at].record.row.origin,
            inputs=fields(after[at].inputs),
            wanted=_wanted(after[at]),
            before=_attempt(before[at], failed[at]) if before else None,
            after=_attempt(after[at], causes[at]),
            slices=[numbers[at] for _, numbers in columns],
            mixups={kind: places[kind, *pair] for kind, pair in chosen[at].items() if pair[0] != pair[1]},
        )
        for at in telling[:MOST_CASES]
    ]
    counted = Counter(filter(None, causes)).most_common()
    return Rows(
        cases=cases,
        causes={name: Cause(rows=count, remedy=REMEDIES[name]) for name, count in counted},
        fixed=sum(bool(was and not now) for was, now in zip(failed, causes, strict=True)),
        broken=sum(bool(now and not was) for was, now in zip(failed, causes, strict=True)),
        columns=[column for column, _ in columns],
        confusions=confusions,
    )


def _wanted(row: Masked) -> Fields:
    """A user's own module keeps every column as a label, so those that it answers come first."""
    return dict(sorted(fields(row.labels).items(), key=lambda each: each[0] not in row.outputs))


def _attempt(row: Masked, why: str | None) -> Attempt:
    said = fields(row.outputs | ({"error": row.error} if row.error else {}))
    return Attempt(score=round(100 * row.record.score, 1), said=said, cause=why)


def _confusions(chosen: Sequence[dict[str, tuple[str, str]]]) -> dict[str, Confusions]:
    counts: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for kind, pair in (each for row in chosen for each in row.items()):
        counts[kind][pair] += 1
    found = {}
    for kind, pairs in counts.items():
        totals = Counter(wanted for wanted, _ in pairs.elements())
        wrong = [Pair(wanted=a, got=b, rows=count, of=totals[a]) for (a, b), count in pairs.most_common() if a != b]
        if wrong:
            found[kind] = Confusions(pairs=wrong, right={name: pairs[name, name] for name in totals})
    return found
