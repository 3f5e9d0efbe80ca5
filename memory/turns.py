"""Where served turns are kept: each with what may be kept of its text, and tallies that outlast them."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import sqlalchemy as sql
from pydantic import BaseModel

from honed.core.files import digest
from honed.tools.database import DAY, Database, settings_table

FORMAT = 1

Reason = Literal["", "down", "error", "abstained", "sample"]
State = Literal["", "waiting", "train", "regression", "dismissed"]
ACCEPTED = ("train", "regression")
MOST_WAITING: dict[Reason, int] = {"down": 10_000, "error": 500, "abstained": 500, "sample": 500}
"""In the order of the review queue. Past these, the oldest leave it."""

_tables = sql.MetaData()
TURNS = sql.Table(
    "honed_turns",
    _tables,
    sql.Column("id", sql.String(64), primary_key=True),
    sql.Column("name", sql.String(32), nullable=False),
    sql.Column("time", sql.Double, nullable=False),
    sql.Column("tenant", sql.String(32), nullable=False),
    sql.Column("user_name", sql.String(32), nullable=False),
    sql.Column("state", sql.String(16), nullable=False),
    sql.Column("reason", sql.String(16), nullable=False),
    sql.Column("rating", sql.String(8), nullable=False),
    sql.Column("detail", sql.Text, nullable=False),
    sql.Index("honed_turns_in_order", "name", "state", "time"),
)
TALLIES = sql.Table(
    "honed_tallies",
    _tables,
    sql.Column("id", sql.String(64), primary_key=True),
    sql.Column("name", sql.String(32), nullable=False),
    sql.Column("time", sql.Double, nullable=False),
    sql.Column("tenant", sql.String(32), nullable=False),
    sql.Column("detail", sql.Text, nullable=False),
    sql.Index("honed_tallies_in_order", "name", "time"),
)
SETTINGS = settings_table("honed_turns_settings", _tables)
_COLUMNS = {"id", "time", "state", "reason", "rating"}


class Label(BaseModel):
    row: dict[str, Any]
    """Under the headings of the program's labelled files."""
    private: bool
    how: Literal["accepted", "corrected", "corrected by its caller"]
    by: str
    time: float


class KeptTurn(BaseModel):
    id: str
    time: float
    version: str
    arm: str
    state: State = ""
    reason: Reason = ""
    rating: Literal["", "up", "down"] = ""
    caller: dict[str, Any] = {}
    inputs: dict[str, Any] = {}
    """Empty if its text is not kept."""
    outputs: dict[str, Any] = {}
    error: str = ""
    private: bool = False
    """It drew on something for this caller alone."""
    comment: str = ""
    correction: str = ""
    """The caller's own."""
    label: Label | None = None


class Line(NamedTuple):
    """What a tally is of."""

    version: str
    arm: str
    tenant: str | None


