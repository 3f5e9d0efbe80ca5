"""Which rows score a candidate, and which it may learn from. No row ever does both."""

from collections.abc import Sequence
from dataclasses import dataclass

from honed.data.rows import Row
from honed.data.splits import deal, shuffled

FOLDS = 5
ENOUGH_DEV, FEWEST_DEV = 100, 10
FEW_FREE_ROWS = 1600
"""Up to this many rows that cost no call are all cross-validated, since a part of them would decide little."""
DEMO_POOL = 500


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


def plan(
    train: Sequence[Row], dev: Sequence[Row], seed: int, *, demos: bool, fitted: bool, needy: bool, free: bool = False
) -> Plan:
    """Race on train and confirm on dev. A `needy` program with few dev rows is cross-validated over both instead.

    Half of a large dev set goes first in the race, being the more like the rows that the program will meet.
    """
    aside = {row.key for row in train[: min(DEMO_POOL, len(train) // 3)]} if demos else set()
    # With nothing to fit, cross-validation would only read the race's rows again.
    enough = len(dev) >= (ENOUGH_DEV if needy else FEWEST_DEV) and not (free and len(train) + len(dev) <= FEW_FREE_ROWS)
    crossed = list(train) if enough else [*train, *dev]
    folds = deal([row for row in crossed if row.key not in aside], {str(n): 1 for n in range(FOLDS)}, {}, seed)
    on_train, race = Lessons(train if fitted else []), list[Exam]()
    for fold in folds.values():
        held = {row.key for row in fold}
        lessons = Lessons([row for row in crossed if row.key not in held]) if fitted else on_train
        race += [Exam(row, lessons) for row in shuffled(fold, seed) if lessons.rows or not fitted]
    halves = {"confirm": list(dev), "race": []}
    if enough and len(dev) >= ENOUGH_DEV:
        halves = deal(dev, {"confirm": 1, "race": 1}, {}, seed)
    first, confirm = ([Exam(row, on_train) for row in shuffled(halves[name], seed)] for name in ("race", "confirm"))
    if not fitted:
        # With nothing to fit there is no need to finish one fold before the next.
        race = [Exam(row, on_train) for row in shuffled([exam.row for exam in race], seed)]
    on_rest = Lessons([row for row in train if row.key not in aside]) if fitted else on_train
    return Plan(
        race=first + race,
        confirm=confirm if enough else race,
        demos=[Exam(row, on_rest) for row in train if row.key in aside],
        everything=Lessons([*train, *dev]),
    )
