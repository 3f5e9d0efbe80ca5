"""Work in progress that is too large for memory, or too dear to lose when the process is killed."""

import json
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

FORMAT = 1

_SETUP = f"""
PRAGMA page_size = 16384; PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = {2**25};
BEGIN;
CREATE TABLE IF NOT EXISTS items_{FORMAT} (number INTEGER PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS notes_{FORMAT} (name TEXT PRIMARY KEY, value BLOB);
"""


class Scratch:
    """Numbered items and named notes, in a file that is made on first use. With no path, the file has no name."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._lock = path, threading.RLock()
        self._database: sqlite3.Connection | None = None

    def add(self, values: Iterable[bytes]) -> range:
        """Their numbers."""
        with self._open() as database:
            [first] = database.execute(f"SELECT coalesce(max(number), 0) + 1 FROM items_{FORMAT}").fetchone()
            added = database.executemany(f"INSERT INTO items_{FORMAT} VALUES (?, ?)", enumerate(values, first))
            return range(first, first + added.rowcount)

    def item(self, number: int) -> bytes:
        # Not through `_open`, which would take longer than the query.
        with self._lock:
            query = f"SELECT value FROM items_{FORMAT} WHERE number = ?"
            return (self._database or self._connect()).execute(query, (number,)).fetchone()[0]

    def note(self, name: str, value: bytes, *, commit: bool = True) -> None:
        with self._open() as database:
            database.execute(f"REPLACE INTO notes_{FORMAT} VALUES (?, ?)", (name, value))
            if commit:
                database.commit()

    def notes(self, prefix: str) -> list[bytes]:
        if not self._database and not (self._path and self._path.exists()):
            return []
        with self._open() as database:
            query = f"SELECT value FROM notes_{FORMAT} WHERE name >= ?1 AND name < ?1 || char(1114111)"
            return [value for (value,) in database.execute(query, (prefix,))]

    def once(self, name: str, work: Callable[[], Any]) -> Any:
        """The plain data that `work` gives, or gave before."""
        for value in self.notes(name):
            return json.loads(value)
        self.note(name, json.dumps(result := work()).encode())
        return result

    def commit(self) -> None:
        """All that has been added and noted will outlast a kill."""
        with self._open() as database:
            database.commit()

    def close(self) -> None:
        if self._database:
            self._database.close()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                yield self._database or self._connect()
            except sqlite3.DatabaseError as error:
                mend = f"Make room on the disk, or delete {self._path.parent}" if self._path else "Make room in TMPDIR"
                raise OSError(f"The work in progress cannot be kept ({error}). {mend}, and try again.") from None

    def _connect(self) -> sqlite3.Connection:
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(self._path or "", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(_SETUP)
        return self._database
