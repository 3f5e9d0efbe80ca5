"""A2A tasks, for the hour in which a client may ask any process about them."""

import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sql

from honed.tools.database import Database, settings_table

FORMAT = 1
SECONDS = 3600.0
"""After its last change."""

_tables = sql.MetaData()
SETTINGS = settings_table("honed_tasks_settings", _tables)
TASKS = sql.Table(
    "honed_tasks",
    _tables,
    sql.Column("id", sql.String(32), primary_key=True),
    sql.Column("tenant", sql.String(32), nullable=False),
    sql.Column("user_name", sql.String(32), nullable=False),
    sql.Column("asker", sql.String(32), nullable=False),
    sql.Column("context", sql.String(32), nullable=False),
    sql.Column("revision", sql.Integer, nullable=False),
    sql.Column("updated", sql.Double, nullable=False, index=True),
    sql.Column("cancelling", sql.Boolean, nullable=False),
    sql.Column("detail", sql.Text, nullable=False),
    sql.Index("honed_tasks_by_asker", "asker", "context"),
)


class Tasks(Database):
    noun, format, tables = "tasks", FORMAT, (TASKS, SETTINGS)
    unused = "No A2A task has been kept here"

    def find(self, most: int, **equal: Any) -> list[Any]:
        """Their rows, the latest last."""
        query = TASKS.select().filter_by(**equal).where(TASKS.c.updated > time.time() - SECONDS)
        with self.transaction() as database:
            return list(database.execute(query.order_by(TASKS.c.updated.desc()).limit(most)))[::-1]

    def write(self, row: Mapping[str, Any], seen: int) -> bool:
        """False if its revision is no longer `seen`, which is 0 for a task that is not there."""
        row = {**row, "revision": seen + 1, "updated": time.time(), "cancelling": False}
        with self.transaction(alone=True) as database:
            database.execute(TASKS.delete().where(TASKS.c.updated <= time.time() - SECONDS))
            if seen != (database.scalar(sql.select(TASKS.c.revision).filter_by(id=row["id"])) or 0):
                return False
            database.execute(TASKS.update().filter_by(id=row["id"]) if seen else TASKS.insert(), row)
        return True

    def ask_to_cancel(self, key: str, seen: int) -> None:
        with self.transaction() as database:
            database.execute(TASKS.update().filter_by(id=key, revision=seen), {"cancelling": True})

    def forget(self, equal: Mapping[str, Any]) -> int:
        with self.transaction(alone=True) as database:
            count = database.execute(TASKS.delete().filter_by(**equal)).rowcount
        self.scrub()
        return count
