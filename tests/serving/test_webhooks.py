"""A receiver hears once of everything that needs a person, and can verify it with the official library."""

import secrets
import socket
import time
from pathlib import Path

import pytest

import honed
from honed.app.serving import outbox
from honed.app.serving.happenings import Happenings
from honed.app.serving.outbox import Channel, Notice
from honed.app.serving.settings import read_settings
from honed.app.serving.webhook_receiver import Receiver
from honed.app.serving.webhook_settings import WebhookSettings
from honed.core.run import Caller
from honed.memory.drafts import hold
from honed.memory.escalations import escalate
from honed.tools.journal import Journal
from honed.tools.transcript import Transcript

from hosting import SECRET, Inbox, eventually, hosted
from support import call, cli, script


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setenv("HOOK", SECRET)
    monkeypatch.setattr(outbox, "FIRST_WAIT", 0.01)
    monkeypatch.setattr(outbox, "LONGEST_WAIT", 0.05)
    with Inbox() as made:
        yield made


def escalated(user="ann", summary="The parcel is lost.", name="echo"):
    return escalate(name, Caller(user), "c", "complaint", summary)


def journalled(run_id, *entries):
    """A run as a process of `echo` leaves it, with one write proposed."""
    run = Transcript(run_id)
    run.add("started", agent="echo", origin={}, request="Pay", history=[], user="ann", roles=[], tenant=None)
    with Journal.current().begin(run_id, "echo", Caller("ann"), run.entries[0]) as lease:
        run.keep = lease.append
        run.add("proposed", steps=[{"turn": 1, "action": {"name": "pay"}, "effect": "write"}])
        for kind, detail in entries:
            run.add(kind, **detail)


def test_a_write_that_waits_and_its_result_arrive_however_it_is_decided(shop, model, inbox):
    with hosted(shop, webhook=inbox.hook) as host:
        model.answer = script(call("order_status", order_id="1234"), "It has shipped.")
        assert host.run(text="What is the status of order 1234?").json()["status"] == "done"
        model.answer = script(call("cancel_order", order_id="7777"), "That is settled.")
        approval = host.run(text="Cancel order 7777").json()["approvals"][0]
        assert inbox.got("approval.waiting") == approval
        host.http.post(f"/v1/approvals/{approval['id']}", json={"action": "approve"})
        assert inbox.got("run.finished")["answer"] == "That is settled."

        model.answer = script(call("refund_order", order_id="7777"), "Done. Card 4111 1111 1111 1111 is refunded.")
        host.run(text="Refund order 7777")
        assert cli("approve", inbox.got("approval.waiting", 2)["id"], "--role", "manager").exit_code == 0
        late = inbox.got("run.finished", 2)
        assert late["status"] == "done" and "4111 1111" not in late["answer"]

        host.run(text="I want to talk to a person", conversation="c")
        assert inbox.got("escalation.waiting")["conversation"] == "c"
    assert inbox.types == [*["approval.waiting", "run.finished"] * 2, "escalation.waiting"]
    assert inbox.events[0]["name"] == "shop"


def test_an_expiry_a_crash_a_draft_and_an_updated_escalation_arrive_with_no_request(echo, inbox):
    with hosted(echo, webhook=inbox.hook):
        journalled("aa", ("held", {"step": 0, "approver": "approver", "expires": time.time()}))
        journalled("bb", ("began", {"step": 0}))
        draft = hold("echo", conversation=None, history=(), message="Hi", answer="Hello", route="chat", intent="chat")
        first = escalated()
        assert inbox.got("escalation.waiting")["id"] == first.id
        escalated(summary="Is anyone there?")
        assert inbox.got("escalation.waiting", 2)["summary"].endswith("Is anyone there?")
        assert inbox.got("draft.waiting")["id"] == draft.id
        assert inbox.got("approval.unknown")["id"] == "bb-1"
        assert inbox.got("run.finished")["reason"] == "approval_expired"


def test_an_escalation_that_grows_keeps_its_place_and_one_that_is_repeated_is_no_news():
    def noticed():
        return [each.identity for each in Happenings("echo").after(0, thorough=False)]

    first = escalated()
    grown, once = escalate("echo", Caller("ann"), "c", "other", f"{first.summary} Hello?"), noticed()
    assert (grown.time, grown.intent, grown.summary) == (first.time, "complaint", "The parcel is lost. Hello?")
    assert escalated(summary=grown.summary) == grown and noticed() == once


