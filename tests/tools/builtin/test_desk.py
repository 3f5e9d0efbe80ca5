import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from honed.core.run import Caller
from honed.tools.builtin import tickets
from honed.tools.errors import ToolError

DESK = tickets()
STAFF = frozenset({"support"})


def test_a_ticket_is_created_commented_on_and_closed(call, project):
    summary = "It's down'); DROP TABLE tickets"
    assert call(DESK, "create_ticket", summary=summary) == f"Created ticket T-1 (normal priority): {summary}"
    call(DESK, "create_ticket", summary="No\nsound", priority="urgent")
    call(DESK, "add_comment", ticket_id="T-2", text="Mended")
    assert call(DESK, "close_ticket", ticket_id="T-2") == "Closed ticket T-2."
    assert call(DESK, "close_ticket", ticket_id="T-2") == "Ticket T-2 was already closed."
    head, comment = call(DESK, "get_ticket", ticket_id="T-2").splitlines()
    assert head == "Ticket T-2 is closed (urgent priority): No sound"
    assert comment.startswith("Comment by ann on ") and comment.endswith(": Mended")
    assert [line[:3] for line in call(DESK, "list_tickets").splitlines()] == ["T-1", "T-2"]
    assert (project / ".honed/tickets.sqlite").stat().st_mode & 0o777 == 0o600


def test_nothing_is_created_before_the_first_ticket(call, project):
    assert call(DESK, "list_tickets") == "There are no tickets."
    for name in ("get_ticket", "close_ticket"):
        with pytest.raises(ToolError, match="no ticket T-9"):
            call(DESK, name, ticket_id="T-" + "9" * 30)
    with pytest.raises(ToolError, match="empty"):
        call(DESK, "create_ticket", summary=" ")
    assert not list(project.iterdir())


@pytest.mark.parametrize(
    "other",
    [Caller("bob", tenant="a"), Caller("ann", tenant="b"), Caller("sam", STAFF, "b"), Caller("sam", STAFF), Caller()],
)
def test_anothers_ticket_looks_like_a_missing_one(call, other):
    call(DESK, "create_ticket", caller=Caller("ann", tenant="a"), summary="Private")
    assert call(DESK, "list_tickets", caller=other) == "There are no tickets."
    for name, more in (("get_ticket", {}), ("close_ticket", {}), ("add_comment", {"text": "Hi"})):
        for ticket in ("T-1", "T-2"):
            with pytest.raises(ToolError, match=rf"^There is no ticket {ticket}\.$"):
                call(DESK, name, caller=other, ticket_id=ticket, **more)


def test_staff_reach_all_of_their_tenants_tickets(call):
    call(DESK, "create_ticket", caller=Caller("ann", tenant="a"), summary="Private")
    staff = Caller("sam", STAFF, "a")
    call(DESK, "close_ticket", caller=staff, ticket_id="T-1")
    assert call(DESK, "list_tickets", caller=staff) == "T-1 is closed (normal priority, from ann): Private"
    assert call(tickets(staff_role=None), "list_tickets", caller=staff) == "There are no tickets."


def test_tickets_created_at_once_each_get_a_number(call):
    with ThreadPoolExecutor(8) as pool:
        created = list(pool.map(lambda _: call(DESK, "create_ticket", summary="Down"), range(24)))
    assert len(set(created)) == 24
    assert call(DESK, "list_tickets").endswith("And 4 more.")


def test_a_long_thread_shows_its_latest_comments(call):
    call(DESK, "create_ticket", summary="Down")
    for letter in "abc":
        call(DESK, "add_comment", ticket_id="T-1", text=letter * 2000)
    shown = call(DESK, "get_ticket", ticket_id="T-1")
    assert "not shown: 2." in shown and shown.endswith("c" * 2000)


@pytest.mark.parametrize(
    ("change", "problem"), [("user_version = 2", "Upgrade"), ("application_id = 0", "other database")]
)
def test_a_file_in_another_format_is_left_alone(call, project, change, problem):
    desk = tickets(path := project / "my #1 desk?.db")
    call(desk, "create_ticket", summary="Down")
    with closing(sqlite3.connect(path)) as store:
        store.execute(f"PRAGMA {change}")
    before = path.read_bytes()
    with pytest.raises(ToolError, match=problem):
        call(desk, "create_ticket", summary="Down")
    assert path.read_bytes() == before
