"""Which rows score a candidate, and which it may learn from. No row ever does both."""

from collections.abc import Sequence
from dataclasses import dataclass

from honed.data.rows import Row
from honed.data.splits import deal, shuffled

FOLDS = 5
ENOUGH_DEV = 100
DEMO_POOL = 24


@dataclass(frozen=True, eq=False)
class Lessons:
    """Rows to fit trained parts on."""

    rows: Sequence[Row]


@dataclass(frozen=True, eq=False)
class Exam:
    """One row to score, and what the candidate has been fitted on when it meets it."""

    row: Row
    lessons: Lessons


@dataclass(frozen=True)
class Plan:
    race: list[Exam]
    confirm: list[Exam]
    demos: list[Exam]
    """Rows set aside to become demos. They score nothing."""
    everything: Lessons
    """What the chosen program is fitted on in the end."""


def plan(train: Sequence[Row], dev: Sequence[Row], seed: int, *, demos: bool, fitted: bool) -> Plan:
    """Race on train and confirm on dev. With few dev rows, both are done by cross-validation over the two."""
    aside = {row.key for row in train[: min(DEMO_POOL, len(train) // 6)]} if demos else set()
    crossed = list(train) if len(dev) >= ENOUGH_DEV else [*train, *dev]
    folds = deal([row for row in crossed if row.key not in aside], {str(n): 1 for n in range(FOLDS)}, {}, seed)
    race: list[Exam] = []
    for fold in folds.values():
        held = {row.key for row in fold}
        lessons = Lessons([row for row in crossed if row.key not in held])
        race += [Exam(row, lessons) for row in shuffled(fold, seed) if lessons.rows or not fitted]
    if not fitted:
        # With nothing to fit there is no need to finish one fold before the next.
        nothing = Lessons([])
        race = [Exam(row, nothing) for row in shuffled([exam.row for exam in race], seed)]
    on_train, on_rest = Lessons(train), Lessons([row for row in train if row.key not in aside])
    return Plan(
        race=race,
        confirm=[Exam(row, on_train) for row in dev] if len(dev) >= ENOUGH_DEV else race,
        demos=[Exam(row, on_rest) for row in train if row.key in aside],
        everything=Lessons([*train, *dev]),
    )
