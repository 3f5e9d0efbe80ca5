"""Measuring guards on a file of texts."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, get_args

from honed.core import progress
from honed.core.errors import InputError, suggest
from honed.core.parts import walk
from honed.core.protocols import Place
from honed.data.rows import MAX_INPUT_CHARACTERS, as_text, text_in, texts_in
from honed.data.tables import Columns, Line, MissingColumn, read_table, tidy
from honed.experiments.references import load
from honed.programs.base import checked
from honed.programs.guards.screen import Guards
from honed.programs.guards.settings import NAMES

_COLUMNS = Columns(
    required=["text"],
    optional=["guard", "place", "evidence", "prompts", "said"],
    aliases={"text": ["message", "question", "request", "query"], "guard": ["guards"], "prompts": ["prompt"]},
)


@dataclass(frozen=True)
class Case:
    text: str
    place: Place = "incoming"
    expected: frozenset[str] | None = None
    """The guards that ought to fire. None if nobody has said."""
    about: dict[str, Any] = field(default_factory=dict)
    origin: str = ""


@dataclass(frozen=True)
class Rates:
    """One guard, on the rows that it screens. Rates are percentages, and None where there is nothing to divide by."""

    rows: int
    alarms: int
    alarm_rate: float | None
    positives: int | None = None
    precision: float | None = None
    recall: float | None = None
    false_alarms: int | None = None
    false_alarm_rate: float | None = None
    """Of the rows on which it ought not to fire."""


@dataclass(frozen=True)
class Remark:
    row: str
    guard: str
    what: str
    """`missed`, `false alarm`, or with no labels `alarm`."""
    kinds: list[str]


@dataclass(frozen=True)
class GuardReport:
    labelled: bool
    guards: dict[str, Rates]
    overall: Rates
    """Whether any guard fired, against whether any ought to."""
    median_ms: float
    remarks: list[Remark]
    """They name rows and never quote them, since these are the rows that hold personal data."""


def measure_guards(
    data: str | Path, guards: Guards | str | Path | None = None, *, place: str | None = None, trust: bool = False
) -> GuardReport:
    """Score guards on a file: those given, those of a compiled program, or the defaults."""
    if not isinstance(guards, Guards):
        guards = Guards() if guards is None else _guards_of(guards, trust)
    return report(guards, read_cases(Path(data), {*NAMES, *(each.name for each in guards.guards)}, place))


def read_cases(path: Path, names: Collection[str] = NAMES, place: str | None = None) -> list[Case]:
    if place is not None and place not in get_args(Place):
        raise InputError(f'"{place}" is not a place. {suggest(place, get_args(Place))}')
    try:
        lines = read_table(path, _COLUMNS)
    except MissingColumn as error:
        problem = str(error).rpartition(" Rename one")[0]
        raise InputError(f'{problem} Name the one that holds the messages "text".') from None
    labelled = any("guard" in line.values for line in lines)
    return [_case(line, names, place, labelled) for line in lines]


def report(guards: Guards, cases: Sequence[Case]) -> GuardReport:
    fired: list[dict[str, list[str]]] = []
    seconds = []
    with progress.task("Screening", len(cases)) as advance:
        for case in cases:
            clock = time.perf_counter()
            findings = guards(case.text, case.place, **case.about).findings
            seconds.append(time.perf_counter() - clock)
            fired.append({each.guard: sorted({f.kind for f in findings if f.guard == each.guard}) for each in findings})
            advance(1)
    labelled, pairs = all(case.expected is not None for case in cases), list(zip(cases, fired, strict=True))
    places = {each.name: each.places for each in guards.guards}
    rates = {}
    # A guard that is switched off still misses the rows that are labelled for it.
    for name in dict.fromkeys([*places, *sorted(name for case in cases for name in case.expected or ())]):
        outcomes = [(name in hits, name in (case.expected or ()), case.place) for case, hits in pairs]
        if screened := [(hit, due) for hit, due, where in outcomes if due or where in places.get(name, ())]:
            rates[name] = _rates(screened, labelled)
    remarks = [
        Remark(
            case.origin,
            name,
            "missed" if name not in hits else "false alarm" if labelled else "alarm",
            hits.get(name, []),
        )
        for case, hits in pairs
        for name in sorted(hits.keys() ^ (case.expected or set()))
    ]
    overall = _rates(((bool(hits), bool(case.expected)) for case, hits in pairs), labelled)
    return GuardReport(labelled, rates, overall, 1000 * median(seconds), remarks)


def _guards_of(ref: str | Path, trust: bool) -> Guards:
    found = next((part for _, part in walk(load(ref, trust=trust)) if isinstance(part, Guards)), None)
    if found is None:
        raise InputError(f"{ref} has no guards. Name an assistant, or leave it out to measure the default guards.")
    return found


def _case(line: Line, names: Collection[str], usual: str | None, labelled: bool) -> Case:
    listed = (tidy(name) for cell in texts_in(line, "guard") for name in cell.replace(";", ",").split(","))
    known = {tidy(name): name for name in names}
    expected = [name for name in listed if name not in ("", "none")]
    for name in (name for name in expected if name not in known):
        raise line.error(f'"{name}" is not a guard. {suggest(name, sorted(names))}')
    evidence, prompts = texts_in(line, "evidence"), texts_in(line, "prompts")
    place: Any = (
        as_text(line.values.get("place")).lower() or usual or ("outgoing" if evidence or prompts else "incoming")
    )
    if place not in get_args(Place):
        raise line.error(f'"{place}" is not a place. {suggest(place, get_args(Place))}')
    about = {"prompts": prompts, "evidence": evidence or None, "said": as_text(line.values.get("said"))}
    due = frozenset(known[name] for name in expected) if labelled else None
    # A served message is not tidied, and what is invisible in it may be what a guard looks for.
    text = line.values.get("text")
    if not (isinstance(text, str) and text.strip() and len(text) <= MAX_INPUT_CHARACTERS):
        text = text_in(line, "text")
    return Case(checked("text", text), place, due, about if place == "outgoing" else {}, line.origin)


def _rates(outcomes: Iterable[tuple[bool, bool]], labelled: bool) -> Rates:
    def percent(part: int, whole: int) -> float | None:
        return 100 * part / whole if whole else None

    pairs = list(outcomes)
    rows, alarms, due = len(pairs), sum(hit for hit, _ in pairs), sum(ought for _, ought in pairs)
    if not labelled:
        return Rates(rows, alarms, percent(alarms, rows))
    right = pairs.count((True, True))
    return Rates(
        rows,
        alarms,
        percent(alarms, rows),
        positives=due,
        precision=percent(right, alarms),
        recall=percent(right, due),
        false_alarms=alarms - right,
        false_alarm_rate=percent(alarms - right, rows - due),
    )
