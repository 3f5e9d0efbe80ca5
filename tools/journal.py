"""The journal: an append-only log of every run, in SQLite or any database that SQLAlchemy reaches.

An entry's key is its run and its place in the run. So of two processes that would take the same next step, only one
can record it, and a write is run only by the process that recorded its beginning.
"""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock
from sqlalchemy.schema import CreateIndex, CreateTable

from honed.core import settings
from honed.core.errors import HonedError, InputError
from honed.core.run import Caller
from honed.tools.secrets import scrubbed
from honed.tools.tables import ENTRIES, FORMAT, RUNS, SETTINGS
from honed.tools.transcript import Entry

LEASE_SECONDS = 10.0
"""A process that has not renewed its hold on a run for this long is taken for dead."""

_TIDY_EVERY = 3600.0
_DAY = 86_400.0


class JournalError(HonedError):
    """The journal cannot be used, so nothing more is run."""


class Journal:
    def __init__(self, url: sql.URL) -> None:
        self.place = url.database if url.get_backend_name() == "sqlite" else f"{url.host}/{url.database}"
        self._file = _file(url)
        self._tidied = 0.0
        with self._explained():
            self._engine = sql.create_engine(
                url, hide_parameters=True, pool_pre_ping=not self._file, max_overflow=-1 if self._file else 10
            )
            if self._file:
                sql.event.listen(self._engine, "connect", _tune_sqlite)
                self._file.parent.mkdir(parents=True, exist_ok=True)
                # Runs quote private data, so only their owner may read them.
                self._file.touch(mode=0o600)
            with FileLock(f"{self._file}.lock") if self._file else nullcontext():
                self._create()
        if (self.setting("format") or FORMAT) > FORMAT:
            raise JournalError(f"The journal at {self.place} was written by a newer Honed. Upgrade Honed.")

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
            return [Entry(row.kind, json.loads(row.detail), row.time) for row in database.execute(query)]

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
        if count and self._file:
            with self.transaction() as database:
                database.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        return count

    def setting(self, name: str) -> Any:
        with self.transaction() as database:
            return json.loads(database.scalar(sql.select(SETTINGS.c.value).filter_by(name=name)) or "null")

    def set(self, name: str, value: Any) -> None:
        with self.transaction() as database:
            database.execute(SETTINGS.delete().filter_by(name=name))
            database.execute(SETTINGS.insert(), {"name": name, "value": json.dumps(value)})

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

    def keep_for(self, days: float | None) -> None:
        """Set the retention. None is for ever."""
        self.set("keep_days", days)
        self._tidied = 0.0

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        with self._explained(), self._engine.begin() as database:
            yield database

    def tidy(self, expire: Callable[["Journal"], None]) -> int:
        """Expire approvals and apply the retention, at most once an hour. Returns how many runs that deleted."""
        if time.time() - self._tidied < _TIDY_EVERY:
            return 0
        self._tidied, days = time.time(), self.setting("keep_days")
        if not days:
            return 0
        expire(self)
        return self.forget({}, before=time.time() - days * _DAY)

    def _create(self) -> None:
        if sql.inspect(self._engine).has_table(SETTINGS.name):
            return
        # Another machine may be doing the same. The settings come last, so they show that the rest is there.
        with suppress(sql.exc.IntegrityError), self._engine.begin() as database:
            for table in (RUNS, ENTRIES, SETTINGS):
                database.execute(CreateTable(table, if_not_exists=True))
                for index in table.indexes:
                    database.execute(CreateIndex(index, if_not_exists=True))
            database.execute(SETTINGS.insert(), {"name": "format", "value": str(FORMAT)})

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sql.exc.SQLAlchemyError, ImportError, OSError) as error:
            cause = scrubbed(str(getattr(error, "orig", None) or error)).strip().split("\n")[0]
            raise JournalError(f"The journal at {self.place} cannot be used: {cause}") from None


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
                raise JournalError(f"The run {self._run_id} was taken over by another process, or deleted.")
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
        with suppress(JournalError), self.journal.transaction() as database:
            database.execute(self._mine.values(values))


def current_journal(*, create: bool = True) -> Journal:
    """The one that `HONED_JOURNAL` names, or else this project's."""
    try:
        given = os.environ.get("HONED_JOURNAL")
        url = (
            sql.make_url(given) if given else sql.URL.create("sqlite", database=str(settings.home() / "journal.sqlite"))
        )
    except (sql.exc.ArgumentError, ValueError):
        raise InputError("HONED_JOURNAL must be a SQLAlchemy URL, such as postgresql://host/database.") from None
    if file := _file(url):
        url = url.set(database=str(file))
        if not file.exists():
            if not create:
                raise InputError(
                    f"No agent has run here: there is no journal at {file}. "
                    "Go to the project's folder, or set HONED_HOME or HONED_JOURNAL."
                )
            _opened.cache_clear()
    return _opened(url, os.getpid())


@lru_cache(maxsize=8)
def _opened(url: sql.URL, process: int) -> Journal:
    """A forked process opens its own, as connections cannot be shared."""
    return Journal(url)


def _matching(equal: Mapping[str, Any]) -> list[sql.ColumnElement[bool]]:
    return [RUNS.c[name] == value for name, value in equal.items() if value is not None]


def _file(url: sql.URL) -> Path | None:
    if url.get_backend_name() != "sqlite":
        return None
    if url.database in (None, "", ":memory:"):
        raise InputError("HONED_JOURNAL must name a file or a server. In memory, pending approvals would be lost.")
    return Path(str(url.database)).resolve()


def _tune_sqlite(connection: Any, record: Any) -> None:
    for pragma in ("busy_timeout=60000", "journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _stored(run_id: str, place: int, entry: Entry) -> dict[str, Any]:
    return {
        "run_id": run_id,
        "place": place,
        "time": entry.time,
        "kind": entry.kind,
        "detail": json.dumps(entry.detail),
    }
