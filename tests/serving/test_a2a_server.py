"""A served program as the official A2A client meets it."""

import asyncio
import threading
from pathlib import Path

import dspy
import pytest
from a2a import types
from a2a.helpers import get_artifact_text, get_message_text, new_url_part
from a2a.utils import errors

from honed.app.serving import a2a_store, a2a_work
from honed.signatures.actions import Turn

from chatting import put
from hosting import at_once, bearer, eventually, hosted
from shop import says
from speaking import A2a, answer, keys, outputs, request, state, waiting
from support import call, cli, script


@pytest.fixture
def host(shop, monkeypatch):
    with hosted(shop, keys=keys(monkeypatch), about="Sells shoes.") as running:
        yield running


def propose(client, model, verb):
    model.answer = script(call(f"{verb.lower()}_order", order_id="7777"), "That is settled.")
    task = client.send(f"{verb} order 7777")
    assert state(task) == "input_required" and waiting(task)[0]["arguments"] == {"order_id": "7777"}
    return task


def test_the_card_needs_no_key_and_points_to_the_host_that_was_used(host):
    headers = {"Host": "localhost:8443", "X-Forwarded-Proto": "https"}
    card = host.http.get("/.well-known/agent-card.json", headers=headers).json()
    assert {each["url"] for each in card["supportedInterfaces"]} == {card["url"]} == {"https://localhost:8443/a2a"}
    assert card["securitySchemes"]["key"]["httpAuthSecurityScheme"] == {"scheme": "bearer"}
    assert [each["id"] for each in card["skills"]] == ["answer", "act", "converse"] and "refund" not in str(card)
    assert card["description"] == "Sells shoes."
    assert host.http.post("/a2a", json={}).status_code == 401


@pytest.mark.parametrize("old", [False, True])
def test_the_official_client_holds_a_conversation(host, model, old):
    ann, model.answer = A2a(host, "ANN", old), says("30 days")
    events = A2a(host, "ANN", old, streaming=True).events("How long do I have to return shoes?")
    pieces = [each.artifact_update.artifact for each in events if each.artifact_update.artifact.name == "answer"]
    assert "".join(map(get_artifact_text, pieces)) == "30 days" and state(events[-1].status_update) == "completed"
    first = ann.get(events[0].task)
    assert answer(first) == "30 days" and outputs(first)["citations"][0]["doc_id"] == "returns.md"
    ann.send("My order number is 48213", context_id=first.context_id)
    assert "48213" in answer(ann.send("What is my order number?", context_id=first.context_id))
    assert "48213" not in answer(A2a(host, "BOB", old).send("What is my order number?", context_id=first.context_id))


def test_a_plain_yes_confirms_the_caller_s_own_write_once(host, model):
    task = propose(ann := A2a(host, "ANN"), model, "Cancel")
    assert state(ann.send("yes, but not today", on=task)) == "input_required" and not Path("cancelled.txt").exists()
    for _ in range(2):
        done = ann.send("yes", on=task, message_id="once")
        assert (state(done), answer(done)) == ("completed", "That is settled.")
    assert Path("cancelled.txt").read_text() == "7777\n"
    assert "earlier request" not in answer(ann.send("thanks a lot", context_id=task.context_id))


def test_a_role_s_write_needs_a_data_part_and_the_role(host, model):
    ann, boss = A2a(host, "ANN"), A2a(host, "BOSS")
    refused = ann.send({"action": "approve"}, on=propose(ann, model, "Refund"))
    assert state(refused) == "input_required" and "Only someone with" in get_message_text(refused.status.message)
    with pytest.raises(errors.TaskNotCancelableError):
        ann.cancel(refused)
    task = propose(boss, model, "Refund")
    assert state(boss.send("yes", on=task)) == "input_required" and not Path("refunded.txt").exists()
    with pytest.raises(errors.InvalidParamsError, match="one that waits"):
        boss.send({"action": "approve", "approval": waiting(refused)[0]["id"]}, on=task)
    assert state(boss.send({"action": "approve", "edit": {"order_id": "7778"}}, on=task)) == "completed"
    assert Path("refunded.txt").read_text() == "7778\n"


