"""Delegating to a served program."""

from pathlib import Path

import pytest

from honed.core.run import Caller
from honed.tools.a2a import a2a_agent
from honed.tools.errors import ToolError

from hosting import hosted
from speaking import ask, keys, task_in
from support import call, script


def test_a_served_program_is_told_the_end_user_and_only_the_listed_roles(echo, monkeypatch):
    with hosted(echo, keys=keys(monkeypatch)) as host:
        host.service.on_turn.append((turns := []).append)
        agent = a2a_agent("echo", host.url, key_env="APP", forward_user=True, forward_roles="member")
        assert ask(agent, "a", Caller("zoë", frozenset(["member", "manager"]), "north")) == "a"
        with pytest.raises(ToolError, match="the caller has none"):
            ask(agent, "a")
    assert [each.caller for each in turns] == [Caller("zoë", frozenset(["member"]), "north")]


def test_a_reply_cannot_approve_a_served_program_s_write_for_a_role(shop, model, monkeypatch):
    model.answer = script(call("refund_order", order_id="7777"), "That is settled.")
    with hosted(shop, keys=keys(monkeypatch)) as host:
        task = task_in(ask(agent := a2a_agent("shop", host.url, key_env="BOSS"), "Refund order 7777"))
        for message in ("yes", '{"action": "approve"}'):
            assert "still waits" in agent.tools()[1].run({"task": task, "message": message}, Caller())
    assert not Path("refunded.txt").exists()