def test_two_replicas_send_each_event_once_and_nothing_from_before_or_of_another_program(echo, inbox):
    escalated("earlier")
    journalled("aa", ("held", {"step": 0, "approver": "approver", "expires": None}))
    settings = {"webhook": inbox.hook, "follow_seconds": 60}
    with hosted(echo, **settings) as one, hosted(echo, **settings) as two:
        fleets = [one.service.fleet, two.service.fleet]
        escalated(name="another")
        for number in range(10):
            escalated(f"user {number}")
        for now, before in ("21", "12", "21"):
            for fleet in fleets:
                fleet.announce("version.changed", secrets.token_hex(12), {"version": now, "previous": before})
            eventually(lambda: not any(each.announce.__self__._announced for each in fleets))
        inbox.got("escalation.waiting", 10)
        inbox.got("version.changed", 3)
    assert sorted(inbox.types) == [*["escalation.waiting"] * 10, *["version.changed"] * 3]


def test_a_failed_delivery_shows_as_trouble_and_is_made_after_a_restart_under_the_same_id(echo, inbox):
    inbox.status = 307
    with hosted(echo, webhook=inbox.hook) as host:
        escalated()
        eventually(lambda: len(inbox.tries) > 2)
        [trouble] = host.http.get("/v1/status").json()["troubles"]
        assert "1 webhook event could not be delivered" in trouble and "307" in trouble
    inbox.status = 204
    assert len(set(inbox.tries)) == 1
    escalated("while it was down")
    with hosted(echo, webhook=inbox.hook) as host:
        inbox.got("escalation.waiting", 2)
    assert len(set(inbox.tries)) == len(inbox.events) == 2 and not host.service.fleet.troubles


def test_a_forgotten_user_s_event_is_neither_kept_nor_sent(echo, inbox):
    inbox.status = 500
    with hosted(echo, webhook=inbox.hook) as host:
        escalated("annabel")
        eventually(lambda: host.service.fleet.troubles)
        kept = b"".join(path.read_bytes() for path in Path(".honed").glob("outbox*") if "shm" not in path.name)
        assert b"escalation.waiting" in kept and b"parcel" not in kept and b"annabel" not in kept
        assert cli("forget", "--user", "annabel").exit_code == 0
        eventually(lambda: not host.service.fleet.troubles)


def test_requests_go_on_while_the_receiver_hangs_and_only_chosen_events_are_sent(echo, inbox):
    inbox.free.clear()
    with hosted(echo, webhook=inbox.hook | {"events": "limit.breached"}) as host:
        escalated()
        for _ in range(3):
            host.run(text="fail")
        eventually(lambda: inbox.tries)
        assert host.run(text="hello").json()["answer"] == "hello" and not inbox.events
        inbox.free.set()
        assert inbox.got("limit.breached")["limit"] == "errors"
    assert inbox.types == ["limit.breached"]


def test_without_a_webhook_nothing_is_created(echo):
    with hosted(echo) as host:
        host.run(text="hello")
    assert not {"outbox", "journal", "memory"} & {path.stem for path in Path(".honed").iterdir()}


def test_the_outbox_keeps_only_the_latest_events_and_takes_no_dropped_one_again(monkeypatch):
    monkeypatch.setattr(outbox, "MOST", 3)
    channel = Channel("echo", "url")
    notices = [Notice("run.finished", str(number), time.time() + number / 1e6, {}) for number in range(5)]
    channel.add(notices * 2)
    assert (channel.undelivered(), channel.tidy(time.time())) == (5, 2)
    channel.add(notices)
    assert channel.undelivered() == 3


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("{url: localhost/in, secret_env: HOOK}", "not a whole URL"),
        ("{url: 'http://localhost:99999', secret_env: HOOK}", "not a whole URL"),
        ("{url: 'https://me:pw@localhost', secret_env: HOOK}", "Leave the login out"),
        ("{url: 'https://localhost', secret_env: whsec_abc}", "not as the secret itself"),
        ("{url: 'https://localhost', secret_env: HOOK, events: [approvals]}", "approval.waiting"),
        ("{url: 'https://localhost', secret_env: UNSET}", "UNSET should hold the webhook's secret"),
        ("{url: 'https://localhost', secret_env: ODD}", "is not base64"),
    ],
)
def test_a_bad_setting_is_explained_at_the_start(monkeypatch, given, said):
    monkeypatch.setenv("HOOK", SECRET)
    monkeypatch.setenv("ODD", "a")
    Path("serve.yaml").write_text(f"webhook: {given}")
    with pytest.raises(honed.HonedError, match=said):
        Receiver(read_settings(Path("serve.yaml"), hosts=[]).webhook)


def test_plain_http_is_only_for_private_addresses(inbox, monkeypatch):
    """The name's address is made up, and nothing connects to it."""
    receiver = Receiver(settings := WebhookSettings(**inbox.hook))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: [(0, 0, 0, "", ("203.0.113.7", 0))])
    monkeypatch.setattr(socket, "create_connection", lambda *args, **kwargs: pytest.fail("It tried to connect."))
    assert "not a private address" in receiver.send("msg_1", {})
    with pytest.raises(honed.HonedError, match="Use https"):
        Receiver(settings)
