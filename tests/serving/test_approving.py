"""Approvals over HTTP follow each tool's policy."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hosting import bearer, eventually, hosted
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


def test_a_decision_in_the_queue_is_carried_through_when_its_sender_leaves_and_the_server_stops(shop, model):
    model.answer, busy = script(call("cancel_order", order_id="7777"), "That is settled."), threading.Event()
    with hosted(shop, limits={"threads": 1}) as host:
        [waiting] = host.run(text="Cancel order 7777").json()["approvals"]
        host.service._threads.submit(busy.wait, 30)
        with socket.create_connection((host.http.base_url.host, host.http.base_url.port)) as sender:
            head = f"POST /v1/approvals/{waiting['id']} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 21"
            sender.sendall(f'{head}\r\n\r\n{{"action": "approve"}}'.encode())
            eventually(lambda: host.service.pending)
        threading.Thread(target=lambda: eventually(lambda: host.service._stopping) and busy.set()).start()
    assert Path("cancelled.txt").read_text() == "7777\n"


def test_a_run_whose_write_is_under_way_is_not_said_to_be_in_doubt(host, model, monkeypatch):
    approval, begun, go = ask(host, model, "Refund order 7777", "refund_order"), threading.Event(), threading.Event()
    opened = Path.open

    def held(path, *args, **kwargs):
        if path.name == "refunded.txt":
            begun.set()
            go.wait(30)
        return opened(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", held)
    with ThreadPoolExecutor(1) as pool:
        decided = pool.submit(decide, host, "BOSS", approval)
        assert begun.wait(30)
        during = host.http.get(f"/v1/runs/{approval}", headers=bearer("ANN")).json()
        go.set()
    assert (during["reason"], during["approvals"], decided.result().json()["status"]) == ("interrupted", [], "done")


def test_a_malformed_conversation_is_explained_by_the_turn_that_is_wrong(host):
    wrong = {
        '"conversation.1.role" is missing': [{"content": "a"}],
        "conversation.2.role: Input should be 'user'": [{"role": "user", "content": "a"}, {"role": "x", "content": ""}],
        "conversation.1: Expected keys with values": ["a"],
        "conversation: Input should be a valid string": 3,
    }
    for words, conversation in wrong.items():
        assert words in host.run("ANN", text="a", conversation=conversation).json()["error"]["message"]
