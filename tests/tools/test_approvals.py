"""Pausing for a person, and the journal that makes it last."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

import honed
from honed.tools.journal import current_journal

from support import Acts, agent_on, call, cli, python, script, statuses


@pytest.fixture
def shop(server):
    """Makes an agent whose refunds land in `shop.paid`."""

    def make(*replies, **policy):
        @honed.tool(**policy)
        def refund(order: str, amount: int = 10, caller: honed.Caller = None) -> str:
            make.paid.append((order, amount, caller.user))
            return "Refunded."

        @honed.tool(effect="read")
        def look(order: str) -> str:
            return "It arrived broken."

        replies = replies or (call("look", order="A"), call("refund", "It is broken.", order="A", amount=80), "Sorted.")
        return agent_on(server, [refund, look], *replies)

    make.paid = []
    return make


def asked_by_ann(agent):
    with honed.caller("ann", roles="customer", tenant="north"):
        return agent(request="Refund A")


def test_a_write_waits_and_shows_the_call_why_and_the_evidence(shop):
    result = asked_by_ann(shop())
    [waiting] = result.approvals
    assert (result.status, shop.paid, honed.approvals()) == ("needs_approval", [], [waiting])
    assert (waiting.name, waiting.arguments, waiting.why) == ("refund", {"order": "A", "amount": 80}, "It is broken.")
    shown = cli("approvals").stdout
    assert all(part in shown for part in ('refund(order="A", amount=80)', "It is broken.", "It arrived broken.", "ann"))


def test_an_approval_runs_once_as_the_original_caller_and_the_run_goes_on(shop):
    agent = shop()
    [waiting] = asked_by_ann(agent).approvals
    result = agent.approve(waiting.id)
    assert (result.status, result.answer, result.run_id) == ("done", "Sorted.", waiting.run_id)
    for again in (agent.approve, agent.reject):
        with pytest.raises(honed.HonedError, match="already approved"):
            again(waiting.id)
    assert (shop.paid, honed.approvals()) == ([("A", 80, "ann")], [])


def test_an_edit_is_checked_like_any_call_and_the_model_is_told(shop, server):
    agent = shop(allow=lambda amount: amount < 100 or "That is more than was paid.")
    [waiting] = asked_by_ann(agent).approvals
    for edit, message in [
        ({"amount": "lots"}, "integer"),
        ({"amount": 500}, "more than was paid"),
        ({"caller": 1}, "no argument"),
    ]:
        with pytest.raises(honed.HonedError, match=message):
            agent.approve(waiting.id, edit)
    assert agent.approve(waiting.id, {"amount": 25}).steps[1].action.arguments == {"order": "A", "amount": 25}
    assert shop.paid == [("A", 25, "ann")]
    assert "25" in server.calls[-1].body["messages"][-1]["content"]


def test_a_rejected_write_is_not_asked_for_again_and_the_user_is_told(shop):
    agent = shop(call("refund", order="A"), call("refund", order="A", amount=10), "Have a nice day.")
    result = agent.reject(asked_by_ann(agent).approvals[0].id, "Out of warranty.")
    assert (statuses(result), shop.paid, result.status) == (["rejected", "skipped"], [], "done")
    assert '"refund" was not done. It was rejected: Out of warranty.' in result.answer


def test_the_policy_may_depend_on_the_arguments(shop):
    def policy(amount):
        return "director" if amount > 500 else "manager" if amount > 50 else "auto"

    assert asked_by_ann(shop(call("refund", order="A"), "Sorted.", approval=policy)).status == "done"
    agent = shop(approval=policy)
    [waiting] = asked_by_ann(agent).approvals
    with honed.caller("max", roles="manager"):
        with pytest.raises(honed.HonedError, match='role "director"'):
            agent.approve(waiting.id, {"amount": 900})
        agent.approve(waiting.id)
    assert [amount for _, amount, _ in shop.paid] == [10, 80]


@pytest.mark.parametrize("policy", [lambda: None, lambda: True, lambda: 1 / 0])
def test_a_policy_that_gives_no_approver_refuses_the_write(shop, policy):
    assert (statuses(asked_by_ann(shop(approval=policy))), shop.paid) == (["ok", "denied"], [])


ANN, BOB = {"user": "ann", "tenant": "north"}, {"user": "bob", "tenant": "north"}


@pytest.mark.parametrize(
    ("approval", "refused", "accepted"),
    [
        ("approver", [ANN, BOB, {"roles": "approver", "tenant": "south"}], BOB | {"roles": "approver"}),
        ("caller", [{}, BOB | {"roles": "approver"}, ANN | {"tenant": "south"}], ANN),
        ("manager", [{}, ANN, BOB | {"roles": "approver"}], {"user": "max", "roles": "manager"}),
    ],
)
def test_only_the_named_person_decides(shop, approval, refused, accepted):
    agent = shop(approval=approval)
    [waiting] = asked_by_ann(agent).approvals
    for who in refused:
        for decide in (agent.approve, agent.reject):
            with honed.caller(**who), pytest.raises(honed.HonedError, match="Only"):
                decide(waiting.id)
    with honed.caller(**BOB):
        assert honed.approvals() == []
    with honed.caller(**accepted):
        assert honed.approvals() == [waiting]
        agent.approve(waiting.id)
    assert len(shop.paid) == 1


def test_permission_is_checked_again_when_the_approval_comes(shop):
    refundable = {"A"}
    agent = shop(allow=lambda order: order in refundable)
    [waiting] = asked_by_ann(agent).approvals
    refundable.clear()
    with pytest.raises(honed.HonedError, match="cannot run"):
        agent.approve(waiting.id)
    assert (shop.paid, honed.approvals()) == ([], [waiting])


def test_what_follows_a_waiting_write_waits_too_and_is_dropped_if_it_is_rejected(shop):
    turn = Acts([("refund", {"order": "A", "amount": 80}), ("refund", {"order": "B"}), ("look", {"order": "A"})])
    for decision, expected in [("reject", ["rejected", "skipped", "skipped"]), ("approve", ["ok"] * 3)]:
        agent = shop(turn, "Bye.", approval=lambda amount: "approver" if amount > 50 else "auto")
        result = asked_by_ann(agent)
        assert (statuses(result), shop.paid) == ([None] * 3, [])
        assert statuses(getattr(agent, decision)(result.approvals[0].id)) == expected


@pytest.mark.parametrize(
    ("decisions", "paid"),
    [("1y 2y", "AB"), ("2y 1y", "AB"), ("1n 2y", "B"), ("2y 1n", ""), ("2n 1y", "A")],
)
def test_two_writes_of_one_turn_run_in_their_order_however_they_are_decided(shop, decisions, paid):
    agent = shop(Acts([("refund", {"order": "A"}), ("refund", {"order": "B"})]), "Bye.")
    waiting = asked_by_ann(agent).approvals
    for left, (number, verdict) in zip((1, 0), decisions.split(), strict=True):
        result = (agent.approve if verdict == "y" else agent.reject)(waiting[int(number) - 1].id)
        assert [each.state for each in honed.approvals()] == ["pending"] * left
    assert (result.status, "".join(order for order, _, _ in shop.paid)) == ("done", paid)


@pytest.mark.parametrize("never", [None, timedelta.max])
def test_an_approval_may_never_expire(shop, never):
    assert asked_by_ann(shop(expires=never)).approvals[0].expires is None


def test_the_printed_command_confirms_for_a_caller_with_a_tenant(shop):
    asked_by_ann(shop(approval="caller"))
    assert "--user ann --tenant north" in cli("approvals").stdout


def test_a_run_is_replayed_only_for_those_whom_it_concerns(shop):
    run_id = asked_by_ann(shop()).run_id
    with honed.caller(**ANN):
        assert honed.replay(run_id).steps
    with honed.caller(**BOB), pytest.raises(honed.HonedError, match="may see it"):
        honed.replay(run_id)


def test_half_a_character_from_the_model_does_not_strand_an_approval(shop):
    agent = shop(call("refund", "Oh \ud83d", order="A"), "Bye.")
    assert agent.approve(asked_by_ann(agent).approvals[0].id).status == "done"


def test_a_pending_approval_expires(shop):
    agent = shop(expires=timedelta(milliseconds=1))
    [waiting] = asked_by_ann(agent).approvals
    time.sleep(0.01)
    with pytest.raises(honed.HonedError, match="has expired"):
        agent.approve(waiting.id)
    assert (honed.approvals(), shop.paid, honed.replay(waiting.run_id).reason) == ([], [], "approval_expired")


@pytest.mark.parametrize(("happened", "status"), [(True, "ok"), (False, "failed")])
def test_a_write_whose_outcome_is_unknown_is_never_run_again(server, happened, status):
    tries = []

    @honed.tool
    def pay():
        tries.append(1)
        raise TimeoutError

    agent = agent_on(server, [pay], call("pay"), call("pay"), "Bye.")
    [waiting] = agent(request="go").approvals
    assert "cannot tell whether pay()" in agent.approve(waiting.id).answer
    for decide in (agent.approve, agent.reject):
        with pytest.raises(honed.HonedError, match="outcome is unknown"):
            decide(waiting.id)
    assert (statuses(agent.resolve(waiting.id, happened=happened)), tries) == ([status, "skipped"], [1])
    server.answer = script(call("pay"))
    agent.approve((waiting := agent(request="go").approvals[0]).id)
    assert statuses(honed.resolve(waiting.id, happened=happened)) == [status]


def test_the_off_switch_stops_runs_and_keeps_approvals(shop, server):
    agent = shop()
    [waiting] = asked_by_ann(agent).approvals
    cli("stop")
    calls = len(server.calls)
    assert (asked_by_ann(agent).reason, len(server.calls)) == ("switched_off", calls)
    with pytest.raises(honed.HonedError, match="switched off"):
        agent.approve(waiting.id)
    cli("stop", "--lift")
    cli("stop", "another-agent")
    assert agent.approve(waiting.id).status == "done"


def test_the_off_switch_reaches_a_run_between_the_model_and_the_write(shop, server):
    agent = shop(approval="auto")
    server.answer = lambda asked: current_journal().switch(True) or call("refund", order="A")
    assert (asked_by_ann(agent).reason, shop.paid) == ("switched_off", [])


def test_a_replay_gives_the_same_outputs_and_says_who_decided_with_no_model_or_tool(shop, server):
    agent = shop()
    [waiting] = asked_by_ann(agent).approvals
    with honed.caller("max", roles="approver"):
        result = agent.approve(waiting.id, {"amount": 25})
    server.stop()
    assert honed.replay(result.run_id) == result
    assert 'approved #2 by max, as refund(order="A", amount=25)' in cli("replay", result.run_id).stdout
    assert json.loads(cli("replay", result.run_id, "--json").stdout)["answer"] == "Sorted."
    assert len(shop.paid) == 1


def test_a_replay_does_not_send_a_person_to_settle_a_write_that_is_still_running(server):
    @honed.tool(approval="auto")
    def pay() -> str:
        return cli("replay", *current_journal().runs({})).stdout

    shown = agent_on(server, [pay], call("pay"), "Bye.")(request="Pay").steps[0].observation.text
    assert ("began #1" in shown, "honed resolve" in shown) == (True, False)


def test_text_cannot_hide_in_an_approval(shop):
    asked_by_ann(shop(call("refund", "fine\n  expires: never", order="A\u202e\x1b[2K")))
    shown = cli("approvals").stdout
    assert (r"A\u202e\u001b[2K" in shown, shown.count("\n  expires")) == (True, 1)


def test_a_users_runs_are_deleted_for_good(shop):
    asked_by_ann(shop())
    with honed.caller("bob"):
        kept = shop("Hello.")(request="Hi")
    assert "Deleted 1 run." in cli("forget", "--user", "ann").stdout
    assert [each["run_id"] for each in json.loads(cli("journal", "--json").stdout)["runs"]] == [kept.run_id]
    assert not any(b"broken" in path.read_bytes() for path in Path(".honed").glob("journal*"))
    assert Path(".honed/journal.sqlite").stat().st_mode & 0o077 == 0


def test_retention_deletes_old_runs_but_none_that_waits(shop):
    waiting, old = asked_by_ann(shop()), shop("Hello.")(request="Hi")
    with closing(sqlite3.connect(".honed/journal.sqlite")) as database, database:
        database.execute("UPDATE honed_runs SET updated = updated - 40 * 86400")
    new = shop("Hello.")(request="Hi")
    assert "Deleted 1 run." in cli("forget", "--after", 30).stdout
    assert set(current_journal().runs({})) == {waiting.run_id, new.run_id}
    assert "has no run" in cli("replay", old.run_id).stderr


def test_with_no_usable_journal_nothing_runs(shop, monkeypatch):
    Path("broken.sqlite").write_text("not a database, but long enough to have a header " * 10)
    for url, message in [("sqlite:///broken.sqlite", "cannot be used"), ("sqlite://", "would be lost"), ("x", "URL")]:
        monkeypatch.setenv("HONED_STORE", url)
        with pytest.raises(honed.HonedError, match=message):
            asked_by_ann(shop(approval="auto"))
    assert shop.paid == []


def test_a_journal_of_format_1_still_resumes_and_a_newer_one_is_refused(shop, monkeypatch):
    for name, change in {"old": "", "new": "UPDATE honed_settings SET value = '2';"}.items():
        with closing(sqlite3.connect(f"{name}.sqlite")) as database:
            database.executescript(Path(__file__).with_name("journal_format_1.sql").read_text() + change)
    monkeypatch.setenv("HONED_STORE", "sqlite:///old.sqlite")
    assert shop("Sorted.").approve(honed.approvals()[0].id).status == "done"
    assert shop.paid == [("A", 80, "ann")]
    monkeypatch.setenv("HONED_STORE", "sqlite:///new.sqlite")
    assert "newer Honed" in cli("approvals").stderr


def test_200_runs_that_are_killed_or_approved_twice_at_once_write_only_what_was_approved_and_only_once():
    found = python("import sys; sys.path.insert(0, sys.argv[1]); import crashes", Path(__file__).parents[1])
    assert [found[fault] for fault in ("unapproved", "doubled", "lost", "left waiting")] == [0] * 4
    assert min(found[state] for state in ("killed", "unknown", "interrupted", "raced")) > 0
