"""The agent's loop, on a scripted model."""

import json
import threading

import pytest

import honed
from honed.models.binding import Binding
from honed.programs.acting.claims import false_claim
from honed.signatures.actions import Call, Observation, Step

from support import Acts, Fault, agent_on, call, script, statuses


@honed.tool(effect="read", name="orders.look_up")
def look(order: str) -> str:
    """Find an order. It gives the state of the delivery."""
    return f"{order} has shipped"


@honed.tool(approval="auto")
def cancel_order(order: str) -> str:
    """Cancel an order."""
    return "Cancelled."


TOOLS = [look, cancel_order]


def looking(order):
    def answer(asked):
        return call(asked.offered[0], order=order)

    return answer


@pytest.mark.parametrize("name", ["server/m", "openai/gpt-4o-mini", "anthropic/claude-haiku-4-5", "ollama/m"])
def test_native_function_calling_is_used_where_the_model_has_it(server, name):
    server.capabilities = ["tools"]
    server.answer = lambda asked: (
        "It is on its way." if "shipped" in asked.text else call(asked.offered[0], "Check.", order="A")
    )
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
    result = agent_on(server, TOOLS, entry=server.entry(name))(request="Where is A?", history=history)
    assert (result.answer, result.status, result.reason) == ("It is on its way.", "done", "answered")
    assert result.steps[0].model_dump(exclude={"observation"}) == {
        "turn": 1,
        "thought": "Check.",
        "action": {"name": "orders.look_up", "arguments": {"order": "A"}},
        "effect": "read",
    }
    assert "." not in server.calls[0].offered[0]
    assert "Hello." in server.calls[0].text
    assert server.calls[1].text.count("id0") == (0 if name == "ollama/m" else 2)


@pytest.mark.parametrize("name", ["ollama/no-tools", "server/m"])
def test_without_it_each_step_is_held_to_a_schema(server, name):
    steps = [{"calls": [{"name": "orders.look_up", "arguments": {"order": "A"}}]}, {"calls": [], "answer": "Soon."}]
    agent = agent_on(server, TOOLS, *map(json.dumps, steps), entry=server.entry(name))
    if name == "server/m":
        agent.decide.act.binding = Binding(model=name, adapter="compact")
    assert agent(request="Where is A?").answer == "Soon."
    body = server.calls[0].body
    schema = body.get("format") or body["response_format"]["json_schema"]["schema"]
    names = [each["properties"]["name"]["const"] for each in schema["properties"]["calls"]["items"]["anyOf"]]
    assert (names, server.calls[0].offered) == (["orders.look_up", "cancel_order", "ask_user"], [])
    assert "A has shipped" in server.calls[1].last


def test_it_can_answer_with_no_tool_or_ask_for_what_is_missing(server):
    result = agent_on(server, TOOLS, "Hello!")(request="Hi")
    assert (result.answer, result.steps, len(server.calls)) == ("Hello!", [], 1)
    result = agent_on(server, TOOLS, call("ask_user", question="Which order?"))(request="Cancel it")
    assert (result.answer, result.status, result.reason, result.steps) == ("Which order?", "done", "asked", [])


def test_with_many_tools_the_model_sees_a_shortlist(server):
    topics = "weather flights hotels trains recipes stocks music films football chess poems taxes maps news jobs"
    tools = [
        honed.tool(name=f"get_{each}", description=f"Look up {each}.", effect="read")(lambda: "")
        for each in topics.split()
    ]
    agent = agent_on(server, tools, "No.")
    agent.decide.planner.shortlist.value = 4
    agent(request="Will it rain in Oslo tomorrow?")
    assert (len(server.calls[0].offered), server.calls[0].offered[0]) == (5, "get_weather")


def test_descriptions_are_knobs(server):
    reworded = honed.tool(name="find", effect="read", wordings="Track a parcel. Any parcel.")(look)
    agent = agent_on(server, [reworded], "No.")
    agent.decide.wordings["find"].value = agent.decide.wordings["find"].choices[1]
    agent.decide.planner.descriptions.value = "brief"
    agent(request="Hi")
    assert server.calls[0].body["tools"][0]["function"]["description"] == "Track a parcel."


def test_a_required_tool_comes_first(server):
    turns = Acts([("cancel_order", {"order": "A"})]), call("find", order="A"), "It has shipped."
    tools = [honed.tool(name="find", effect="read")(look), cancel_order]
    result = agent_on(server, tools, *turns, first_tool="find")(request="Cancel A")
    assert [step.action.name for step in result.steps] == ["find"]
    assert (server.calls[0].offered, server.calls[0].body["tool_choice"]) == (["find"], "required")
    assert agent_on(server, tools, "No need to look.", first_tool="find")(request="Hi").reason == "unverified"


def test_a_false_done_is_sent_back_once_and_never_reaches_the_user(server):
    result = agent_on(server, TOOLS, "I've cancelled it.", call("cancel_order", order="A"), "I've cancelled it.")(
        request="Cancel A"
    )
    assert (result.status, statuses(result)) == ("done", ["ok"])
    assert "no call did it" in server.calls[1].last
    result = agent_on(server, TOOLS, "Your order has been cancelled.")(request="Cancel A")
    assert (result.status, result.reason, result.answer) == (
        "stopped",
        "unverified",
        "I could not confirm that what you asked for was done.",
    )


