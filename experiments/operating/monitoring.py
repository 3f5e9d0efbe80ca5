"""How a served program has been doing: figures for each version and tenant, and drift."""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sql

from honed.bundles.bundle import Bundle
from honed.core.errors import HonedError, InputError
from honed.experiments.operating.counting import p95, under
from honed.experiments.operating.drift import Drift, drift
from honed.experiments.operating.familiarity import FEWEST, Familiar, label_of, message_of
from honed.experiments.references import open_bundle
from honed.memory.turns import TURNS, Turns
from honed.tools.journal import Journal
from honed.tools.tables import ENTRIES, RUNS

DRIFT_TURNS = 1000
_UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_ARMS = ("champion", "canary", "shadow", "elsewhere")


@dataclass(frozen=True)
class Figures:
    version: str
    arm: str
    """`elsewhere` is a version that took no turn here, and whose approvals were decided."""
    turns: int
    errors: int
    error_rate: float
    p95_seconds: float | None
    usd: float
    tokens: int
    escalations: int
    escalation_rate: float
    abstentions: int
    tool_calls: int
    tool_errors: int
    approvals: int
    """Writes that a person decided, either way."""
    approval_rejections: int
    guard_hits: dict[str, int]
    thumbs_up: int
    thumbs_down: int
    compared: int
    agreement: float | None
    """For a shadow, the share of the compared turns in which it did as the champion did."""


@dataclass(frozen=True)
class Spending:
    tenant: str | None
    requests: int
    tokens: int
    usd: float


@dataclass(frozen=True)
class Report:
    name: str
    since: datetime
    requests: int
    versions: list[Figures]
    tenants: list[Spending]
    """Without shadows, which no tenant asked for."""
    dropped: int
    """Turns that a server could not write."""
    drift: Drift | None
    notes: list[str]


def seconds_in(span: str) -> float:
    if not (match := re.fullmatch(r"(\d{1,3}(?:\.\d+)?|\d{4}(?=\s*[mh])) *([mhdw])", span.strip().lower())):
        raise InputError(f'since: "{span[:40]}" is not a length of time. Write it as 30m, 24h, 7d or 2w.')
    return float(match[1]) * _UNITS[match[2]]


def report(name: str, span: str, champion: Bundle | None = None) -> Report:
    """Drift is from the `champion`'s rows, or else from those of the version that last answered as one."""
    since, store = time.time() - seconds_in(span), Turns.current()
    lines, tenants = defaultdict[tuple[str, str], Any](Counter), defaultdict[str | None, Any](Counter)
    latest, notes = None, list[str]()
    for (version, arm, tenant), counts in store.tallies(name, since):
        lines[version, arm].update(counts)
        if arm in ("champion", "canary"):
            tenants[tenant].update(counts)
        latest = version if arm == "champion" else latest
    dropped = lines.pop(("", ""), Counter())["dropped"]
    for turn in store.find(name, TURNS.c.time >= since, TURNS.c.rating != ""):
        lines[turn.version, turn.arm][turn.rating] += 1
    for version, kind in _decisions(name, since):
        arm = next((arm for arm in _ARMS[:2] if (version, arm) in lines), "elsewhere")
        lines[version, arm].update(["approvals", kind])
    found = None
    try:
        if bundle := champion or (latest and open_bundle(latest)):
            found = _drift(store, name, since, bundle, notes)
    except HonedError as error:
        notes.append(f"Drift is not known. {error}")
    spent = [Spending(tenant, each["requests"], each["tokens"], each["usd"]) for tenant, each in tenants.items()]
    return Report(
        name=name,
        since=datetime.fromtimestamp(round(since), UTC),
        requests=sum(each.requests for each in spent),
        versions=sorted((_figures(*key, each) for key, each in lines.items()), key=lambda f: _ARMS.index(f.arm)),
        tenants=sorted(spent, key=lambda each: (-each.usd, -each.requests)),
        dropped=dropped,
        drift=found,
        notes=notes,
    )


def _figures(version: str, arm: str, counts: Counter[str]) -> Figures:
    turns, same = counts["turns"], ("turns", "usd", "tokens", "escalations", "abstentions", "approvals", "compared")
    plain: dict[str, Any] = {name: counts[name] for name in (*same, "tool_calls", "tool_errors")}
    return Figures(
        version=version,
        arm=arm,
        errors=counts["error"],
        error_rate=counts["error"] / max(turns, 1),
        p95_seconds=p95(counts),
        escalation_rate=counts["escalations"] / max(turns, 1),
        approval_rejections=counts["rejected"],
        guard_hits=under(counts, "guard"),
        thumbs_up=counts["up"],
        thumbs_down=counts["down"],
        agreement=counts["agreed"] / counts["compared"] if counts["compared"] else None,
        **plain,
    )


def _decisions(name: str, since: float) -> Iterator[tuple[str, str]]:
    """From the journal, which also has those made on the command line or by a reply in a chat."""
    if not Journal.exists():
        return
    first = ENTRIES.alias()
    query = (
        sql.select(first.c.detail, ENTRIES.c.kind)
        .join_from(RUNS, ENTRIES, ENTRIES.c.run_id == RUNS.c.id)
        .join(first, (first.c.run_id == RUNS.c.id) & (first.c.place == 0))
        .where(RUNS.c.agent == name, RUNS.c.updated >= since, ENTRIES.c.time >= since)
        .where(ENTRIES.c.kind.in_(["approved", "rejected"]))
    )
    with Journal.current().transaction() as database:
        for detail, kind in database.execute(query):
            origin = json.loads(detail)["origin"]
            yield origin.get("ref") or origin.get("folder") or name, kind


def _drift(store: Turns, name: str, since: float, bundle: Bundle, notes: list[str]) -> Drift | None:
    ref = bundle.ref or str(bundle.folder)
    if (familiar := Familiar.read(bundle)) is None:
        notes.append(f"{ref} has no summary of its training rows, so drift is not known. Compile it again.")
        return None
    latest = store.find(name, TURNS.c.time >= since, limit=DRIFT_TURNS)
    # The summary has no restricted row, so questions about restricted documents would all look strange.
    turns = (each for each in latest if each.inputs and not each.private)
    # Another version's labels would differ on the same traffic.
    live = (
        (each.id, message_of(each.inputs), label_of(each.outputs) if each.version == ref else None) for each in turns
    )
    if (found := drift(familiar, live)).verdict == "cannot tell":
        notes.append(f"To tell drift takes {FEWEST} different inputs with their text kept, and as many training rows.")
    return found
