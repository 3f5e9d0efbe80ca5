"""PostgreSQL: a cursor in a read-only transaction, where no bare name finds a real table or a user's function."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import sqlalchemy

from honed.core.errors import InputError
from honed.tools.sql.authorizing import authorize
from honed.tools.sql.engine import Limits
from honed.tools.sql.fencing import RESULT, Fenced
from honed.tools.sql.results import TOO_LARGE, DatabaseUnavailable, QueryError, Rows
from honed.tools.sql.schema import Place, Schema, Table

try:
    import psycopg
except ImportError:
    raise InputError("PostgreSQL needs a driver. Run: pip install 'psycopg[binary]'") from None

FRESH_SECONDS = 60

_COLUMNS = """
    SELECT c.relname, a.attname, format_type(a.atttypid, NULL), o.relname, k.attname, c.relkind = 'v'
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
    LEFT JOIN pg_constraint f ON f.conrelid = c.oid AND f.contype = 'f' AND f.conkey = ARRAY[a.attnum]
    LEFT JOIN pg_class o ON o.oid = f.confrelid AND o.relnamespace = n.oid
    LEFT JOIN pg_attribute k ON k.attrelid = o.oid AND k.attnum = f.confkey[1]
    WHERE n.nspname = %s AND c.relkind IN ('r', 'v', 'm', 'p', 'f') AND NOT c.relispartition AND a.attnum > 0
    AND NOT a.attisdropped AND has_column_privilege(c.oid, a.attnum, 'SELECT') ORDER BY c.relname, a.attnum
"""
_SETTINGS = """
    SELECT pg_catalog.set_config('search_path', '', true), pg_catalog.set_config('statement_timeout', %s, true),
    pg_catalog.set_config('standard_conforming_strings', 'on', true)
"""


class Postgres:
    dialect = "postgres"

    def __init__(self, url: str, namespace: str) -> None:
        self.namespace = namespace
        try:
            self._url = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg")
        except (sqlalchemy.exc.ArgumentError, ValueError):
            raise InputError("database: the URL cannot be read. Write postgresql://USER@HOST:PORT/NAME.") from None
        self._pool = sqlalchemy.create_engine(self._url, pool_pre_ping=True, connect_args={"connect_timeout": 10})

    def tables(self) -> Schema:
        columns: dict[str, dict[str, str]] = defaultdict(dict)
        references: dict[str, dict[str, Place]] = defaultdict(dict)
        views: dict[str, bool] = {}
        with self._transaction(30) as connection:
            for table, column, kind, other, key, is_view in connection.execute(_COLUMNS, [self.namespace]):
                columns[table][column], views[table] = kind, is_view
                references[table] |= {column: (other, key)} if other else {}
        return {name: Table(name, each, references[name], views[name]) for name, each in columns.items()}

    def stamp(self) -> Any:
        return time.monotonic() // FRESH_SECONDS

    def run(self, query: Fenced, limits: Limits) -> Rows:
        # A negative length is an error, so the server never sends a row that is over the limit.
        small = f"substr('', 1, {limits.size} - octet_length(CAST({RESULT}.* AS text))) = ''"
        with self._transaction(limits.seconds) as connection, limits.watching(lambda: _cancel(connection)):
            try:
                authorize(connection, query, self.namespace)
                # The server declares a cursor only for one SELECT that changes nothing.
                with psycopg.RawServerCursor(connection, "honed") as cursor:
                    cursor.execute(f"{query.text} WHERE {small} LIMIT {limits.rows + 1}", query.values)
                    return limits.gathered(cursor, [each.name for each in cursor.description or ()])
            except psycopg.errors.QueryCanceled:
                raise limits.stopped() from None
            except psycopg.errors.SubstringError:
                raise QueryError(TOO_LARGE.format(limits.size)) from None
            except psycopg.Error as error:
                if connection.broken:
                    raise
                # Class 42 is about the text of a query. Any other message, and any hint, might quote a row.
                about_the_text = (error.sqlstate or "").startswith("42")
                problem = error.diag.message_primary if about_the_text else type(error).__name__
                raise QueryError(f"PostgreSQL says: {problem}.") from None

    @contextmanager
    def _transaction(self, seconds: float) -> Iterator[Any]:
        """The pool rolls it back."""
        try:
            with closing(self._pool.raw_connection()) as pooled:
                connection: Any = pooled.driver_connection
                connection.read_only = True
                connection.execute(_SETTINGS, [str(max(int(seconds * 1000), 1))], prepare=False)
                yield connection
        except (psycopg.Error, sqlalchemy.exc.SQLAlchemyError) as error:
            problem = str(getattr(error, "orig", error)).strip().splitlines()[0]
            problem = problem.replace(self._url.password, "***") if self._url.password else problem
            raise DatabaseUnavailable(f"The PostgreSQL database cannot be reached: {problem}") from None


def _cancel(connection: Any) -> None:
    """The server's timeout is for each fetch, and knows nothing of the run."""
    with suppress(psycopg.Error):
        connection.cancel_safe(timeout=5)
