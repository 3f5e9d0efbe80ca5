"""The journal: an append-only log of every run.

An entry's key is its run and its place in the run. So of two processes that would take the same next step, only one
can record it, and a write is run only by the process that recorded its beginning.
"""

import json
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

import sqlalchemy as sql

from honed.core.run import Caller
from honed.tools.database import Database, StoreError
from honed.tools.entries import Entry
from honed.tools.tables import ENTRIES, FORMAT, RUNS, SETTINGS
from honed.tools.transcript import Transcript

LEASE_SECONDS = 10.0
"""A process that has not renewed its hold on a run for this long is taken for dead."""


class Journal(Database):
    noun, format, tables = "journal", FORMAT, (RUNS, ENTRIES, SETTINGS)
    unused = "No agent has run here"

    def begin(self, run_id: str, agent: str, caller: Caller, first: Entry) -> "Lease":
        lease = Lease(self, run_id)
        run = {"id": run_id, "agent": agent, "user_name": caller.user, "tenant": caller.tenant, "waiting": False}
        with self.transaction() as database:
            database.execute(RUNS.insert(), run | {"updated": first.time, **lease.renewal()})
            database.execute(ENTRIES.insert(), _stored(run_id, 0, first))
        return lease

    def claim(self, run_id: str) -> "Lease | None":
        """The right to continue a run, or None while another process has it."""
        lease = Lease(self, run_id)
        free = RUNS.update().where(RUNS.c.id == run_id, RUNS.c.held_until < time.time())
        with self.transaction() as database:
            return lease if database.execute(free.values(lease.renewal())).rowcount else None

    def entries(self, run_id: str) -> list[Entry]:
        query = ENTRIES.select().where(ENTRIES.c.run_id == run_id).order_by(ENTRIES.c.place)
        with self.transaction() as database:
            return list(map(_entry, database.execute(query)))

    def transcript(self, run_id: str) -> Transcript:
        """It has no entries if there is no such run."""
        return Transcript.of(run_id, self.entries(run_id))

    def waiting(self) -> list[tuple[Transcript, bool]]:
        """The runs that wait, the oldest first, and whether a process is working on each."""
        joined = sql.select(ENTRIES, RUNS.c.held_until).join(RUNS, RUNS.c.id == ENTRIES.c.run_id).where(RUNS.c.waiting)
        with self.transaction() as database:
            rows = database.execute(joined.order_by(RUNS.c.updated, RUNS.c.id, ENTRIES.c.place)).all()
        runs = groupby(rows, key=lambda row: (row.run_id, row.held_until))
        return [(Transcript.of(run_id, list(map(_entry, each))), held >= time.time()) for (run_id, held), each in runs]

    def is_alive(self, run_id: str) -> bool:
        return self.runs({"id": run_id}).get(run_id, False)

    def runs(self, equal: Mapping[str, Any], limit: int | None = None) -> dict[str, bool]:
        """The ids of the runs with these column values, the latest first, and whether a process is working on each."""
        query = RUNS.select().where(*_matching(equal)).order_by(RUNS.c.updated.desc()).limit(limit)
        with self.transaction() as database:
            return {row.id: row.held_until >= time.time() for row in database.execute(query)}

    def forget(self, equal: Mapping[str, Any], before: float | None = None) -> int:
        """Delete runs, and say how many. Age alone never deletes one that waits, and none is deleted while it runs."""
        conditions = [RUNS.c.held_until < time.time(), *_matching(equal)]
        if before is not None:
            conditions += [RUNS.c.updated < before, ~RUNS.c.waiting]
        with self.transaction() as database:
            if count := database.execute(RUNS.delete().where(*conditions)).rowcount:
                database.execute(ENTRIES.delete().where(~sql.exists().where(RUNS.c.id == ENTRIES.c.run_id)))
        if count:
            self.scrub()
        return count

    def switch(self, off: bool, agent: str | None = None) -> None:
        """Turn one agent, or all, off or on again, in every process that shares the journal."""
        if not off and agent is None:
            with self.transaction() as database:
                database.execute(SETTINGS.delete().where(SETTINGS.c.name.startswith("stop ")))
        else:
            self.set(f"stop {agent or '*'}", off)

    def switched_off(self, agent: str) -> bool:
        query = sql.select(SETTINGS.c.value).where(SETTINGS.c.name.in_(["stop *", f"stop {agent}"]))
        with self.transaction() as database:
            return "true" in database.scalars(query).all()

    def tidy(self, expire: Callable[["Journal"], None]) -> int:
        """Expire approvals and apply the retention, at most once an hour. Returns how many runs that deleted."""
        if (before := self.too_old()) is None:
            return 0
        expire(self)
        return self.forget({}, before)


class Lease:
    """One process's hold on a run. It tells others that the run is alive; it is not what makes writes safe."""

    def __init__(self, journal: Journal, run_id: str) -> None:
        self.journal, self._run_id, self._holder = journal, run_id, os.urandom(16).hex()
        self._mine = RUNS.update().filter_by(id=run_id, holder=self._holder)
        self._over = threading.Event()

    def renewal(self) -> dict[str, Any]:
        return {"holder": self._holder, "held_until": time.time() + LEASE_SECONDS}

    def append(self, place: int, entry: Entry, waiting: bool) -> None:
        with self.journal.transaction() as database:
            if not database.execute(self._mine, {"updated": entry.time, "waiting": waiting}).rowcount:
                raise StoreError(f"The run {self._run_id} was taken over by another process, or deleted.")
            database.execute(ENTRIES.insert(), _stored(self._run_id, place, entry))

    def __enter__(self) -> "Lease":
        threading.Thread(target=self._renew, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._over.set()
        self._update({"holder": None, "held_until": 0})

    def _renew(self) -> None:
        while not self._over.wait(LEASE_SECONDS / 5):
            self._update(self.renewal())

    def _update(self, values: dict[str, Any]) -> None:
        # A lease that cannot be renewed or given up simply runs out.
        with suppress(StoreError), self.journal.transaction() as database:
            database.execute(self._mine.values(values))


current_journal = Journal.current


def _entry(row: sql.Row[Any]) -> Entry:
    return Entry(row.kind, json.loads(row.detail), row.time)


def _matching(equal: Mapping[str, Any]) -> list[sql.ColumnElement[bool]]:
    return [RUNS.c[name] == value for name, value in equal.items() if value is not None]


def _stored(run_id: str, place: int, entry: Entry) -> dict[str, Any]:
    return {
        "run_id": run_id,
        "place": place,
        "time": entry.time,
        "kind": entry.kind,
        "detail": json.dumps(entry.detail),
    }
