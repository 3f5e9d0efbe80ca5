"""`tickets`: a help desk in one SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from honed.core import settings
from honed.core.run import Caller
from honed.core.settings import located
from honed.core.words import one_line
from honed.tools.builtin.pages import PAGE_CHARACTERS
from honed.tools.builtin.places import PRIVATE, using
from honed.tools.declare import tool
from honed.tools.errors import ToolError
from honed.tools.toolset import Toolset

FORMAT = 1
MAX_SUMMARY = 1000
MAX_COMMENT = 2000
MAX_LISTED = 20

TicketId = Annotated[str, Field(pattern=r"^T-\d+$")]

_APPLICATION = int.from_bytes(b"HnTk")
_SCHEMA = (
    """CREATE TABLE tickets (id INTEGER PRIMARY KEY AUTOINCREMENT, tenant TEXT, owner TEXT, summary TEXT NOT NULL,
    priority TEXT NOT NULL, status TEXT NOT NULL DEFAULT 'open', created TEXT NOT NULL)""",
    """CREATE TABLE comments (id INTEGER PRIMARY KEY, ticket INTEGER NOT NULL REFERENCES tickets, author TEXT,
    text TEXT NOT NULL, created TEXT NOT NULL)""",
    "CREATE INDEX tickets_by_owner ON tickets (tenant, owner)",
    "CREATE INDEX comments_by_ticket ON comments (ticket)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)
_VISIBLE = "FROM tickets WHERE tenant IS :tenant AND (:staff OR owner IS :user)"


def tickets(path: str | Path | None = None, staff_role: str | None = "support") -> Toolset:
    """Tools to create, read, comment on and close tickets.

    Callers reach only their own tickets. With `staff_role`, they reach all of their tenant's.
    """
    chosen = None if path is None else located(path)

    def file() -> Path:
        return chosen or settings.home() / "tickets.sqlite"

    def scope(caller: Caller) -> dict[str, Any]:
        return {"tenant": caller.tenant, "user": caller.user, "staff": staff_role in caller.roles}

    def find(store: sqlite3.Connection, ticket_id: str, caller: Caller) -> sqlite3.Row:
        # As text, a number of any length can be compared.
        wanted = scope(caller) | {"id": ticket_id.removeprefix("T-")}
        if (ticket := store.execute(f"SELECT * {_VISIBLE} AND id = :id", wanted).fetchone()) is None:
            raise ToolError(f"There is no ticket {ticket_id}.")
        return ticket

    @tool(simulate=lambda summary, priority: _created(1, summary, priority or "normal"))
    def create_ticket(
        summary: Annotated[str, Field(min_length=1, max_length=MAX_SUMMARY)],
        priority: Literal["low", "normal", "high", "urgent"] = "normal",
        *,
        caller: Caller,
    ) -> str:
        """Create a support ticket.

        Args:
            summary: The problem, in one sentence.
            priority: How urgent it is.
        """
        row = caller.tenant, caller.user, _filled(summary, "summary"), priority, _now()
        with _opened(file(), "create") as store:
            insert = "INSERT INTO tickets (tenant, owner, summary, priority, created) VALUES (?, ?, ?, ?, ?)"
            return _created(store.execute(insert, row).lastrowid, summary, priority)

    @tool(effect="read")
    def get_ticket(ticket_id: TicketId, caller: Caller) -> str:
        """Get the status of a ticket, and its comments.

        Args:
            ticket_id: Such as T-12.
        """
        with _opened(file(), "read") as store:
            ticket = find(store, ticket_id, caller)
            comments = store.execute("SELECT * FROM comments WHERE ticket = ? ORDER BY id", [ticket["id"]]).fetchall()
        head = f"Ticket {_described(ticket, caller, MAX_SUMMARY)}"
        lines: list[str] = []
        for each in reversed(comments):
            author = f" by {each['author']}" if each["author"] else ""
            line = one_line(f"Comment{author} on {each['created'][:10]}: {each['text']}")
            if len("\n".join([head, line, *lines])) > PAGE_CHARACTERS:
                lines.insert(0, f"Earlier comments not shown: {len(comments) - len(lines)}.")
                break
            lines.insert(0, line)
        return "\n".join([head, *lines])

    @tool(effect="read")
    def list_tickets(caller: Caller) -> str:
        """List the user's tickets."""
        with _opened(file(), "read") as store:
            query = f"SELECT *, count(*) OVER () AS total {_VISIBLE} ORDER BY status = 'closed', id DESC LIMIT :limit"
            found = store.execute(query, scope(caller) | {"limit": MAX_LISTED}).fetchall()
        lines = [_described(each, caller, 100) for each in found]
        if found and (more := found[0]["total"] - len(found)):
            lines.append(f"And {more} more.")
        return "\n".join(lines) or "There are no tickets."

    @tool(simulate=_commented)
    def add_comment(
        ticket_id: TicketId, text: Annotated[str, Field(min_length=1, max_length=MAX_COMMENT)], caller: Caller
    ) -> str:
        """Add a comment to a ticket.

        Args:
            ticket_id: Such as T-12.
            text: The comment.
        """
        with _opened(file(), "change") as store:
            row = find(store, ticket_id, caller)["id"], caller.user, _filled(text, "comment"), _now()
            store.execute("INSERT INTO comments (ticket, author, text, created) VALUES (?, ?, ?, ?)", row)
        return _commented(ticket_id)

    @tool(simulate=_closed)
    def close_ticket(ticket_id: TicketId, caller: Caller) -> str:
        """Close a ticket.

        Args:
            ticket_id: Such as T-12.
        """
        with _opened(file(), "change") as store:
            ticket = find(store, ticket_id, caller)
            store.execute("UPDATE tickets SET status = 'closed' WHERE id = ?", [ticket["id"]])
        return _closed(ticket_id) if ticket["status"] == "open" else f"Ticket {ticket_id} was already closed."

    return Toolset("tickets", [create_ticket, get_ticket, list_tickets, add_comment, close_ticket])