class Turns(Database):
    """Programs, like owners, are told apart by hashes."""

    noun, format, tables = "turns", FORMAT, (TURNS, TALLIES, SETTINGS)
    unused = "Nothing has been served here"

    def add(
        self,
        name: str,
        turns: Sequence[tuple[Mapping[str, Any], KeptTurn]],
        counts: Mapping[Line, Counter[str]],
        writer: str,
    ) -> None:
        """Each turn comes with its owner. A tally covers a minute of one writer's, so no two write the same row."""
        name, minute = digest(name), time.time() // 60 * 60
        lines = {digest([writer, name, minute, line]): line for line in counts}
        rows = [{"name": name, **whose, **_stored(turn)} for whose, turn in turns]
        with self.transaction() as database:
            if rows:
                database.execute(TURNS.insert(), rows)
            mine, tallies = TALLIES.c.id.in_(lines), []
            earlier = {
                row.id: json.loads(row.detail)["counts"] for row in database.execute(TALLIES.select().where(mine))
            }
            for key, line in lines.items():
                detail = json.dumps({"line": line, "counts": counts[line] + Counter(earlier.get(key))})
                tallies.append(
                    {"id": key, "name": name, "time": minute, "tenant": digest(line.tenant), "detail": detail}
                )
            database.execute(TALLIES.delete().where(mine))
            database.execute(TALLIES.insert(), tallies)

    def find(self, name: str | None, *conditions: Any, limit: int | None = None, **equal: Any) -> list[KeptTurn]:
        """The latest first."""
        query = TURNS.select().where(*conditions).filter_by(**equal, **{"name": digest(name)} if name else {})
        with self.transaction() as database:
            rows = database.execute(query.order_by(TURNS.c.time.desc()).limit(limit)).all()
        return [KeptTurn(**json.loads(row.detail), **{key: getattr(row, key) for key in _COLUMNS}) for row in rows]

    def knows(self, name: str) -> bool:
        with self.transaction() as database:
            queries = (sql.select(table.c.id).filter_by(name=digest(name)).limit(1) for table in (TALLIES, TURNS))
            return any(database.scalar(query) for query in queries)

    def change(self, turns: Sequence[KeptTurn]) -> None:
        """All or none. One that has been deleted meanwhile stays so."""
        with self.transaction() as database:
            for turn in turns:
                database.execute(TURNS.update().filter_by(id=turn.id).values(_stored(turn)))

    def tallies(self, name: str, since: float) -> Iterator[tuple[Line, dict[str, float]]]:
        """The earliest first."""
        query = sql.select(TALLIES.c.detail).filter_by(name=digest(name)).where(TALLIES.c.time > since - 60)
        with self.transaction() as database:
            details = database.scalars(query.order_by(TALLIES.c.time)).all()
        for each in map(json.loads, details):
            yield Line(*each["line"]), each["counts"]

    def forget(self, equal: Mapping[str, Any]) -> int:
        """With the rows that were accepted from them. Tallies name no user, and go only with a whole tenant."""
        with self.transaction(alone=True) as database:
            count = database.execute(TURNS.delete().filter_by(**equal)).rowcount
            if equal.keys() == {"tenant"}:
                database.execute(TALLIES.delete().filter_by(**equal))
        self.scrub()
        return count

    def expire(self, days: float, name: str | None = None) -> int:
        """Delete what is older, of one program or of all. Accepted rows stay."""
        before, whose = time.time() - days * DAY, {"name": digest(name)} if name else {}
        unaccepted = TURNS.c.state.in_(["", "waiting", "dismissed"])
        with self.transaction(alone=True) as database:
            count = database.execute(
                TURNS.delete().filter_by(**whose).where(unaccepted, TURNS.c.time < before)
            ).rowcount
            database.execute(TALLIES.delete().filter_by(**whose).where(TALLIES.c.time < before))
        return count

    def tidy(self, name: str, days: float, most: int) -> None:
        """Apply a server's limits, and any shorter retention that is set here."""
        self.expire(min(days, self.setting("keep_days") or days), name)
        with self.transaction(alone=True) as database:
            for reason, limit in MOST_WAITING.items():
                if old := _past(database, limit, name=digest(name), state="waiting", reason=reason):
                    database.execute(TURNS.update().where(*old).values(state=""))
            for state in ("", "dismissed"):
                if old := _past(database, most, name=digest(name), state=state):
                    database.execute(TURNS.delete().where(*old))


def _past(database: sql.Connection, limit: int, **equal: Any) -> list[Any]:
    """The conditions for all but the latest of these turns, if there are more than the limit."""
    matching = [TURNS.c[key] == value for key, value in equal.items()]
    edge = database.scalar(
        sql.select(TURNS.c.time).where(*matching).order_by(TURNS.c.time.desc()).offset(limit).limit(1)
    )
    return [] if edge is None else [*matching, TURNS.c.time <= edge]


def _stored(turn: KeptTurn) -> dict[str, Any]:
    # Escaped, since a client may send half of a surrogate pair or a NUL, which no database takes.
    detail = json.dumps(turn.model_dump(exclude=_COLUMNS, exclude_defaults=True), separators=(",", ":"))
    return {key: getattr(turn, key) for key in _COLUMNS} | {"detail": detail}
