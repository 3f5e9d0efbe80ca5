"""The page for chat and approvals, in Chromium."""

import json
from pathlib import Path

import dspy
import pytest
from playwright.sync_api import expect

from honed.data.documents import Document
from honed.memory.turns import Turns
from honed.models.embedded.encoders import Encoder
from honed.programs.rag import Rag
from honed.programs.router import Router
from honed.programs.search import Search
from honed.programs.tool_call import ToolCall

from chatting import SHOES, UNSUPPORTED, held_after_a_sentence, put
from hosting import bearer, eventually, hosted
from shop import MESSAGES, PAGES, says
from support import call, index_of, script

MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>'
KEYS = {"ANN": {"user": "ann"}, "MEG": {"user": "meg", "roles": "manager"}}

expect.set_options(timeout=30_000)


@pytest.fixture
def host(shop, monkeypatch):
    for name in KEYS:
        monkeypatch.setenv(name, name)
    with hosted(shop, keys=[{"key_env": name, **given} for name, given in KEYS.items()]) as running:
        yield running


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def sign_in(page, host, key):
    page.goto(host.url)
    page.get_by_label("Key").fill(key)
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_be_focused()
    forgive(page, 401)


def forgive(page, status):
    page.faults[:] = [each for each in page.faults if f"status of {status}" not in each]


def send(page, text, wait=True):
    count = page.locator(".reply").count()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    reply = page.locator(".reply").nth(count)
    expect(reply).to_have_attribute("aria-busy", "false" if wait else "true")
    return reply