def test_a_task_shows_what_somebody_else_decided(host, model):
    task = propose(ann := A2a(host, "ANN"), model, "Refund")
    host.http.post(f"/v1/approvals/{waiting(task)[0]['id']}", json={"action": "approve"}, headers=bearer("BOSS"))
    assert (state(late := ann.get(task)), answer(late)) == ("completed", "That is settled.")


def test_a_yes_does_not_confirm_a_write_that_its_sender_has_not_seen(host, model):
    task = propose(ann := A2a(host, "ANN"), model, "Refund")
    model.answer = script(call("cancel_order", order_id="7777"), "That is settled.")
    host.http.post(f"/v1/approvals/{waiting(task)[0]['id']}", json={"action": "approve"}, headers=bearer("BOSS"))
    assert waiting(ann.send("yes", on=task))[0]["name"] == "cancel_order" and not Path("cancelled.txt").exists()


def test_a_waiting_task_outlives_its_server_and_is_nobody_else_s(shop, model, monkeypatch):
    with hosted(shop, keys=keys(monkeypatch)) as first:
        confirmed, approved, forgotten = (propose(A2a(first, "ANN"), model, v) for v in ("Cancel", "Refund", "Refund"))
    assert cli("approve", waiting(approved)[0]["id"], "--role", "manager").exit_code == 0
    with hosted(shop, keys=keys(monkeypatch)) as second:
        ann, boss = A2a(second, "ANN"), A2a(second, "BOSS")
        for _ in ("in the journal", "in memory"):
            for attempt in (boss.get, boss.cancel, lambda task: boss.send({"action": "approve"}, on=task)):
                with pytest.raises(errors.TaskNotFoundError):
                    attempt(forgotten)
            assert not boss.list().tasks
            assert {each.id for each in ann.list().tasks} == {confirmed.id, forgotten.id}
        assert (state(done := ann.send("yes", on=confirmed)), done.context_id) == ("completed", confirmed.context_id)
        assert answer(ann.get(approved)) == "That is settled."
        cli("forget", waiting(forgotten)[0]["id"].partition("-")[0])
        with pytest.raises(errors.TaskNotFoundError):
            ann.get(forgotten)


def test_cancelling_a_task_withdraws_its_write(host, model):
    task = propose(ann := A2a(host, "ANN"), model, "Cancel")
    assert state(ann.cancel(task)) == state(ann.get(task)) == "canceled"
    assert not host.http.get("/v1/approvals", headers=bearer("ANN")).json()["approvals"]


def test_a_task_that_is_cancelled_while_its_model_thinks_proposes_no_write(host, model):
    thinking, cancelled = threading.Event(), threading.Event()

    def slowly(asked):
        thinking.set()
        cancelled.wait(20)
        return call("refund_order", order_id="7777")

    model.answer, ann = slowly, A2a(host, "ANN", polling=True)
    task = ann.send("Refund order 7777")
    assert thinking.wait(20) and state(ann.cancel(task)) == "canceled"
    cancelled.set()
    eventually(lambda: not host.service.pending)
    assert not host.http.get("/v1/approvals", headers=bearer("BOSS")).json()["approvals"]


def test_an_agent_s_question_is_answered_on_its_task(host, model):
    ann, model.answer = A2a(host, "ANN"), script(call("ask_user", question="Which order is it?"))
    task = ann.send("I want to cancel my order")
    assert (state(task), get_message_text(task.status.message)) == ("input_required", "Which order is it?")
    model.answer = script(call("cancel_order", order_id="7777"), "That is settled.")
    assert waiting(ann.send("7777", on=task))[0]["name"] == "cancel_order"
    assert state(ann.send("yes", on=task)) == "completed" and Path("cancelled.txt").exists()


def test_data_gives_typed_inputs_and_bad_requests_are_explained(echo):
    with hosted(echo) as host:
        client = A2a(host)
        done = client.send("a", {"times": 2})
        assert answer(client.send({"text": "a", "times": 2})) == answer(done) == "aa"
        failed = client.send("fail")
        assert state(failed) == "failed" and "/srv/private" not in str(failed)
        with pytest.raises(errors.InvalidParamsError, match="This program needs: text"):
            client.send({"times": 2})
        with pytest.raises(errors.ContentTypeNotSupportedError):
            client.send(new_url_part(f"{host.url}/health"))
        with pytest.raises(errors.UnsupportedOperationError):
            client.send("more", on=done)
        with pytest.raises(errors.PushNotificationNotSupportedError):
            A2a(host, push_notification_config=types.TaskPushNotificationConfig(url=host.url)).send("a")


