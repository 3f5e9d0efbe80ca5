"""Draft mode and templates, with a scripted model."""

import json
from pathlib import Path

import pytest

import honed
from honed.data.exchanges import Exchanges

from shop import assistant_on, says
from support import call, cli, script

SHOES = "How long do I have to return shoes?"


def test_no_word_of_a_reply_goes_out_until_a_person_sends_it(server):
    assistant, server.answer = assistant_on(server, drafts=True), says("Shoes can be returned within 30 days. Enjoy.")
    with honed.caller("ann"):
        *events, reply = assistant.stream(SHOES, "c")
        with pytest.raises(honed.HonedError, match="approver"):
            honed.drafts()
        assert "30 days" not in str([[each.outputs for each in events], reply, honed.UserData().export()])
    assert "| Shoes can be returned within 30 days." in cli("drafts").stdout
    assert cli("drafts", "--send", reply.draft, "--reply", "A month, with the box.").exit_code == 0
    assert "No draft" in cli("drafts", "--send", reply.draft).stderr
    with honed.caller("ann"):
        assert assistant("thanks a lot", "c").sent == ["A month, with the box."]
    assert "A month" in server.calls[-1].text and "Enjoy" not in server.calls[-1].text


def test_what_is_sent_becomes_rows_that_a_compile_reads(server):
    assistant, server.answer = assistant_on(server, drafts=True), says("30 days")
    kept, edited, declined, dropped = (
        assistant(text).draft for text in (SHOES, "Who delivers parcels?", "Write a poem", "hello")
    )
    honed.send_draft(kept)
    honed.send_draft(edited, "=Swiftpost")
    honed.send_draft(declined, label="complaint")
    honed.discard_draft(dropped)
    assert json.loads(cli("drafts", "--export", "sent.xlsx", "--json").stdout)["edited"] == 1
    rows = Exchanges(route_of=lambda label: assistant.routes.of(label).name, tools=None).read(Path("sent.xlsx"))
    assert [(row.labels["route"], row.labels.get("answers"), row.labels.get("gold_ids")) for row in rows] == [
        ("rag", ["30 days"], ["returns.md"]),
        ("rag", ["=Swiftpost"], []),
        ("escalate", None, None),
    ]
    with honed.simulated():
        assert assistant(SHOES).answer == "30 days"


@pytest.mark.parametrize(("how", "runs"), [("unsent", False), ("edited", False), ("sent", True)])
def test_a_yes_confirms_a_write_only_if_the_question_was_sent_as_it_stood(server, how, runs):
    done = []

    @honed.tool(effect="write", approval="caller")
    def cancel_order(order_id: str) -> None:
        """Cancel an order."""
        done.append(order_id)

    assistant, server.answer = (
        assistant_on(server, [cancel_order], drafts=True),
        script(call("cancel_order", order_id="5"), "Fine."),
    )
    draft = assistant("Cancel order 5555", "c").draft
    if how != "unsent":
        honed.send_draft(draft, "Shall I keep it?" if how == "edited" else None)
    assistant("yes", "c")
    assert bool(done) == runs


def test_a_template_asks_for_its_blanks_and_needs_no_review(server):
    routes = {"orders": {"template": "Hello {name|there}, order {order_number} is on its way {0.__class__}."}}
    assistant = assistant_on(server, routes=routes, drafts=True)
    assert assistant("Where is my order?", "c").answer == "Can you give me your order number?"
    assert assistant("48213", "c").answer == "Hello there, order 48213 is on its way {0.__class__}."
    assert (honed.drafts(), server.calls) == ([], [])


def test_a_reply_to_a_message_that_should_go_to_a_person_is_no_reference(server):
    assistant, server.answer = assistant_on(server, drafts=True), says("30 days")
    honed.send_draft(assistant(SHOES).draft, "I have refunded order 5555.", label="complaint")
    assert cli("drafts", "--export", "sent.csv").exit_code == 0
    [row] = Exchanges(route_of=lambda label: assistant.routes.of(label).name, tools=None).read(Path("sent.csv"))
    assert row.labels == {"label": "complaint", "route": "escalate"}
    assert "already exists" in cli("drafts", "--export", "sent.csv").stderr
