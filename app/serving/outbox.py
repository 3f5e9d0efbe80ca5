"""Events that have to reach a webhook, and the ids of those that have. It holds no text of any user."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sql

from honed.core.files import digest
from honed.tools.database import DAY, Database, settings_table

FORMAT = 1
KEEP_DAYS, MOST = 3, 100_000
"""An event is tried, and its id remembered, for this long and while it is among this many of the latest."""
FIRST_WAIT, LONGEST_WAIT = 1.0, 300.0
CLAIM_SECONDS = 45.0
"""After this, an event that a server took and never reported on is free for another."""

_tables = sql.MetaData()
SETTINGS = settings_table("honed_outbox_settings", _tables)
CHANNELS = sql.Table(
    "honed_outbox_channels",
    _tables,
    sql.Column("id", sql.String(32), primary_key=True),
    sql.Column("since", sql.Double, nullable=False),
    sql.Column("watched", sql.Double, nullable=False),
)
EVENTS = sql.Table(
    "honed_outbox_events",
    _tables,
    sql.Column("id", sql.String(32), primary_key=True),
    sql.Column("channel", sql.String(32), nullable=False),
    sql.Column("type", sql.String(32), nullable=False),
    sql.Column("time", sql.Double, nullable=False, index=True),
    sql.Column("subject", sql.Text, nullable=False),
    sql.Column("tries", sql.Integer, nullable=False),
    sql.Column("due", sql.Double, index=True),
)


@dataclass(frozen=True)
class Notice:
    type: str
    identity: str
    """The same whenever, and wherever, the same thing is noticed."""
    time: float
    subject: dict[str, Any]
    """The event's data if no user wrote any of it, and otherwise only the id to read it by."""


class Outbox(Database):
    noun, format, tables = "outbox", FORMAT, (EVENTS, CHANNELS, SETTINGS)
    unused = "No webhook has been set here"


class Channel:
    """One program's events for one URL."""

    def __init__(self, name: str, url: str) -> None:
        self._outbox, self._id, now = Outbox.current(), digest([name, url]), time.time()
        self._mine, self._own_row = EVENTS.c.channel == self._id, CHANNELS.c.id == self._id
        self._insert(CHANNELS, [{"id": self._id, "since": now, "watched": now}])
        self.watched: float = self._first(sql.select(CHANNELS.c.watched).where(self._own_row))[0]
        """Everything up to this time had been noticed when it was opened."""

    def add(self, notices: Iterable[Notice]) -> None:
        """Those that are known, or older than the channel's memory, are left out."""
        if not (notices := list(notices)):
            return
        since = self._first(sql.select(CHANNELS.c.since).where(self._own_row))[0]
        rows = [
            {"id": digest([self._id, each.type, each.identity]), "channel": self._id, "type": each.type}
            | {"time": each.time, "subject": json.dumps(each.subject), "tries": 0, "due": min(each.time, time.time())}
            for each in notices
            if each.time >= since
        ]
        self._insert(EVENTS, rows)

    def latest(self, kind: str) -> Notice | None:
        row = self._first(EVENTS.select().where(self._mine, EVENTS.c.type == kind).order_by(EVENTS.c.time.desc()))
        return _notice(row) if row else None

    def claim(self) -> tuple[Notice, int] | None:
        """The event that has been due longest, with its id as its identity, and the number of this try."""
        due = EVENTS.select().where(self._mine, EVENTS.c.due <= time.time()).order_by(EVENTS.c.due)
        while row := self._first(due):
            free = EVENTS.update().where(EVENTS.c.due <= time.time()).filter_by(id=row.id, tries=row.tries)
            with self._outbox.transaction() as database:
                if database.execute(free, {"tries": row.tries + 1, "due": time.time() + CLAIM_SECONDS}).rowcount:
                    return _notice(row), row.tries + 1
        return None

    def settle(self, notice: Notice, tries: int, *, delivered: bool) -> None:
        again = None if delivered else time.time() + min(FIRST_WAIT * 2 ** min(tries - 1, 20), LONGEST_WAIT)
        with self._outbox.transaction() as database:
            database.execute(
                EVENTS.update().where(EVENTS.c.due.is_not(None)).filter_by(id=notice.identity), {"due": again}
            )

    def undelivered(self) -> int:
        return self._first(sql.select(sql.func.count()).where(self._mine, EVENTS.c.due > 0))[0]

    def tidy(self, watched: float) -> int:
        """Record how far the stores have been watched, and drop old events. Returns how many were never delivered."""
        oldest = time.time() - KEEP_DAYS * DAY
        last = self._first(sql.select(EVENTS.c.time).where(self._mine).order_by(EVENTS.c.time.desc()).offset(MOST - 1))
        since = max(oldest, last[0]) if last else oldest
        old, own = EVENTS.delete().where(self._mine, EVENTS.c.time < since), CHANNELS.update().where(self._own_row)
        with self._outbox.transaction() as database:
            database.execute(own, {"watched": watched})
            # Or an event whose id is forgotten here could be noticed, and sent, again.
            database.execute(own.where(CHANNELS.c.since < since), {"since": since})
            lost = database.execute(old.where(EVENTS.c.due.is_not(None))).rowcount
            database.execute(old)
            # What no server tidies any more, such as the events for an earlier URL.
            database.execute(EVENTS.delete().where(EVENTS.c.time < oldest - KEEP_DAYS * DAY))
        return lost

    def _first(self, query: sql.Select[Any]) -> Any:
        with self._outbox.transaction() as database:
            return database.execute(query.limit(1)).first()

    def _insert(self, table: sql.Table, rows: list[dict[str, Any]]) -> None:
        if not rows:
            return
        # Another replica may have noticed the same.
        with self._outbox.transaction(alone=True) as database:
            for row in rows:
                if not database.scalar(sql.select(table.c.id).filter_by(id=row["id"])):
                    database.execute(table.insert(), row)


def _notice(row: Any) -> Notice:
    return Notice(row.type, row.id, row.time, json.loads(row.subject))