def look_again(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def refund(host, model, order="7777", thought=""):
    model.answer = script(
        call("order_status", order_id="7777"), call("refund_order", thought, order_id=order), "Settled."
    )
    return host.run("ANN", text="Refund order 7777", conversation="c").json()["approvals"][0]


def test_it_asks_for_a_key_and_keeps_it_for_the_tab_only(host, page):
    policy = page.goto(host.url).headers["content-security-policy"]
    assert "frame-ancestors 'none'" in policy and "default-src 'none'" in policy and "unsafe" not in policy
    page.get_by_label("Key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("This key is not known.")
    sign_in(page, host, "MEG")
    page.reload()
    expect(page.locator("header")).to_contain_text("shop/1 You are meg (manager)")
    assert (page.url, page.evaluate("localStorage.length + document.cookie")) == (f"{host.url}/", "0")
    press(page, "Sign out")
    expect(page.get_by_label("Key")).to_be_visible()
    forgive(page, 401)


def test_a_reply_streams_and_can_be_stopped_withdrawn_and_rated(host, model, page):
    turns = []
    host.service.on_turn.append(turns.append)
    sign_in(page, host, "ANN")
    with held_after_a_sentence(model):
        reply = send(page, SHOES, wait=False)
        expect(reply).to_have_text("Shoes can be returned within 30 days.")
        press(page, "Stop")
        expect(reply).to_contain_text("Stopped.")
    eventually(lambda: turns)
    press(page, "New conversation")
    model.answer, model.pieces = says(UNSUPPORTED), iter
    reply = send(page, "Can electronics be returned?")
    expect(page.locator(".reply")).to_have_count(1)
    expect(reply).to_contain_text("guard: unsupported")
    expect(reply).not_to_contain_text("30 days")
    assert turns[0].inputs["conversation"] != turns[1].inputs["conversation"]
    press(page, "Bad answer")
    page.get_by_label("Comment").fill("It is 14 days.")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Comment")).to_be_hidden()
    [rated] = Turns.current().find("shop", rating="down")
    assert (rated.id, rated.state, rated.comment) == (turns[1].id, "waiting", "It is 14 days.")


def test_a_user_confirms_their_own_write_and_hears_what_a_manager_decided(host, model, page):
    page.set_viewport_size({"width": 375, "height": 700})
    sign_in(page, host, "ANN")
    model.answer = script(call("cancel_order", order_id="5555"), "Order 5555 is cancelled.")
    send(page, "Cancel order 5555")
    press(page, "Approvals (1)")
    press(page, "Approve")
    press(page, "Back to the chat")
    expect(page.locator(".reply").last).to_contain_text("Order 5555 is cancelled.")
    model.answer = script(call("refund_order", order_id="7777"), "Order 7777 is refunded.")
    send(page, "Refund order 7777")
    expect(page.locator("#waiting")).to_contain_text("Waiting for somebody else")
    [waiting] = host.http.get("/v1/approvals", headers=bearer("MEG")).json()["approvals"]
    host.http.post(f"/v1/approvals/{waiting['id']}", json={"action": "approve"}, headers=bearer("MEG"))
    look_again(page)
    expect(page.locator(".reply").last).to_contain_text("On your earlier requestOrder 7777 is refunded.")
    assert page.locator(".reply").count() == 4 and Path("cancelled.txt").read_text() == "5555\n"
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_manager_sees_the_exact_call_and_edits_or_rejects_it(host, model, page):
    refund(host, model, f"77\u202e87\u200b\U000e0041{MARKUP}", thought=MARKUP)
    sign_in(page, host, "MEG")
    card = page.locator("#waiting article")
    expect(card.locator("dd").first).to_have_text(r'"77\u202e87\u200b\udb40\udc41' + json.dumps(MARKUP)[1:])
    expect(card).to_contain_text(f"Asked byannRequestRefund order 7777Why{MARKUP}")
    card.get_by_text("Evidence (1)").click()
    expect(card.get_by_text("Order 7777 has shipped.")).to_be_visible()
    assert not card.locator("img, b").count()
    press(page, "Edit")
    for typed, problem in (("{", "not JSON"), ("{}", "not removed")):
        page.get_by_label("Arguments").fill(typed)
        press(page, "Approve as edited")
        expect(card.get_by_role("alert")).to_contain_text(problem)
    page.get_by_label("Arguments").fill('{"order_id": "7778"}')
    press(page, "Approve as edited")
    expect(card).to_have_count(0)
    run = refund(host, model)["run_id"]
    look_again(page)
    press(page, "Reject")
    page.keyboard.type("Too late.\n")
    expect(page.locator("#decided")).to_contain_text("You rejected refund_order")
    assert "Too late." in host.http.get(f"/v1/runs/{run}", headers=bearer("ANN")).text
    assert Path("refunded.txt").read_text() == "7778\n"


def test_a_write_of_unknown_outcome_is_resolved_and_a_long_number_keeps_its_digits(host, model, page):
    unknown, sent = refund(host, model) | {"state": "unknown", "arguments": {"id": 2**53 + 1}}, []
    page.route("**/v1/approvals", lambda route: route.fulfill(body=json.dumps({"approvals": [unknown]})))
    page.route(
        "**/v1/approvals/*", lambda to: (sent.append(to.request.post_data_json), to.fulfill(json={"answer": ""}))
    )
    sign_in(page, host, "MEG")
    expect(page.locator("#waiting dd").first).to_have_text(str(2**53 + 1))
    press(page, "It did not")
    expect(page.locator("#decided")).to_contain_text("You resolved")
    assert sent == [{"action": "resolve", "happened": False}]


def test_a_late_result_passes_the_output_guards(host, model):
    waiting = refund(host, model)
    model.answer = script("It went to the card 4111 1111 1111 1111.")
    host.http.post(f"/v1/approvals/{waiting['id']}", json={"action": "approve"}, headers=bearer("MEG"))
    late = host.http.get(f"/v1/runs/{waiting['run_id']}", headers=bearer("ANN")).json()
    assert late["status"] == "done" and "4111 1111" not in late["answer"]
    told = host.run("ANN", text="I want to talk to a person", conversation="c").json()["answer"]
    assert told.endswith(f"On your earlier request: {late['answer']}")


def test_every_kind_of_program_is_usable_and_its_markup_stays_text(echo, model, page):
    def reply_of(program, text, entry=None):
        put(host, program, entry)
        page.goto(host.url)
        reply = send(page, text)
        assert not page.locator("#log img, #log b").count()
        return reply

    pages = [Document("a", MARKUP, f"{PAGES['returns.md']} {MARKUP}", url="javascript:alert(1)")]
    index = index_of([*pages, Document("b", "Shipping", PAGES["shipping.md"], url="https://shop.example/ship")])
    router = Router(Encoder())
    router.fit(
        [dspy.Example(text=text, label=MARKUP + label) for label in ("rag", "orders") for text in MESSAGES[label]]
    )
    with hosted(echo) as host:
        hits = reply_of(Search(index), f"return shoes or shipping {MARKUP}")
        expect(hits.locator("li", has_text="Shoes")).to_contain_text(f"{MARKUP} score")
        assert [each.get_attribute("href") for each in hits.locator("a").all()] == ["https://shop.example/ship"]
        expect(reply_of(router, "Where is my order?")).to_contain_text(f"{MARKUP}ordersconfidence: ")
        model.answer = says(f"30 days {MARKUP}")
        answer = reply_of(Rag(index), SHOES, model.entry())
        expect(answer).to_contain_text(f"30 days {MARKUP}{MARKUP}")
        expect(answer.get_by_label("Sources")).to_contain_text("Shoes can be returned within 30 days.")
        model.answer = script(call("get_weather", city="<b>x</b>"))
        expect(reply_of(ToolCall(), "Weather?", model.entry()).locator(".call")).to_have_text(
            'get_weathercity"<b>x</b>"'
        )
