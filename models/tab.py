"""One compile's account: the replies that it has, what it has spent, and what it decided by the clock.

Resuming a compile is running it again. Its replies come back from here at no cost, so it takes the same path.
"""

import json
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from dspy import lm15
from dspy._vendor.lm15.serde import response_from_dict, response_to_dict

from honed.core import settings
from honed.core.errors import BudgetReached, Refused
from honed.core.files import digest

FILE = "replies-v2.sqlite"

T = TypeVar("T")

_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL, seconds REAL NOT NULL, tab TEXT);
CREATE INDEX IF NOT EXISTS replies_of_a_tab ON replies (tab) WHERE tab IS NOT NULL;
CREATE TABLE IF NOT EXISTS notes (tab TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (tab, name));
"""


class Tab:
    def __init__(self, name: str | None) -> None:
        """With no name, it is kept in memory only."""
        self._path = settings.home() / FILE if name else None
        self._name, self._lock = name or "", threading.RLock()
        self._database: sqlite3.Connection | None = None
        self._times = Counter[str]()
        self._asked: set[str] = set()
        self._noted = Counter[str]()

    @property
    def begun(self) -> bool:
        return bool(self._run("SELECT 1 FROM notes WHERE tab = ? LIMIT 1", self._name))

    @property
    def requests(self) -> int:
        """Distinct requests so far. Unlike calls, they do not depend on what earlier compiles left here."""
        return len(self._asked)

    def key(self, content: str, *, shared: bool) -> str:
        """A shared reply serves the same request in any compile. Any other serves only a resumption of this one."""
        if shared:
            return content
        with self._lock:
            self._times[content] += 1
            return f"{self._name}/{digest([content, self._times[content]])}"

    def admit(self, key: str, limit: float) -> bool:
        """Count the request, and say whether it is a new one. There is room for `limit` of those."""
        with self._lock:
            if (new := key not in self._asked) and len(self._asked) + 1 > limit:
                raise BudgetReached("lm_calls")
            self._asked.add(key)
            return new

    def recall(self, key: str) -> tuple[lm15.Response, float] | None:
        """A reply, and the seconds that it took."""
        rows = self._run("SELECT reply, seconds FROM replies WHERE key = ?", key)
        return (response_from_dict(json.loads(rows[0][0])), rows[0][1]) if rows else None

    def remember(self, key: str, response: lm15.Response, seconds: float) -> None:
        stored = key, json.dumps(response_to_dict(response)), seconds, self._name if "/" in key else None
        self._run("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)", *stored)

    def get(self, name: str) -> Any:
        rows = self._run("SELECT value FROM notes WHERE tab = ? AND name = ?", self._name, name)
        return json.loads(rows[0][0]) if rows else None

    def put(self, name: str, value: Any) -> None:
        self._run("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", self._name, name, json.dumps(value))

    def decided(self, kind: str, decide: Callable[[], T]) -> T:
        """The next decision of this kind, as it was taken before the interruption, or else as it is taken now."""
        self._noted[kind] += 1
        if (value := self.get(name := f"{kind} {self._noted[kind]}")) is None:
            self.put(name, value := decide())
        return value

    def settle(self) -> None:
        """Forget all but the shared replies, so that the same experiment starts afresh."""
        self._run("DELETE FROM notes WHERE tab = ?", self._name)
        self._run("DELETE FROM replies WHERE tab = ?", self._name)

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()

    def _run(self, statement: str, *values: Any) -> list[Any]:
        """The file is made only when there is something to put in it."""
        try:
            with self._lock:
                if not self._database and self._path and not self._path.exists() and not statement.startswith("INSERT"):
                    return []
                self._database = self._database or _connect(self._path)
                return self._database.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            # An ordinary error would count against the row that happened to meet it.
            raise Refused(f"{self._path} cannot be used ({error}). It is safe to delete.") from None


def open_tab(name: str | None) -> closing[Tab]:
    return closing(Tab(name))


def _connect(path: Path | None) -> sqlite3.Connection:
    if path and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Replies can quote private data, so only their owner may read them.
        path.touch(mode=0o600)
    database = sqlite3.connect(path or ":memory:", 60, isolation_level=None, check_same_thread=False)
    database.executescript(_TABLES)
    return database