@pytest.mark.parametrize(
    "reply",
    [
        "Your refund was processed.",
        "Refund issued!",
        "Ticket created: T-9.",
        "I went ahead and refunded it.",
        call("ask_user", question="I have refunded you. Anything else?"),
    ],
)
def test_other_ways_to_claim_a_deed_are_caught(server, reply):
    assert agent_on(server, TOOLS, reply)(request="Refund me").reason == "unverified"


def test_a_deed_of_an_earlier_turn_may_be_spoken_of(server):
    history = [{"role": "user", "content": "Cancel A"}, {"role": "assistant", "content": "Cancelled."}]
    assert agent_on(server, TOOLS, "Yes, I cancelled it.")(request="Did you?", history=history).reason == "answered"


def test_the_model_checks_a_claim_against_the_request(server):
    replies = script(
        call("cancel_order", order="A"), "I cancelled both.", call("cancel_order", order="B"), "I cancelled both."
    )

    def answer(asked):
        if "is_true" in asked.text:
            return json.dumps({"problem": "B is still open.", "is_true": 'order=\\"B' in asked.text})
        return replies(asked)

    server.answer = answer
    result = agent_on(server, TOOLS)(request="Cancel A and B")
    assert (result.answer, statuses(result)) == ("I cancelled both.", ["ok", "ok"])


@pytest.mark.parametrize(
    ("answer", "false"),
    [
        ("Done!", True),
        ("We have now cancelled it.", True),
        ("I opened the policy file.", False),
        ("I checked, and it has shipped.", False),
        ("Your refund has been issued, the record says.", False),
        ("I haven't cancelled it. Shall I?", False),
        ("Once you are done, restart.", False),
    ],
)
def test_reporting_what_a_read_found_is_no_false_claim(answer, false):
    read = Step(turn=1, action=Call(name="look"), observation=Observation(status="ok", text=""))
    assert bool(false_claim(answer, [read], ["cancel_order"])) == false


@pytest.mark.parametrize(
    ("limits", "reason", "calls"),
    [
        ({"steps": 3}, "max_steps", 3),
        ({"calls": 2}, "max_calls", 2),
        ({"tokens": 60}, "max_tokens", 2),
        ({"usd": 0.1}, "max_usd", 4),
    ],
)
def test_each_limit_stops_the_run_with_its_reason_and_what_was_found(server, limits, reason, calls):
    server.answer = lambda asked: call(asked.offered[0], order=f"A{len(server.calls)}")
    entry = server.entry(price={"input": 900, "output": 900})
    result = agent_on(server, TOOLS, entry=entry, limits=limits)(request="Look at everything")
    assert (result.status, result.reason, len(result.steps)) == ("stopped", reason, calls)
    assert f"A{calls} has shipped" in result.answer


def test_a_model_that_hangs_is_left_behind_at_the_time_limit(server):
    release = threading.Event()
    server.answer = lambda asked: release.wait(10) and "Late."
    assert agent_on(server, TOOLS, limits={"seconds": 0.3})(request="Hi").reason == "max_seconds"
    release.set()


def test_a_loop_is_stopped_and_polling_is_not(server):
    server.answer = looking("A")
    result = agent_on(server, TOOLS)(request="Where is A?")
    assert (result.reason, len(result.steps)) == ("loop", 2)
    progress = iter(range(10))
    poll = honed.tool(name="poll", effect="read")(lambda: next(progress))
    assert agent_on(server, [poll], *[call("poll")] * 4, "Ready.")(request="Wait").reason == "answered"


def test_25_copies_of_a_write_run_once(server):
    turn = Acts([("cancel_order", {"order": "A"})] * 25)
    result = agent_on(server, TOOLS, turn, "Bye.", limits={"calls": 30})(request="Cancel A")
    assert (statuses(result), result.answer) == (["ok"] + ["skipped"] * 24, "Bye.")


def test_when_the_model_fails_the_user_still_learns_what_was_done(server):
    result = agent_on(server, TOOLS, call("cancel_order", order="A"), Fault(500, {}))(request="Cancel A")
    assert (result.status, result.reason) == ("stopped", "model_error")
    assert 'Done: cancel_order(order="A")' in result.answer


def test_results_are_shortened_when_they_overflow_the_context(server):
    long = honed.tool(name="long", effect="read")(lambda: "word " * 700)
    overflow = Fault(400, {"error": {"message": "the request exceeds the available context size"}})
    assert agent_on(server, [long], call("long"), overflow, "Short.")(request="Go").answer == "Short."
    assert "the rest was cut" in server.calls[-1].text


@pytest.mark.parametrize(
    "inputs", [{"request": None}, {"request": "Hi", "history": "earlier"}, {"request": "x" * 100_001}]
)
def test_bad_input_is_refused_before_any_call(server, inputs):
    with pytest.raises(honed.HonedError):
        agent_on(server, TOOLS)(**inputs)
    assert not server.calls
