"""Stored replies, so that a compile never pays twice for the same call."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from dspy import lm15
from dspy._vendor.lm15.serde import response_from_dict, response_to_dict

from honed.core import settings

FILE = "replies-v1.sqlite"


def recall(key: str) -> lm15.Response | None:
    if not (settings.home() / FILE).exists():
        return None
    with _database() as database:
        row = database.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
    return response_from_dict(json.loads(row[0])) if row else None


def remember(key: str, response: lm15.Response) -> None:
    with _database() as database:
        database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", (key, json.dumps(response_to_dict(response))))


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    path = settings.home() / FILE
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Replies can quote private data, so only their owner may read them.
        path.touch(mode=0o600)
    with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)")
        yield database
