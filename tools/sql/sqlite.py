"""SQLite: a file opened read-only, with an authorizer that lets real tables be read only by the fence."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from honed.core.run import Caller
from honed.tools.sql.checking import FUNCTIONS
from honed.tools.sql.engine import Limits
from honed.tools.sql.fencing import Fenced, fenced, quoted
from honed.tools.sql.results import TOO_LARGE, DatabaseUnavailable, QueryError, Rows
from honed.tools.sql.schema import Schema, Table

Act = tuple[int, str | None, str | None, str | None, str | None]
"""As the authorizer is told: an action, two details, the database, and the view or CTE that it happens in."""

_LONGEST_PATTERN = 200
"""Bytes. One LIKE cannot be interrupted, and takes its pattern's length times its text's."""
# A foreign key that names no column leads to the primary key.
_KEYS = """
    SELECT k."from", k."table", coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = 1)), k.seq
    FROM pragma_foreign_key_list(?) k
"""
# Errors in compiling a query. One in running it might quote a row.
_ABOUT_THE_TEXT = re.compile(
    r"no such |ambiguous |LIKE or GLOB |misuse |near |wrong number|sub-select|SELECTs to|aggregate |"
    r"a GROUP|HAVING|\d+\w\w \w+ BY"
)


class Sqlite:
    dialect, namespace = "sqlite", "main"

    def __init__(self, path: Path) -> None:
        self.path = path
        self._known: dict[Any, Any] = {}

    def tables(self) -> Schema:
        found = {}
        with self._connected() as connection:
            for name, kind in (each for each in _names(connection).items() if not each[0].startswith("sqlite_")):
                # A broken view, or a virtual table whose module is missing, cannot be read anyway.
                with suppress(sqlite3.OperationalError):
                    columns = connection.execute(
                        "SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden <> 1", [name]
                    )
                    keys = connection.execute(_KEYS, [name])
                    links = keys.fetchall()
                    composite = {other for _, other, _, position in links if position}
                    simple = {column: (other, key) for column, other, key, _ in links if other not in composite}
                    found[name] = Table(name, dict(columns.fetchall()), simple, kind == "view")
        return found

    def stamp(self) -> Any:
        return stamp_of([self.path, Path(f"{self.path}-wal")])

    def run(self, query: Fenced, limits: Limits) -> Rows:
        with self._connected(limits.seconds) as connection, limits.watching(connection.interrupt):
            try:
                connection.set_authorizer(self._authorizer(connection, query))
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, max(limits.size, 100_000))
                connection.setlimit(sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH, _LONGEST_PATTERN)
                connection.text_factory = _metered(limits.size)
                cursor = connection.execute(f"{query.text} LIMIT {limits.rows + 1}", query.values)
                return limits.gathered(cursor, [each[0] for each in cursor.description])
            except sqlite3.Error as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code == sqlite3.SQLITE_INTERRUPT:
                    raise limits.stopped() from None
                if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOTADB):
                    raise
                if code == sqlite3.SQLITE_TOOBIG:
                    raise QueryError(TOO_LARGE.format(limits.size)) from None
                safe = _ABOUT_THE_TEXT.match(str(error))
                raise QueryError(
                    f"SQLite says: {error}." if safe else "SQLite refused the query, or it failed."
                ) from None

    @contextmanager
    def _connected(self, patience: float = 10) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro", patience, uri=True)) as connection:
                connection.text_factory = lambda data: data.decode(errors="replace")
                connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
                connection.execute("PRAGMA query_only = ON")
                yield connection
        except sqlite3.Error as error:
            raise DatabaseUnavailable(f"{self.path.name} cannot be read as a SQLite database: {error}.") from None

    def _authorizer(self, connection: sqlite3.Connection, query: Fenced) -> Callable[..., int]:
        real = {name.lower() for name in _names(connection)}
        own = {table.name: self._acts(connection, table) for table in query.tables}
        fence, shadowed = set().union(*own.values()), {name.lower() for name in own}
        countable = {table.name for table in query.tables if not table.filter}

        def allowed(
            action: int, first: str | None, second: str | None, database: str | None, inside: str | None
        ) -> bool:
            if action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_RECURSIVE):
                return True
            if (action, first, second, database, inside) in fence:
                return True
            if action == sqlite3.SQLITE_FUNCTION:
                return str(second).lower() in FUNCTIONS
            # Reading no column, as COUNT(*) does, is reported for CTEs too, and without its place in the fence.
            name = str(first).lower()
            is_cte = not database and (name in shadowed or not (name in real or name.startswith(("sqlite_", "dbstat"))))
            return action == sqlite3.SQLITE_READ and not second and (is_cte or first in countable)

        return lambda *act: sqlite3.SQLITE_OK if allowed(*act) else sqlite3.SQLITE_DENY

    def _acts(self, connection: sqlite3.Connection, table: Table) -> set[Act]:
        """All that reading a table through its fence takes: its columns, its filter, and a view's own tables."""
        version = connection.execute("PRAGMA schema_version").fetchone()
        if (key := (table.name, table.filter, *table.columns, version)) not in self._known:
            seen: set[Act] = set()

            def note(*act: Any) -> int:
                seen.add(act)
                return sqlite3.SQLITE_OK

            probe = fenced(f"SELECT * FROM {quoted(table.name)}", [table], Caller(), self.dialect, self.namespace)
            connection.set_authorizer(note)
            connection.execute(f"EXPLAIN {probe.text}", probe.values).close()
            connection.set_authorizer(None)
            self._known[key] = {act for act in seen if act[4]}
        return self._known[key]


def _metered(size: int) -> Callable[[bytes], str]:
    """Texts past the size limit are dropped as they come, since one row may hold thousands that are each within it."""
    read = 0

    def decoded(data: bytes) -> str:
        nonlocal read
        over, read = read > size, read + len(data)
        return "" if over else data.decode(errors="replace")

    return decoded


def stamp_of(paths: list[Path]) -> list[tuple[int, int]]:
    found = []
    for path in paths:
        with suppress(OSError):
            found.append(((state := path.stat()).st_mtime_ns, state.st_size))
    return found


def _names(connection: sqlite3.Connection) -> dict[str, str]:
    return dict(connection.execute("SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')"))
