"""The rows that were accepted from served turns, and how they join a compile."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from honed.core.errors import InputError
from honed.core.files import digest
from honed.data.audit import near_copies
from honed.data.fields import Fields
from honed.data.originals import with_texts
from honed.data.personal import masked
from honed.data.rows import Row, folded
from honed.data.shapes import CALLER, Shape
from honed.data.splits import Splits, shuffled
from honed.data.stand_ins import PLACEHOLDER
from honed.data.tables import Line, tidy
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
            group = {"group": (turn.caller | label.row).get(tidy(shape.group))} if shape.group else {}
            row = shape.rows_in([Line(None, 0, label.row | group)])[0]
            labels = {key: value for key, value in row.labels.items() if key in (usual or row.labels)}
            if not labels:
                raise InputError("it has none of the labels that the training rows have.")
        except InputError as error:
            unfit.append(f"turn {turn.id}: {error}")
            continue
        setting = row.setting | ({"private": True} if label.private else {})
        row = replace(row, labels=labels, origin=origin, setting=setting, group=row.group if shape.group else None)
        # A case that no version has got right could not be passed without being taught.
        found[TRAIN] += [row] * (turn.state == "train" or label.how != "accepted")
        found[REGRESSION] += [row] * (turn.state == "regression")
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
    tested = _like_tests([*train, *regression], rows.test)
    fresh = [[row for row in each if row.origin not in tested] for each in (train, regression)]
    taught, cases = ({_identity(row): row for row in each} for each in fresh)
    if taught or cases:
        notes.append(f"Added {_counted(len(taught))} to learn from, and {len(cases)} that must pass.")
    if tested:
        like = "with the inputs of a test row, or nearly, or of its group"
        notes.append(f"Left out {_counted(len(tested))} {like} (first: {tested[0].partition(' of ')[0]}).")
    dev = [replace(taught[key], group=row.group) if (key := _identity(row)) in taught else row for row in rows.dev]
    placed = {_identity(row) for row in dev}
    learnt = [row for row in rows.train if _identity(row) not in taught]
    learnt += [row for key, row in taught.items() if key not in placed]
    must_pass = [*(row for row in must_pass if _identity(row) not in cases), *cases.values()]
    return replace(rows, train=shuffled(learnt, seed), dev=dev), must_pass


def is_reviewed(row: Row) -> bool:
    return row.file is None and row.origin.startswith("turn ")


def way_out(name: str, row: Row) -> str:
    """What to do about a `must_pass` case that cannot be passed, if it came from a review."""
    if not is_reviewed(row):
        return ""
    turn = row.origin.split()[1]
    return f"\nTo make it a training row only, run honed review {name} --accept {turn}. To drop it, use --dismiss."


def _like_tests(reviewed: Sequence[Row], test: Sequence[Row]) -> list[str]:
    """The origins of those that would flatter the score, and with it the gate."""
    bare, held_out = ([_bare(row) for row in each] for each in (reviewed, test))
    keys = {row.key for row in held_out} | {row.key for row, _ in near_copies(held_out, bare)}
    groups = {row.group for row in test if row.group}
    return list(dict.fromkeys(row.origin for row in bare if row.key in keys or row.group in groups))


def _identity(row: Row) -> str:
    """Two callers may each have their own right answer."""
    return digest([_bare(row).key, [row.setting.get(name) for name in CALLER]])


def _bare(row: Row) -> Row:
    """A served turn and a file's row have different placeholders for the same personal data."""

    def bare(text: str, key: Any) -> str:
        return folded(PLACEHOLDER.sub(" ", masked(text))).rstrip(" .?!")

    return replace(row, inputs=with_texts(row.inputs, bare), given_key=None)


def _counted(rows: int) -> str:
    return f"{rows} reviewed row{'s' * (rows != 1)}"
