"""A versioned store of users' private data, in the project's SQLite files or a database that machines share."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import sqlalchemy as sql
from filelock import FileLock
from sqlalchemy.schema import CreateIndex, CreateTable

from honed.core import settings
from honed.core.errors import HonedError, InputError
from honed.tools.secrets import scrubbed

SHARED = "HONED_STORE"
"""One variable moves every store, so that replicas cannot share some and miss the rest."""
DAY = 86_400.0

STALLED_SECONDS = 30.0
"""PostgreSQL ends a transaction that is silent for this long. A lost machine would keep its locks for hours."""

_TIDY_EVERY = 3600.0
_CREATING = int.from_bytes(b"honed")
"""The number of PostgreSQL's lock for creating tables."""
_PATIENCE = {
    "connect_timeout": "10",
    "keepalives_idle": "20",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "35000",
}
"""Left to itself, the driver waits for minutes, or hours, on a machine that has gone."""


class StoreError(HonedError):
    """A store cannot be used, so nothing more is run."""


def shared_url() -> sql.URL | None:
    """The database that the environment names. No message repeats the variable, which may hold a password."""
    if not (given := os.environ.get(SHARED, "").strip()):
        return None
    try:
        url = sql.make_url(given)
    except (sql.exc.ArgumentError, ValueError):
        raise InputError(f"{SHARED} must be a URL, such as postgresql://user@host/database.") from None
    if url.get_backend_name() == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise InputError(f"{SHARED} must name a file or a server. In memory, all of it would be lost.")
        return url.set(database=str(_file(url)))
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError(f"{SHARED} must start with postgresql:// or sqlite://. Other databases are not supported.")
    if "@" in given.partition("://")[2].partition(":")[2].partition("@")[2] or "password=" in (url.password or ""):
        # The rest of the password would be taken for the host, and shown.
        raise InputError(f"{SHARED} has an @ too many. In a password, write it as %40.")
    return url.set(drivername="postgresql+psycopg", query=_PATIENCE | dict(url.query))


def place_of(url: sql.URL) -> str:
    """Without the login."""
    return str(_file(url) or f"{url.host or ''}{f':{url.port}' if url.port else ''}/{url.database or ''}")


def settings_table(name: str, tables: sql.MetaData) -> sql.Table:
    columns = sql.Column("name", sql.String(200), primary_key=True), sql.Column("value", sql.Text, nullable=False)
    return sql.Table(name, tables, *columns)


class Database:
    noun: ClassVar[str]
    """It also names the project's file."""
    format: ClassVar[int]
    tables: ClassVar[Sequence[sql.Table]]
    """The settings come last, so they show that the rest is there."""
    unused: ClassVar[str]
    """What to say when the project has none."""

    def __init__(self, url: sql.URL) -> None:
        self.place = place_of(url)
        self._file, self._settings, self._tidied = _file(url), self.tables[-1], 0.0
        with self._explained():
            if not self._file:
                self._engine = _pool(url, os.getpid())
            else:
                self._engine = sql.create_engine(url, hide_parameters=True, max_overflow=-1)
                sql.event.listen(self._engine, "connect", _tune_sqlite)
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.touch(mode=0o600)
            with FileLock(f"{self._file}.lock") if self._file else nullcontext():
                self._create()
        if (self.setting("format") or self.format) > self.format:
            raise StoreError(f"The {self.noun} at {self.place} was written by a newer Honed. Upgrade Honed.")

    @classmethod
    def current(cls, *, create: bool = True) -> Self:
        """The one that the environment names, or else this project's."""
        url = cls._url()
        if not cls.exists():
            if not create:
                raise InputError(
                    f"{cls.unused}: there is no {cls.noun} at {url.database}. "
                    f"Go to the project's folder, or set HONED_HOME or {SHARED}."
                )
            _opened.cache_clear()
        kind: Any = cls
        return _opened(kind, url, os.getpid())

    @classmethod
    def exists(cls) -> bool:
        return (file := _file(cls._url())) is None or file.exists()

    @contextmanager
    def transaction(self, *, alone: bool = False) -> Iterator[sql.Connection]:
        """Those that are `alone` take turns, in all processes, so each may act on what it has read."""
        with self._explained(), self._engine.begin() as database:
            if alone:
                database.execute(self._settings.update().filter_by(name="format").values(value=self._settings.c.value))
            yield database

    def setting(self, name: str) -> Any:
        with self.transaction() as database:
            return json.loads(database.scalar(sql.select(self._settings.c.value).filter_by(name=name)) or "null")

    def set(self, name: str, value: Any) -> None:
        with self.transaction(alone=True) as database:
            database.execute(self._settings.delete().filter_by(name=name))
            database.execute(self._settings.insert(), {"name": name, "value": json.dumps(value)})

    def keep_for(self, days: float | None) -> None:
        """Set the retention. None is for ever."""
        self.set("keep_days", days)
        self._tidied = 0.0

    def too_old(self) -> float | None:
        """The time before which the retention deletes. None if there is none, or it was asked within the hour."""
        if time.time() - self._tidied < _TIDY_EVERY:
            return None
        self._tidied, days = time.time(), self.setting("keep_days")
        return time.time() - days * DAY if days else None

    def scrub(self) -> None:
        """After a deletion, leave no copy in SQLite's log."""
        if self._file:
            with self.transaction() as database:
                database.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    @classmethod
    def _url(cls) -> sql.URL:
        return shared_url() or sql.URL.create("sqlite", database=str(settings.home() / f"{cls.noun}.sqlite"))

    def _create(self) -> None:
        with self._engine.begin() as database:
            if database.dialect.name == "postgresql":
                # Another machine may be doing the same, and "if not exists" does not see its tables until it is done.
                database.execute(sql.select(sql.func.pg_advisory_xact_lock(_CREATING)))
            if sql.inspect(database).has_table(self._settings.name):
                return
            for table in self.tables:
                database.execute(CreateTable(table, if_not_exists=True))
                for index in table.indexes:
                    database.execute(CreateIndex(index, if_not_exists=True))
            database.execute(self._settings.insert(), {"name": "format", "value": str(self.format)})

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            mend = "Run: pip install 'psycopg[binary]'"
            raise StoreError(f"The database at {self.place} needs the driver {error.name}. {mend}") from None
        except (sql.exc.SQLAlchemyError, OSError) as error:
            cause = scrubbed(str(getattr(error, "orig", None) or error)).strip().split("\n")[0]
            raise StoreError(f"The {self.noun} at {self.place} cannot be used: {cause}") from None


@lru_cache(maxsize=16)
def _opened(kind: Any, url: sql.URL, process: int) -> Any:
    """A forked process opens its own, as connections cannot be shared."""
    return kind(url)


@lru_cache(maxsize=4)
def _pool(url: sql.URL, process: int) -> sql.Engine:
    """One for all of a process's stores, since a server takes only so many connections."""
    engine = sql.create_engine(url, hide_parameters=True, pool_pre_ping=True, pool_size=8, max_overflow=4)
    sql.event.listen(engine, "connect", _tune_postgresql)
    return engine


def _file(url: sql.URL) -> Path | None:
    return Path(str(url.database)).resolve() if url.get_backend_name() == "sqlite" else None


def _tune_postgresql(connection: Any, record: Any) -> None:
    connection.execute(f"SET idle_in_transaction_session_timeout = {round(STALLED_SECONDS * 1000)}")
    connection.commit()


def _tune_sqlite(connection: Any, record: Any) -> None:
    for pragma in ("busy_timeout=60000", "journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
