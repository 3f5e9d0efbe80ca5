"""A versioned store of users' private data, in SQLite or any database that SQLAlchemy reaches."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import sqlalchemy as sql
from filelock import FileLock
from sqlalchemy.schema import CreateIndex, CreateTable

from honed.core import settings
from honed.core.errors import HonedError, InputError
from honed.tools.secrets import scrubbed

DAY = 86_400.0
_TIDY_EVERY = 3600.0


class StoreError(HonedError):
    """A store cannot be used, so nothing more is run."""


def settings_table(name: str, tables: sql.MetaData) -> sql.Table:
    columns = sql.Column("name", sql.String(200), primary_key=True), sql.Column("value", sql.Text, nullable=False)
    return sql.Table(name, tables, *columns)


class Database:
    noun: ClassVar[str]
    """It also names the project's file, and the variable that points elsewhere."""
    format: ClassVar[int]
    tables: ClassVar[Sequence[sql.Table]]
    """The settings come last, so they show that the rest is there."""
    unused: ClassVar[str]
    """What to say when the project has none."""

    def __init__(self, url: sql.URL) -> None:
        self.place = url.database if url.get_backend_name() == "sqlite" else f"{url.host}/{url.database}"
        self._file, self._settings, self._tidied = _file(url), self.tables[-1], 0.0
        with self._explained():
            self._engine = sql.create_engine(
                url, hide_parameters=True, pool_pre_ping=not self._file, max_overflow=-1 if self._file else 10
            )
            if self._file:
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
                    f"Go to the project's folder, or set HONED_HOME or HONED_{cls.noun.upper()}."
                )
            _opened.cache_clear()
        kind: Any = cls
        return _opened(kind, url, os.getpid())

    @classmethod
    def exists(cls) -> bool:
        return (file := _file(cls._url())) is None or file.exists()

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        with self._explained(), self._engine.begin() as database:
            yield database

    def setting(self, name: str) -> Any:
        with self.transaction() as database:
            return json.loads(database.scalar(sql.select(self._settings.c.value).filter_by(name=name)) or "null")

    def set(self, name: str, value: Any) -> None:
        with self.transaction() as database:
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
        variable = f"HONED_{cls.noun.upper()}"
        try:
            own = sql.URL.create("sqlite", database=str(settings.home() / f"{cls.noun}.sqlite"))
            url = sql.make_url(os.environ.get(variable) or own)
        except (sql.exc.ArgumentError, ValueError):
            raise InputError(f"{variable} must be a SQLAlchemy URL, such as postgresql://host/database.") from None
        if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
            raise InputError(f"{variable} must name a file or a server. In memory, all of it would be lost.")
        return url.set(database=str(file)) if (file := _file(url)) else url

    def _create(self) -> None:
        if sql.inspect(self._engine).has_table(self._settings.name):
            return
        # Another machine may be doing the same.
        with suppress(sql.exc.IntegrityError), self._engine.begin() as database:
            for table in self.tables:
                database.execute(CreateTable(table, if_not_exists=True))
                for index in table.indexes:
                    database.execute(CreateIndex(index, if_not_exists=True))
            database.execute(self._settings.insert(), {"name": "format", "value": str(self.format)})

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sql.exc.SQLAlchemyError, ImportError, OSError) as error:
            cause = scrubbed(str(getattr(error, "orig", None) or error)).strip().split("\n")[0]
            raise StoreError(f"The {self.noun} at {self.place} cannot be used: {cause}") from None


@lru_cache(maxsize=16)
def _opened(kind: Any, url: sql.URL, process: int) -> Any:
    """A forked process opens its own, as connections cannot be shared."""
    return kind(url)


def _file(url: sql.URL) -> Path | None:
    return Path(str(url.database)).resolve() if url.get_backend_name() == "sqlite" else None


def _tune_sqlite(connection: Any, record: Any) -> None:
    for pragma in ("busy_timeout=60000", "journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
