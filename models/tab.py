"""One compile's account: the replies that it has, what it has spent, and what it decided by the clock.

Resuming a compile is running it again. Its replies come back from here at no cost, so it takes the same path.
"""

import json
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from dspy import lm15
from dspy._vendor.lm15.serde import response_from_dict, response_to_dict

from honed.core import settings
from honed.core.errors import Refused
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
    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database, self._name, self._lock = database, name, threading.RLock()
        self._times = Counter[str]()
        self._asked: set[str] = set()
        self._noted = Counter[str]()
        self.resumed = bool(self._run("SELECT 1 FROM notes WHERE tab = ? LIMIT 1", name))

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
        """Count the request. False if it is a new one, and there are `limit` already."""
        with self._lock:
            if key not in self._asked and len(self._asked) + 1 > limit:
                return False
            self._asked.add(key)
            return True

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

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._lock, _explained():
            return self._database.execute(statement, values).fetchall()


@contextmanager
def open_tab(name: str | None) -> Iterator[Tab]:
    """The tab of this name in the project. With None, one that is kept in memory only."""
    path = settings.home() / FILE
    if name and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Replies can quote private data, so only their owner may read them.
        path.touch(mode=0o600)
    opened = sqlite3.connect(path if name else ":memory:", 60, isolation_level=None, check_same_thread=False)
    with closing(opened) as database:
        with _explained():
            database.executescript(_TABLES)
        yield Tab(database, name or "")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise Refused(f"{settings.home() / FILE} cannot be used ({error}). It is safe to delete.") from None