def test_a_first_message_that_is_sent_again_starts_no_second_task(echo):
    with hosted(echo) as host:
        client = A2a(host)
        tasks = [*at_once(lambda _: client.send("jot", message_id="1"), range(3)), client.send("jot", message_id="1")]
        assert {(each.id, each.context_id, answer(each)) for each in tasks} == {
            (tasks[0].id, tasks[0].context_id, "jot")
        }
        assert answer(client.send("other words", message_id="1")) == "other words"
    assert Path("notes.txt").read_text() == "1 jot\n"


@pytest.fixture
def pair(echo, monkeypatch):
    monkeypatch.setenv("HONED_STORE", "sqlite:///shared.sqlite")
    with hosted(echo, traces="off") as one, hosted(echo, traces="off") as two:
        yield one, two
        Path("go").touch()


def test_a_task_is_followed_from_another_server_and_fails_if_its_own_has_died(pair, monkeypatch):
    async def follow(task):
        async with A2a(pair[1], streaming=True).client() as client:
            first = await anext(events := client.subscribe(types.SubscribeToTaskRequest(id=task.id)))
            Path("go").touch()
            return first.task, [each async for each in events]

    first, (text, _, last) = asyncio.run(follow(A2a(pair[0], polling=True).send("wait")))
    assert (state(first), state(last.status_update)) == ("working", "completed")
    assert get_artifact_text(text.artifact_update.artifact) == "wait"
    Path("go").unlink()
    # Its time is over from the start, as it would be after its server's death.
    monkeypatch.setattr(a2a_work, "LAST_SECONDS", -1000)
    lost = A2a(pair[1]).get(A2a(pair[0], polling=True).send("wait"))
    assert state(lost) == "failed" and "has stopped" in get_message_text(lost.status.message)


def test_a_user_s_words_are_shared_only_as_a_program_s_history_and_without_secrets(pair):
    class Recall(dspy.Module):
        def forward(self, text: str, history: list[Turn] | None = None):
            return dspy.Prediction(answer=" | ".join(each.content for each in history or ()) or "Hi")

    one, two = map(A2a, pair)
    assert "unsaid" not in str(two.get(one.send({"text": "unsaid", "times": 0})))
    for host in pair:
        put(host, Recall())
    one.send("I am in Leeds and my password is hunter2", context_id="c")
    told = answer(two.send("Where am I?", context_id="c"))
    assert told.startswith("I am in Leeds") and told.endswith("| Hi") and "hunter2" not in told


def test_work_ends_when_it_is_cancelled_or_its_client_leaves(echo):
    async def leave():
        async with A2a(host, streaming=True).client() as client:
            await anext(events := client.send_message(request("wait")))
            await asyncio.to_thread(eventually, lambda: host.service.pending)
            await events.aclose()

    with hosted(echo, limits={"threads": 1, "queue": 0}) as host:
        task = (client := A2a(host, polling=True)).send("wait")
        eventually(lambda: host.service.pending)
        with pytest.raises(errors.A2AError, match="429"):
            client.send("a")
        assert (state(client.get(task)), state(client.cancel(task))) == ("working", "canceled")
        eventually(lambda: not host.service.pending)
        asyncio.run(leave())
        eventually(lambda: not host.service.pending)
        assert [state(each) for each in client.list().tasks] == ["canceled", "canceled"]


def test_only_the_latest_tasks_are_kept_and_they_are_listed_in_pages(echo, monkeypatch):
    monkeypatch.setattr(a2a_store, "MOST_TASKS", 3)
    with hosted(echo) as host:
        client = A2a(host)
        tasks = [client.send(text, context_id=text[0]) for text in ("a1", "a2", "b3", "a4")]
        first = client.list(page_size=2)
        rest = client.list(page_size=2, page_token=first.next_page_token)
        assert [each.id for each in (*first.tasks, *rest.tasks)] == [each.id for each in tasks[:0:-1]]
        assert [answer(each) for each in client.list(context_id="a", include_artifacts=True).tasks] == ["a4", "a2"]
