"""The wire formats, against a mock on loopback."""

import asyncio
import json
import time
from typing import Literal

import dspy
import pytest
from pydantic import ValidationError

from honed.core.budget import Budget, Limits
from honed.core.errors import BudgetReached, InputError
from honed.core.run import running
from honed.models.binding import Binding
from honed.models.entry import ModelEntry
from honed.models.errors import ModelError, ModelUnavailable, PromptTooLong
from honed.models.gateway import Gateway
from honed.models.tab import open_tab
from honed.programs.base import serve

from support import Fault, Server

OPENAI, ANTHROPIC, OLLAMA, OWN = NAMES = [
    "openai/gpt-4o-mini",
    "anthropic/claude-haiku-4-5",
    "ollama/tiny",
    "server/tiny",
]
every_format = pytest.mark.parametrize("name", NAMES)
ANSWER = '{"team": "it"}'

OVERFLOWS = {
    OPENAI: {"error": {"message": "Too long.", "type": "invalid_request_error", "code": "context_length_exceeded"}},
    ANTHROPIC: {"type": "error", "error": {"type": "invalid_request_error", "message": "prompt is too long: 9 > 8"}},
    OLLAMA: {"error": "the input length exceeds the context length"},
    OWN: {"error": {"code": 400, "message": "request (9 tokens) exceeds the available context size (8 tokens)"}},
}


class Triage(dspy.Signature):
    text: str = dspy.InputField()
    team: Literal["it", "hr"] = dspy.OutputField()


def triage(server, name=OWN, rules="", adapter="json", **settings):
    predictor = dspy.Predict(Triage)
    predictor.binding = Binding(model=name, adapter=adapter)
    return serve(predictor, Gateway([ModelEntry(**server.entry(name, **settings))], rules))


def in_turn(*replies):
    queue = list(replies)
    return lambda call: queue.pop(0) if len(queue) > 1 else queue[0]


@every_format
@pytest.mark.parametrize("adapter", ["json", "compact"])
def test_the_schema_and_the_rules_are_sent_and_the_reply_is_typed_and_metered(server, name, adapter):
    server.answer, events = in_turn(ANSWER), []
    with running(sink=events.append):
        assert triage(server, name, "Be kind.", adapter)(text="hi").team == "it"
    [call] = server.calls
    schema = {
        OPENAI: lambda body: body["response_format"]["json_schema"]["schema"],
        OWN: lambda body: body["response_format"]["json_schema"]["schema"],
        ANTHROPIC: lambda body: body["output_config"]["format"]["schema"],
        OLLAMA: lambda body: body["format"],
    }[name](call.body)
    assert schema["properties"]["team"]["enum"] == ["it", "hr"]
    assert call.path == {ANTHROPIC: "/v1/messages", OLLAMA: "/api/chat"}.get(name, "/v1/chat/completions")
    assert "Be kind." in call.text
    assert (events[0].usage.input_tokens, events[0].usage.output_tokens) == (20, 5)
    assert (events[0].usage.usd > 0) == (name in (OPENAI, ANTHROPIC))


def test_a_model_that_takes_no_schema_is_asked_for_json_in_the_prompt(server):
    server.answer = in_turn(ANSWER)
    assert triage(server, "anthropic/claude-3-haiku-20240307")(text="hi").team == "it"
    assert "output_config" not in server.calls[0].body


