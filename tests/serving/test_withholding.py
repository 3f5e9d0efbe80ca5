"""What a guard or draft mode keeps from a user's turn is not to be had from any other endpoint."""

from pathlib import Path

import pytest

import honed
from honed.core.errors import BundleError
from honed.programs.guards.screen import Guards
from honed.programs.guards.settings import GuardSettings

from hosting import hosted
from speaking import A2a, answer
from support import Acts, call, script

WORD = "zanzibar"


@pytest.fixture
def host(shop):
    with hosted(shop) as running:
        running.program = running.service.fleet.champion.version.program
        running.program.guards = Guards(GuardSettings(blocked_words=[WORD]))
        yield running


def thinking(tool, order_id="7777"):
    return Acts([(tool, {"order_id": order_id})], f"I must not mention {WORD}.")


def test_a_withheld_answer_is_not_in_its_other_outputs_or_its_run(host, model):
    for said, stopped in ((f"It is in {WORD}.", WORD), ("Order 7777 has shipped. See https://prize.example", "prize")):
        model.answer = script(thinking("order_status"), said)
        reply = host.run(text="Where is order 7777?")
        later = host.http.get(f"/v1/runs/{reply.json()['run_id']}")
        assert reply.json()["withheld"] and later.json()["withheld"]
        assert not [text for text in (WORD, stopped) if text in reply.text + later.text]


def test_a_model_s_thoughts_pass_the_guards_too(host, model):
    model.answer = script(thinking("cancel_order"), "That is settled.")
    reply, listed = host.run(text="Cancel order 7777"), host.http.get("/v1/approvals")
    [waiting] = reply.json()["approvals"]
    decided = host.http.post(f"/v1/approvals/{waiting['id']}", json={"action": "approve"})
    assert (waiting["arguments"], decided.json()["answer"]) == ({"order_id": "7777"}, "That is settled.")
    assert WORD not in reply.text + listed.text + decided.text


def test_in_draft_mode_the_model_s_words_reach_the_user_only_through_a_draft(host, model):
    host.program.drafts, model.answer = (
        True,
        script(Acts([("cancel_order", {"order_id": "7777"})], "Unread."), "Unread."),
    )
    host.run(text="Cancel order 7777", conversation="c")
    [waiting] = (listed := host.http.get("/v1/approvals")).json()["approvals"]
    decided = host.http.post(f"/v1/approvals/{waiting['id']}", json={"action": "approve", "conversation": "c"})
    later = host.http.get(f"/v1/runs/{waiting['run_id']}")
    assert decided.json()["answer"].startswith("Done: cancel_order") and Path("cancelled.txt").exists()
    assert "Unread" not in listed.text + decided.text + later.text
    host.run(text="thanks a lot", conversation="c")
    assert any("On your earlier request: Unread." in each.answer for each in honed.drafts())


def test_in_draft_mode_a_task_that_is_read_back_from_the_journal_has_no_unsent_reply(host, model):
    host.program.drafts, model.answer = True, script(call("order_status", order_id="7777"), "It has shipped.")
    task = A2a(host).send("Where is order 7777?")
    with hosted("shop") as other:
        other.service.fleet.champion.version.program.drafts = True
        assert answer(A2a(other).get(task)) == answer(task) != "It has shipped."


def test_a_yes_that_cannot_be_carried_through_names_no_folder(host, model, monkeypatch):
    def gone(approval_id):
        raise BundleError("The version is no longer in /srv/private.")

    model.answer = script(call("cancel_order", order_id="7777"))
    host.run(text="Cancel order 7777", conversation="c")
    monkeypatch.setattr(host.program.agent, "approve", gone)
    said = host.run(text="yes", conversation="c").json()["answer"]
    assert "could not be done" in said and "/srv" not in said
