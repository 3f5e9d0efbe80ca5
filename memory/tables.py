"""The tables of the memory store."""

from typing import Any

import sqlalchemy as sql

from honed.tools.database import settings_table

FORMAT = 1

_tables = sql.MetaData()


def _owned(name: str, *columns: sql.Column[Any]) -> sql.Table:
    """Owners are told apart by hashes, which no database's collation can take for one another."""
    return sql.Table(
        name,
        _tables,
        sql.Column("id", sql.String(64), primary_key=True),
        sql.Column("tenant", sql.String(32), nullable=False),
        sql.Column("user_name", sql.String(32), nullable=False, index=True),
        sql.Column("updated", sql.Double, nullable=False),
        sql.Column("detail", sql.Text, nullable=False),
        *columns,
    )


CONVERSATIONS = _owned("honed_conversations", sql.Column("length", sql.Integer, nullable=False))
MESSAGES = sql.Table(
    "honed_messages",
    _tables,
    sql.Column("conversation", sql.String(64), primary_key=True),
    sql.Column("place", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("time", sql.Double, nullable=False),
    sql.Column("detail", sql.Text, nullable=False),
)
FACTS = _owned(
    "honed_facts",
    sql.Column("assistant", sql.String(32), nullable=False),
    sql.Column("expires", sql.Double),
    sql.Column("encoder", sql.String(200), nullable=False),
    sql.Column("vector", sql.LargeBinary, nullable=False),
)
ESCALATIONS = _owned("honed_escalations")
DRAFTS = _owned("honed_drafts", sql.Column("waiting", sql.Boolean, nullable=False, index=True))
SETTINGS = settings_table("honed_memory_settings", _tables)
