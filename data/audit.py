"""Faults in labelled rows that make a score untrue: near copies across splits, and labels that disagree."""

import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from honed.core.files import digest
from honed.data.rows import Row, folded

ALIKE = 0.8
"""The share of their five-letter runs that two near copies have in common."""
SHORTEST_LEAK = 20
"""In characters. A shorter text can stand in a prompt by chance."""

_RUN, _BANDS, _BAND = 5, 8, 3
_MOST_COMPARED = 50
_MIXERS = np.random.default_rng(0).integers(1, 2**63, size=(_BANDS * _BAND, 1), dtype=np.uint64) | np.uint64(1)


def near_copies(seen: Sequence[Row], held_out: Sequence[Row]) -> list[tuple[Row, Row]]:
    """Each held-out row that is nearly one of the others, with that one. MinHash keeps the time linear."""
    buckets: dict[int, list[Row]] = defaultdict(list)
    for row in held_out:
        for band in _bands(_runs(row)):
            buckets[band].append(row)
    found: dict[str, tuple[Row, Row]] = {}
    for row in seen:
        runs = _runs(row)
        others = {
            each.key: each
            for band in _bands(runs)
            for each in buckets.get(band, ())[:_MOST_COMPARED]
            if each.key not in found
        }
        for key, other in itertools.islice(others.items(), _MOST_COMPARED):
            shared = len(np.intersect1d(runs, theirs := _runs(other), assume_unique=True))
            if shared >= ALIKE * (len(runs) + len(theirs) - shared):
                found[key] = other, row
    return list(found.values())


def conflicts(rows: Sequence[Row]) -> list[tuple[Row, Row]]:
    """Pairs with the same inputs and caller whose labels cannot both be right."""
    first: dict[str, Row] = {}
    pairs = ((first.setdefault(row.key + digest(row.setting), row), row) for row in rows)
    return [(a, b) for a, b in pairs if a is not b and _disagree(a, b)]


def leaked(prompts: str, held_out: Sequence[Row]) -> list[Row]:
    """The rows whose main input stands in the text."""
    text = folded(prompts)
    openings = {text[at : at + SHORTEST_LEAK] for at in range(len(text))}
    mains = ((row, folded(main_text(row))) for row in held_out)
    return [
        row
        for row, main in mains
        if len(main) >= SHORTEST_LEAK
        and main[:SHORTEST_LEAK] in openings
        and all(each in text for each in map(folded, _texts(row)))
    ]


def main_text(row: Row) -> str:
    return max(_texts(row), key=len, default="")


def _texts(row: Row) -> Iterator[str]:
    return (value for value in row.inputs.values() if isinstance(value, str))


def _disagree(a: Row, b: Row) -> bool:
    for name in a.labels.keys() & b.labels.keys() & {"answers", "gold_ids"}:
        mine, theirs = ({folded(each) for each in row.labels[name]} for row in (a, b))
        if name == "answers" or "answers" not in a.labels:
            return mine.isdisjoint(theirs) and bool(mine or theirs)
    # Other columns may be ids or dates, which differ from row to row by right.
    named = a.stratum != b.stratum or digest(a.labels.get("expected")) != digest(b.labels.get("expected"))
    return named or folded(a.labels.get("answer")) != folded(b.labels.get("answer"))


def _runs(row: Row) -> np.ndarray:
    text = re.sub(r"\W+", " ", " ".join(map(folded, _texts(row)))).strip()[:5000] or row.key
    letters = np.frombuffer(text.ljust(_RUN).encode("utf-32-le", "replace"), dtype="<u4").astype(np.uint64)
    runs = np.zeros(len(letters) - _RUN + 1, dtype=np.uint64)
    for offset in range(_RUN):
        runs = (runs + letters[offset : offset + len(runs)]) * np.uint64(0x9E3779B97F4A7C15)
    return np.unique(runs ^ (runs >> np.uint64(29)))


def _bands(runs: np.ndarray) -> list[int]:
    lowest = (_MIXERS * runs).min(axis=1).reshape(_BANDS, _BAND)
    return [zlib.crc32(band.tobytes()) << 8 | at for at, band in enumerate(lowest)]
