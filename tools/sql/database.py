"""The one way in: every query is checked, fenced, and run read-only within limits, as the run's caller."""

import os
import re
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from honed.core.errors import InputError, suggest
from honed.core.run import Caller, current_run
from honed.core.validation import explain
from honed.tools.sql import named
from honed.tools.sql.checking import Checked, check
from honed.tools.sql.engine import Engine, Limits
from honed.tools.sql.fencing import fenced, quoted
from honed.tools.sql.results import QueryError, Rows
from honed.tools.sql.schema import listed
from honed.tools.sql.settings import DatabaseSettings, TableSettings
from honed.tools.sql.spreadsheets import SUFFIXES, Spreadsheets
from honed.tools.sql.sqlite import Sqlite

SCORED_ROWS, SCORED_BYTES = 100_000, 50_000_000
"""A metric compares results up to these sizes, since two that were cut short may differ only in their order."""


class Database:
    """`given` is written as under `database:` in an experiment file. Copies of a program share it."""

    answers_queries = True

    def __init__(self, given: Any) -> None:
        try:
            self.settings = given if isinstance(given, DatabaseSettings) else DatabaseSettings.model_validate(given)
        except ValidationError as error:
            raise InputError(f"database: {explain(error)}") from None
        self._engine = _engine(self.settings.found_from(Path()))
        self.dialect = self._engine.dialect
        self.tables = listed(self._engine.tables(), self.settings.tables)
        self.check: Callable[[str], Checked] = lru_cache(maxsize=4096)(self._check)
        """Raises `QueryError` for a query that may not run."""
        self._verify()

    @property
    def filtered(self) -> bool:
        return any(table.filter for table in self.tables.values())

    def query(self, sql: str) -> Rows:
        """While a labelled row is scored, its personal data is real in the query and hidden in the result."""
        run, limits = current_run(), self.settings
        result = self.run(run.swap.real(sql) if run.swap else sql, run.caller, limits.max_rows, limits.max_bytes)
        if run.swap and result:
            cells = run.swap.hidden([[{n: v} for n, v in zip(result.columns, row, strict=True)] for row in result])
            result[:] = [[value for cell in row for value in cell.values()] for row in cells]
        result.sql, result.rerun = sql, self.nothing().rerun
        return result

    def call(self, name: str, /, **values: Any) -> Rows:
        """Run one of the named queries."""
        if name not in (queries := self.settings.queries):
            raise QueryError(f'There is no query "{name}". {suggest(name, queries)}')
        return self.query(named.filled(queries[name].sql, values, self.dialect))

    def nothing(self) -> Rows:
        """The rows of a program that abstains."""
        run, result = current_run(), Rows()
        result.rerun = partial(_rerun, self, run.caller, run.swap)
        return result

    def run(self, sql: str, caller: Caller, rows: int, size: int) -> Rows:
        return self.read(self.check(sql), caller, rows, size)

    def read(self, query: Checked, caller: Caller, rows: int, size: int) -> Rows:
        """For a query that has been checked, or that Honed wrote itself."""
        current_run().check()
        tables, engine = [self.tables[name] for name in query.tables], self._engine
        if any(table.filter for table in tables):
            self.mark_private()
        return engine.run(
            fenced(query.text, tables, caller, self.dialect, engine.namespace),
            Limits(rows, size, self.settings.timeout),
        )

    def mark_private(self) -> None:
        """What follows in this run becomes no demo."""
        current_run().private("database")

    def stamp(self) -> Any:
        return self._engine.stamp()

    def pinned(self) -> DatabaseSettings:
        """With every table and column listed, so that one that is added later is not read."""
        tables = {
            name: TableSettings(columns=list(each.columns), filter=each.filter, description=each.description)
            for name, each in self.tables.items()
        }
        return self.settings.model_copy(update={"tables": tables})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def _check(self, sql: str) -> Checked:
        queries = self.settings.queries
        if queries and not any(named.is_instance(sql, each.sql, self.dialect) for each in queries.values()):
            raise QueryError("Only the named queries can be run, exactly as written, with a value for each parameter.")
        return check(sql, self.tables, self.dialect)

    def _verify(self) -> None:
        """A mistake in a filter or a named query is told now, and not to the first caller."""
        place = ""
        try:
            for name in (name for name, table in self.tables.items() if table.filter):
                place = f'the filter of "{name}"'
                self.read(Checked(f"SELECT * FROM {quoted(name)} LIMIT 0", (name,)), Caller(), 1, SCORED_BYTES)
            for name, each in self.settings.queries.items():
                place, blanks = f'the query "{name}"', named.parameters
                self.check(named.filled(each.sql, dict.fromkeys(blanks(each.sql, self.dialect), 1), self.dialect))
        except QueryError as error:
            raise InputError(f"database: {place}: {error}") from None


def _rerun(database: Database, caller: Caller, swap: Any, sql: str) -> Rows:
    limits = database.settings
    return database.run(
        swap.real(sql) if swap else sql, caller, max(limits.max_rows, SCORED_ROWS), max(limits.max_bytes, SCORED_BYTES)
    )


def _engine(settings: DatabaseSettings) -> Engine:
    if settings.url_env:
        if not (place := os.environ.get(settings.url_env, "").strip()):
            raise InputError(f"database: the environment variable {settings.url_env} is not set. Set it to the URL.")
        if "://" not in place:
            raise InputError(f"database: {settings.url_env} does not hold a URL, such as postgresql://USER@HOST/NAME.")
        settings = settings.at(place)
    if settings.url:
        if not re.match(r"postgres(?:ql)?(?:\+\w+)?://", settings.url):
            raise InputError("database: only SQLite and PostgreSQL URLs are read.")
        from honed.tools.sql.postgres import Postgres

        return Postgres(settings.url, settings.namespace)
    for path in (each for each in settings.path if not each.exists()):
        raise InputError(f"database: {path} does not exist.")
    first, *others = settings.path
    return (
        Spreadsheets(settings.path) if others or first.is_dir() or first.suffix.lower() in SUFFIXES else Sqlite(first)
    )
