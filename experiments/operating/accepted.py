"""The rows that were accepted from served turns, and how they join a compile."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from honed.core.errors import InputError
from honed.core.files import digest
from honed.data.fields import Fields
from honed.data.originals import with_texts
from honed.data.personal import masked
from honed.data.rows import Row, folded
from honed.data.shapes import CALLER, Shape
from honed.data.splits import Splits, shuffled
from honed.data.stand_ins import PLACEHOLDER
from honed.data.tables import Line
from honed.memory.turns import ACCEPTED, TURNS, KeptTurn, Label, Turns

TRAIN, REGRESSION = "reviewed train", "reviewed regression"
"""Their names among a compile's files."""


def accepted_turns(name: str) -> list[tuple[KeptTurn, Label]]:
    """In the order of their review."""
    turns = Turns.current().find(name, TURNS.c.state.in_(ACCEPTED)) if Turns.exists() else []
    return sorted(((each, each.label) for each in turns if each.label), key=lambda each: each[1].time)


def written(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")


def accepted_rows(name: str, shape: Shape, notes: list[str], like: Sequence[Row] = ()) -> dict[str, list[Row]]:
    """One that no longer fits the program is left out. A user's module gets only labels `like` those in its files."""
    found, unfit = {TRAIN: list[Row](), REGRESSION: list[Row]()}, []
    usual = {key for row in like for key in row.labels} if isinstance(shape, Fields) else set()
    for turn, label in accepted_turns(name):
        origin = f"turn {turn.id} of {turn.version} at {written(turn.time)}, {label.how}"
        try:
            row = shape.rows_in([Line(None, 0, dict(label.row))])[0]
            labels = {key: value for key, value in row.labels.items() if key in (usual or row.labels)}
            if not labels:
                raise InputError("it has none of the labels that the training rows have.")
        except InputError as error:
            unfit.append(f"turn {turn.id}: {error}")
            continue
        setting = row.setting | ({"private": True} if label.private else {})
        row = replace(row, labels=labels, origin=origin, setting=setting, group=None)
        found[TRAIN if turn.state == "train" else REGRESSION].append(row)
    if unfit:
        notes.append(f"Left out {_counted(len(unfit))} that the program no longer takes. For {unfit[0]}")
    return found


def joined(
    rows: Splits, must_pass: list[Row], train: Sequence[Row], regression: Sequence[Row], seed: int, notes: list[str]
) -> tuple[Splits, list[Row]]:
    """They join after the split, so that no other row moves and the test rows stay as they were.

    A reviewed row takes the place of any with the same inputs, so that the latest label stands.
    """
    if not (train or regression):
        return rows, must_pass
    held_out = {_likeness(row) for row in rows.test}
    fresh = [[row for row in each if _likeness(row) not in held_out] for each in (train, regression)]
    taught, cases = ({_identity(row): row for row in each} for each in fresh)
    if taught or cases:
        notes.append(f"Added {_counted(len(taught))} to learn from, and {len(cases)} that must pass.")
    if tested := len(train) + len(regression) - sum(map(len, fresh)):
        notes.append(f"Left out {_counted(tested)} with the inputs of a test row.")
    dev = [taught.get(_identity(row), row) for row in rows.dev]
    placed = {_identity(row) for row in dev}
    learnt = [row for row in rows.train if _identity(row) not in taught]
    learnt += [row for key, row in taught.items() if key not in placed]
    must_pass = [*(row for row in must_pass if _identity(row) not in cases), *cases.values()]
    return replace(rows, train=shuffled(learnt, seed), dev=dev), must_pass


def _identity(row: Row) -> str:
    """Two callers may each have their own right answer."""
    return digest([_likeness(row), [row.setting.get(name) for name in CALLER]])


def _likeness(row: Row) -> str:
    """A served turn has masks where a file's row has personal data or placeholders, so its key will not do."""

    def bare(text: str, key: Any) -> str:
        return folded(PLACEHOLDER.sub(" ", masked(text))).rstrip(" .?!")

    return digest(with_texts(row.inputs, bare))


def _counted(rows: int) -> str:
    return f"{rows} reviewed row{'s' * (rows != 1)}"
