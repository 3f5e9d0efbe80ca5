"""The journal's tables."""

import sqlalchemy as sql

from honed.tools.database import settings_table

FORMAT = 1

_tables = sql.MetaData()
SETTINGS = settings_table("honed_settings", _tables)
RUNS = sql.Table(
    "honed_runs",
    _tables,
    sql.Column("id", sql.String(32), primary_key=True),
    sql.Column("agent", sql.String(200), nullable=False),
    sql.Column("user_name", sql.String(400), index=True),
    sql.Column("tenant", sql.String(400)),
    sql.Column("updated", sql.Double, nullable=False, index=True),
    sql.Column("waiting", sql.Boolean, nullable=False, index=True),
    sql.Column("holder", sql.String(32)),
    sql.Column("held_until", sql.Double, nullable=False),
)
ENTRIES = sql.Table(
    "honed_entries",
    _tables,
    sql.Column("run_id", sql.String(32), primary_key=True),
    sql.Column("place", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("time", sql.Double, nullable=False),
    sql.Column("kind", sql.String(32), nullable=False),
    sql.Column("detail", sql.Text, nullable=False),
)