def _created(number: int | None, summary: str, priority: str) -> str:
    return f"Created ticket T-{number} ({priority} priority): {one_line(summary)}"


def _commented(ticket_id: str) -> str:
    return f"Added the comment to ticket {ticket_id}."


def _closed(ticket_id: str) -> str:
    return f"Closed ticket {ticket_id}."


def _described(ticket: sqlite3.Row, caller: Caller, limit: int) -> str:
    owner = "" if ticket["owner"] == caller.user else f", from {one_line(ticket['owner'] or 'an unnamed user', 40)}"
    summary = one_line(ticket["summary"], limit)
    return f"T-{ticket['id']} is {ticket['status']} ({ticket['priority']} priority{owner}): {summary}"


def _filled(text: str, what: str) -> str:
    if not text.strip():
        raise ToolError(f"The {what} is empty.")
    return text.strip()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@contextmanager
def _opened(path: Path, purpose: Literal["read", "change", "create"]) -> Iterator[sqlite3.Connection]:
    """One transaction. Until the first ticket is created, an empty store in memory stands in for the file."""
    with using("The ticket store"):
        if purpose == "create":
            path.parent.mkdir(parents=True, exist_ok=True)
            # Opening a file that exists, and closing it, would drop the locks of this process's other connections.
            with suppress(FileExistsError):
                path.resolve().touch(PRIVATE, exist_ok=False)
        started = purpose == "create" or (path.exists() and path.stat().st_size > 0)
    try:
        location = f"{path.as_uri()}?mode=rw" if started else ":memory:"
        with closing(sqlite3.connect(location, uri=True, timeout=20, isolation_level=None)) as store:
            store.row_factory = sqlite3.Row
            store.execute("BEGIN" if purpose == "read" else "BEGIN IMMEDIATE")
            _prepare(store, path.name)
            yield store
            store.execute("ROLLBACK" if purpose == "read" else "COMMIT")
    except sqlite3.Error as error:
        raise ToolError(f"The ticket store {path.name} cannot be used: {error}.") from None


def _prepare(store: sqlite3.Connection, name: str) -> None:
    if store.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
        for statement in _SCHEMA:
            store.execute(statement)
    elif store.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise ToolError(f"{name} is some other database, not a ticket store.")
    elif (version := store.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
        raise ToolError(f"{name} is in format {version}, and this Honed reads format {FORMAT}. Upgrade Honed.")