def test_openai_itself_is_spoken_to_through_its_responses_api(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    server.answer = in_turn(ANSWER)
    assert triage(server, OPENAI, url=None)(text="hi").team == "it"
    [call] = server.calls
    assert (call.path, call.headers["authorization"]) == ("/v1/responses", "Bearer sk-test")
    assert call.body["text"]["format"]["schema"]["required"] == ["team"]


@every_format
def test_a_rate_limit_is_retried_and_a_huge_retry_after_is_capped(server, name, monkeypatch):
    monkeypatch.setattr("honed.models.pacing.LONGEST_WAIT", 0.01)
    limited = Fault(429, {"error": {"type": "rate_limit_error", "message": "Slow down"}}, {"Retry-After": 3600})
    server.answer = in_turn(limited, limited, ANSWER)
    assert triage(server, name)(text="hi").team == "it"
    assert len(server.calls) == 3


@every_format
def test_retries_are_bounded_and_each_counts_against_the_budget(server, name):
    server.answer, budget = in_turn(Fault(500, {"error": {"message": "Oops"}})), Budget(Limits())
    with running(budget=budget), pytest.raises(ModelError, match="tried 3 times"):
        triage(server, name, retries=2)(text="hi")
    assert len(server.calls) == budget.calls == 3
    assert budget.usd == 0


@every_format
def test_an_overflow_is_reported_and_not_retried(server, name):
    server.answer = in_turn(Fault(400, OVERFLOWS[name]))
    with pytest.raises(PromptTooLong, match="Nothing was cut"):
        triage(server, name)(text="hi")
    assert len(server.calls) == 1


def test_ollama_is_told_not_to_cut_and_is_caught_if_it_does(server):
    server.answer, server.input_tokens = in_turn(ANSWER), 8192
    with pytest.raises(PromptTooLong):
        triage(server, OLLAMA)(text="hi")
    assert (server.calls[0].body["truncate"], server.calls[0].body["shift"]) == (False, False)


@every_format
def test_a_reply_that_was_cut_off_is_an_error_and_not_an_answer(server, name):
    server.answer, server.cut_off = in_turn('{"team": "it'), True
    with pytest.raises(ModelError, match="Raise max_tokens"):
        triage(server, name)(text="hi")


@every_format
def test_a_hung_server_times_out(server, name):
    server.answer = lambda call: time.sleep(1) or ANSWER
    with pytest.raises(ModelError, match=r"did not answer within 0\.1 seconds"):
        triage(server, name, timeout=0.1, retries=0)(text="hi")


@every_format
def test_a_server_that_is_down_is_named(server, name):
    server.stop()
    with pytest.raises(ModelUnavailable, match=f"{name} at http://127.0.0.1.* cannot be reached"):
        triage(server, name)(text="hi")


def test_a_refused_key_is_not_retried_or_shown(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-private")
    server.answer = in_turn(Fault(401, {"error": {"message": "Bad key sk-private"}}))
    with pytest.raises(ModelUnavailable) as refusal:
        triage(server, key_env="MY_KEY")(text="hi")
    assert "sk-private" not in str(refusal.value)
    assert [call.headers["authorization"] for call in server.calls] == ["Bearer sk-private"]


@every_format
def test_a_providers_key_is_not_sent_to_another_address(server, name, monkeypatch):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "VLLM_API_KEY"):
        monkeypatch.setenv(variable, "sk-private")
    server.answer = in_turn(ANSWER)
    triage(server, name)(text="hi")
    assert "sk-private" not in json.dumps(server.calls[0].headers)


def test_options_reach_the_server(server):
    server.answer = in_turn(ANSWER)
    triage(server, options={"chat_template_kwargs": {"enable_thinking": False}}, max_tokens=77)(text="hi")
    triage(server, OPENAI, options={"temperature": 0.25})(text="hi")
    triage(server, OLLAMA, options={"top_k": 3}, context=999)(text="hi")
    own, openai, ollama = (call.body for call in server.calls)
    assert (own["chat_template_kwargs"], own["max_tokens"]) == ({"enable_thinking": False}, 77)
    assert openai["temperature"] == 0.25
    assert (ollama["options"]["top_k"], ollama["options"]["num_ctx"]) == (3, 999)


def test_replies_are_reused_only_when_scoring_and_only_from_the_same_server(server, project):
    server.answer = in_turn(ANSWER)
    with Server() as other, open_tab("a compile") as tab, running(memo={}, tab=tab):
        other.answer = in_turn('{"team": "hr"}')
        assert [triage(each)(text="secret").team for each in (server, server, other)] == ["it", "it", "hr"]
    triage(server)(text="secret")
    assert sum("secret" in call.text for call in server.calls) == 2
    assert (project / ".honed/replies-v2.sqlite").stat().st_mode & 0o077 == 0


def test_a_call_that_could_go_past_the_money_is_never_sent(server):
    with running(budget=Budget(Limits(usd=0.001))), pytest.raises(BudgetReached, match="usd"):
        triage(server, price={"input": 1, "output": 10})(text="hi")
    assert server.calls == []


def test_a_module_cannot_bring_an_lm_that_escapes_the_gateway(server):
    with pytest.raises(InputError, match="sets its own LM"):
        triage(server)(text="hi", lm=dspy.LM("openai/other", api_base=server.url, api_key="x"))
    assert server.calls == []


def test_calls_work_under_asyncio_and_leave_no_global_state(server):
    server.answer, traced = in_turn(ANSWER), len(dspy.settings.trace)
    program = triage(server)
    assert asyncio.run(program.acall(text="hi")).team == "it"
    assert (dspy.settings.lm, dspy.settings.adapter, len(dspy.settings.trace), program.history) == (
        None,
        None,
        traced,
        [],
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "http://me:pw@127.0.0.1/v1"},
        {"url": "http://127.0.0.1/v1?key=1"},
        {"options": {"api_key": "x"}},
        {"options": {"extra_body": {"apiKey": "x"}}},
        {"key_env": "sk-1"},
    ],
)
def test_an_entry_cannot_hold_a_secret(settings):
    with pytest.raises(ValidationError, match="key_env"):
        ModelEntry(name=OPENAI, **settings)
