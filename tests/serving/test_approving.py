"""Approvals over HTTP follow each tool's policy."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hosting import bearer, hosted
from support import Fault, call, script

KEYS = {
    "ANN": {"user": "ann", "tenant": "north"},
    "BOB": {"user": "bob", "tenant": "north"},
    "BOSS": {"user": "meg", "tenant": "north", "roles": "manager"},
    "RIVAL": {"user": "max", "tenant": "south", "roles": "manager"},
}


@pytest.fixture
def host(shop, monkeypatch):
    for name in KEYS:
        monkeypatch.setenv(name, name)
    with hosted(shop, keys=[{"key_env": name, **given} for name, given in KEYS.items()]) as running:
        yield running


def ask(host, model, text, tool):
    model.answer = script(call(tool, order_id="7777"), "That is settled.")
    reply = host.run("ANN", text=text, conversation="c").json()
    assert reply["status"] == "needs_approval"
    return reply["approvals"][0]["id"]


def decide(host, key, approval, action="approve", **more):
    return host.http.post(f"/v1/approvals/{approval}", json={"action": action, **more}, headers=bearer(key))


def test_a_role_s_approval_is_seen_and_given_only_within_its_tenant(host, model):
    approval = ask(host, model, "Refund order 7777", "refund_order")
    seen = {key: host.http.get("/v1/approvals", headers=bearer(key)).json()["approvals"] for key in KEYS}
    assert {key: len(found) for key, found in seen.items()} == {"ANN": 1, "BOB": 0, "BOSS": 1, "RIVAL": 0}
    assert [decide(host, key, approval).status_code for key in ("ANN", "BOB", "RIVAL")] == [409, 404, 404]
    assert not Path("refunded.txt").exists()
    assert decide(host, "BOSS", approval, edit={"order_id": "7778"}).json()["status"] == "done"
    assert Path("refunded.txt").read_text() == "7778\n"
    later = f"/v1/runs/{approval.partition('-')[0]}"
    assert host.http.get(later, headers=bearer("ANN")).json()["status"] == "done"
    assert host.http.get(later, headers=bearer("BOB")).status_code == 404


def test_an_approval_sent_many_times_at_once_runs_once(host, model):
    approval = ask(host, model, "Refund order 7777", "refund_order")
    with ThreadPoolExecutor(6) as pool:
        statuses = sorted(pool.map(lambda _: decide(host, "BOSS", approval).status_code, range(6)))
    assert (statuses, Path("refunded.txt").read_text()) == ([200, *[409] * 5], "7777\n")


def test_only_the_user_confirms_their_own_write_and_is_not_told_twice(host, model):
    approval = ask(host, model, "Cancel order 7777", "cancel_order")
    assert decide(host, "BOSS", approval).status_code == 404
    assert decide(host, "ANN", approval, conversation="c").json()["answer"] == "That is settled."
    assert "earlier request" not in host.run("ANN", text="thanks a lot", conversation="c").json()["answer"]


def test_a_rejection_runs_nothing(host, model):
    approval = ask(host, model, "Refund order 7777", "refund_order")
    reply = decide(host, "BOSS", approval, "reject", reason="Too late.").json()
    assert reply["steps"][0]["observation"]["status"] == "rejected" and not Path("refunded.txt").exists()


@pytest.mark.parametrize(
    "body", [{"action": "maybe"}, {"action": "resolve"}, {"action": "reject", "edit": {"a": 1}}, []]
)
def test_a_malformed_decision_is_explained(host, body):
    reply = host.http.post("/v1/approvals/abc-1", json=body, headers=bearer("BOSS"))
    assert (reply.status_code, reply.json()["error"]["code"]) == (422, "bad_input")


def test_a_failed_model_s_address_is_not_told_to_the_client(host, model):
    model.answer = lambda asked: Fault(400, {"error": {"message": "No."}})
    reply = host.run("ANN", text="When does the shop open?")
    assert reply.json()["route"] == "failed" and model.url not in reply.text
    assert host.service.fleet.champion.vitals.error_rate == 1
