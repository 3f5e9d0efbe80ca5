"""Seeded, stratified splits that keep groups together and never move a row that they have placed."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from honed.core.errors import InputError
from honed.core.files import digest, write_json
from honed.data.rows import Row

SHARES = {"train": 2, "dev": 1, "test": 1}
"""From the training side to the most held out."""
LEDGER_FORMAT = 1


@dataclass(frozen=True)
class Splits:
    train: list[Row]
    dev: list[Row]
    test: list[Row]
    notes: list[str] = field(default_factory=list)

    def named(self) -> dict[str, list[Row]]:
        return {"train": self.train, "dev": self.dev, "test": self.test}


def split(
    given: Mapping[str, Sequence[Row]], remembered: Mapping[str, str], seed: int, *, strict_groups: bool = False
) -> Splits:
    """Fill in the splits that are not given from the train rows, after removing rows that two splits share.

    Given files, or rows placed before there were groups, can put one group on two sides. With `strict_groups`, its
    rows are then removed from the training side.
    """
    notes: list[str] = []
    parts = _apart(given, lambda row: row.key, "also in", notes)
    shares = {name: share for name, share in SHARES.items() if name == "train" or name not in given}
    parts |= deal(parts["train"], shares, remembered, seed)
    if strict_groups:
        parts = _apart(parts, lambda row: row.cluster, "of a group that is also in", notes)
    for name in ("train", "test"):
        if not parts[name]:
            cause = "each is also held out, or its group is" if notes else "there are too few different rows or groups"
            raise InputError(f"No {name} rows are left: {cause}. Add more labelled rows.")
    return Splits(**{name: shuffled(parts[name], seed) for name in SHARES}, notes=notes)


def _apart(
    given: Mapping[str, Sequence[Row]], bond: Callable[[Row], str], relation: str, notes: list[str]
) -> dict[str, list[Row]]:
    """Each split without the rows that are bound to a more held-out one."""
    parts: dict[str, list[Row]] = {}
    held_out: dict[str, str] = {}
    for name in reversed([name for name in SHARES if name in given]):
        if shared := [row for row in given[name] if bond(row) in held_out]:
            others = " or ".join(sorted({held_out[bond(row)] for row in shared}))
            count = "1 row is" if len(shared) == 1 else f"{len(shared)} rows are"
            notes.append(f"{count} {relation} {others}, and removed from {name} (first: {shared[0].origin}).")
        parts[name] = [row for row in given[name] if bond(row) not in held_out]
        held_out |= {bond(row): name for row in parts[name]}
    return parts


def shuffled(rows: Sequence[Row], seed: int) -> list[Row]:
    """A seeded order that does not depend on the order in the file."""
    return sorted(rows, key=lambda row: (digest([seed, row.key]), row.content))


def deal(
    rows: Sequence[Row], shares: Mapping[str, int], remembered: Mapping[str, str], seed: int
) -> dict[str, list[Row]]:
    """Give each new group to the part that is furthest below its share of the group's stratum."""
    parts: dict[str, list[Row]] = {name: [] for name in shares}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    order = list(shares)

    def place(row: Row, name: str) -> None:
        parts[name].append(row)
        counts[row.stratum][name] += 1

    new = []
    for group in sorted(groups(rows), key=lambda group: digest([seed, min(row.key for row in group)])):
        known = {row.key: remembered[row.key] for row in group if remembered.get(row.key) in shares}
        if not known:
            new.append(group)
            continue
        # A new row that links rows on two sides joins the more held-out one.
        side = max(known.values(), key=order.index)
        for row in group:
            place(row, known.get(row.key, side))
    for group in new:
        strata = Counter(row.stratum for row in group)
        have = counts[min(strata, key=lambda stratum: (-strata[stratum], stratum))]
        # Ties go to the first part while a stratum has nothing there, so that every label is trained on.
        side = order[0]
        if have[side]:
            side = min(reversed(order), key=lambda name: (have[name] / shares[name], len(parts[name]) / shares[name]))
        for row in group:
            place(row, side)
    return parts


def groups(rows: Sequence[Row]) -> list[list[Row]]:
    """Rows joined by a group name or by the same inputs, directly or through other rows."""
    parent: dict[str, str] = {}

    def root(name: str) -> str:
        while parent.setdefault(name, name) != name:
            parent[name] = parent[parent[name]]
            name = parent[name]
        return name

    for row in rows:
        if row.group:
            parent[root(row.key)] = root(f"group {row.group}")
    joined = defaultdict(list)
    for row in rows:
        joined[root(row.key)].append(row)
    return list(joined.values())


def recall(ledger: Path) -> dict[str, str]:
    """The split of every row that has been compiled on, by row key."""
    if not ledger.exists():
        return {}
    try:
        stored = json.loads(ledger.read_text(encoding="utf-8"))
        if stored["format"] > LEDGER_FORMAT:
            raise InputError(f"{ledger} was written by a newer Honed. Upgrade Honed.")
        return dict(stored["rows"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{ledger} is damaged. Restore it, or delete it to split the rows afresh.") from None


def remember(ledger: Path, splits: Splits) -> None:
    placed = {row.key: name for name, rows in splits.named().items() for row in rows}
    ledger.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(ledger.with_suffix(".lock")):
        write_json(ledger, {"format": LEDGER_FORMAT, "rows": recall(ledger) | placed})
