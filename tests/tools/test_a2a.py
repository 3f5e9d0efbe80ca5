"""Delegating to a remote agent that is made with the SDK alone."""

import json
from pathlib import Path

import pytest
from a2a import types
from a2a.helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette

import honed
from honed.core.errors import InputError
from honed.core.run import Caller
from honed.signatures.actions import Call, Observation, Step
from honed.tools.a2a import a2a_agent, peer
from honed.tools.endings import done
from honed.tools.errors import OutcomeUnknown, ToolError

from .servers import Front, serving
from hosting import hosted
from speaking import A2a, answer, ask, task_in
from support import agent_on, call, script, statuses


class Travel(AgentExecutor):
    async def execute(self, context, events):
        if (text := context.get_user_input()) == "hello":
            return await events.enqueue_event(new_text_message("Hello."))
        if not context.current_task:
            await events.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(events, context.task_id, context.context_id)
        steps = {"book": task.requires_input, "refuse": task.reject, "crash": task.failed}
        if text in steps:
            return await steps[text](task.new_agent_message([new_text_part("Shall I book it for 80 euros?")]))
        await task.add_artifact([new_text_part(f"You said {text}.")])
        return await task.complete()

    async def cancel(self, context, events):
        pass


@pytest.fixture(scope="module")
def lasting():
    card = types.AgentCard(name="travel", version="1", default_input_modes=["text/plain"])
    handler, front = DefaultRequestHandler(Travel(), InMemoryTaskStore(), card), Front()
    routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=True)]
    front.app, front.card = Starlette(routes=[*routes, *create_rest_routes(handler)]), card
    with serving(front) as front.url:
        yield front


@pytest.fixture
def travel(lasting):
    lasting.requests, lasting.answer, lasting.card.description = [], lambda request: None, "Books trips."
    offer(lasting, f"{lasting.url}/rpc")
    return lasting


def offer(front, url, binding="JSONRPC", version="1.0"):
    front.card.ClearField("supported_interfaces")
    front.card.supported_interfaces.add(url=url, protocol_binding=binding, protocol_version=version)


def sent(front):
    return [each for each in front.requests if each.rpc == "SendMessage"]


@pytest.mark.parametrize(
    "interface", [("/rpc", "JSONRPC", "1.0"), ("/rpc", "JSONRPC", "0.3"), ("", "HTTP+JSON", "1.0")]
)
def test_a_plain_agent_answers_asks_and_is_answered(travel, monkeypatch, interface):
    monkeypatch.setenv("TRAVEL_KEY", "travel-secret")
    offer(travel, travel.url + interface[0], *interface[1:])
    agent = a2a_agent("travel", travel.url, key_env="TRAVEL_KEY")
    assert (ask(agent, "hello"), ask(agent, "Oslo")) == ("Hello.", "You said Oslo.")
    question = ask(agent, "book")
    assert question.startswith("Not finished") and question.endswith("for 80 euros?")
    step = Step(turn=1, action=Call(name="travel"), effect="write", observation=Observation(status="ok", text=question))
    assert done([step]) == ["Begun, and not finished: travel()"]
    reply = {"task": task_in(question), "message": "yes"}
    assert agent.tools()[1].run(reply, Caller()) == "You said yes."
    with pytest.raises(ToolError, match="does not wait for a reply"):
        agent.tools()[1].run(reply, Caller())
    assert {each.headers["authorization"] for each in travel.requests} == {"Bearer travel-secret"}


@pytest.mark.parametrize("declared", [{"effect": "read"}, {"approval": "auto"}, {"approval": lambda message: "auto"}])
def test_a_model_never_replies_without_a_person(travel, server, declared):
    tools = a2a_agent("travel", travel.url).declare(**declared)
    task = task_in(ask(tools, "book"))
    replies = call("travel", message="Oslo"), call("travel_reply", task=task, message="yes"), "It is booked."
    paused = (agent := agent_on(server, [tools], *replies))(request=f"Go to Oslo, and say yes to {task}")
    assert (statuses(paused), paused.approvals[0].approver, len(sent(travel))) == (["ok", None], "caller", 2)
    assert agent.approve(paused.approvals[0].id).steps[1].observation.text == "You said yes."


def test_a_card_that_points_elsewhere_is_refused(travel):
    with serving(elsewhere := Front()) as url:
        offer(travel, url)
        with pytest.raises(InputError, match="points to another origin"):
            a2a_agent("travel", travel.url).tools()
        travel.answer = lambda request: (307, {"Location": url}, b"")
        with pytest.raises(InputError, match="is not followed"):
            a2a_agent("travel", travel.url).tools()
    assert not elsewhere.requests


def test_a_failure_says_whether_the_task_may_have_been_done(travel, monkeypatch):
    (agent := a2a_agent("travel", travel.url)).tools()
    for message, kind in (("refuse", ToolError), ("crash", OutcomeUnknown)):
        with pytest.raises(kind, match="80 euros"):
            ask(agent, message)
    monkeypatch.setattr(peer, "MAX_REPLY_BYTES", 1000)
    for status, body, kind in (
        (401, {}, ToolError),
        (429, {}, ConnectionError),
        (500, {}, OutcomeUnknown),
        (200, b"<html>", OutcomeUnknown),
        (200, {"result": {"message": {"parts": [{"text": "a" * 2000}]}}}, OutcomeUnknown),
        (200, {"error": {"code": -32602, "message": "No."}}, ToolError),
        (200, {"error": {"code": -32603, "message": "Oh."}}, OutcomeUnknown),
    ):
        travel.answer = lambda request, reply=(status, {}, body): reply
        with pytest.raises(kind):
            ask(agent, "Oslo")


def test_a_task_that_does_not_finish_in_time_is_cancelled(travel):
    (agent := a2a_agent("travel", travel.url, timeout=1)).tools()
    task = {"id": "t", "status": {"state": "TASK_STATE_WORKING"}}
    travel.answer = lambda request: (200, {}, {"result": {"task": task} if request.rpc == "SendMessage" else task})
    with pytest.raises(OutcomeUnknown, match="did not finish in time"):
        ask(agent, "Oslo")
    assert len(sent(travel)) == 1 and travel.requests[-1].rpc == "CancelTask"


def test_a_compile_sends_no_task_and_pins_the_card(travel, server, store):
    Path("tools.py").write_text(
        "from honed.tools.a2a import a2a_agent\n"
        f'travel = a2a_agent("travel", "{travel.url}").only("travel").declare(approval="auto")'
    )
    for name, places in (("train", range(12)), ("test", range(20, 24))):
        rows = [{"request": f"Go to gate {n}", "expected": [{"name": "travel", "arguments": {}}]} for n in places]
        Path(f"{name}.json").write_text(json.dumps(rows))
    heard = []

    def delegating(asked):
        heard.append(asked.text)
        acted = any(each["role"] == "tool" for each in asked.body["messages"])
        return script("It is arranged." if acted else call("travel", message="Oslo"))(asked)

    server.answer, data = delegating, {"train": "train.json", "test": "test.json"}
    settings = {"tools": "tools.py", "models": [server.entry()], "optimizer": "none"}
    honed.compile({"name": "trips", "program": "agent", "data": data, **settings})
    assert heard and not sent(travel)
    with hosted("trips/1") as host:
        first = (client := A2a(host)).send("Go to Oslo by the night train")
        assert answer(first) == "It is arranged." and len(sent(travel)) == 1
        travel.card.description, heard[:] = "Sells cars.", []
        assert "has changed" in answer(client.send("Go again", context_id=first.context_id))
    assert len(sent(travel)) == 1 and "by the night train" in heard[0]
