"""What a remote model sees of personal data, and what programs and tools get back."""

import json
import re
from typing import Literal

import dspy
import pytest
from dspy import lm15
from hypothesis import given, settings
from hypothesis import strategies as st

import honed
from honed.core.run import listening, running
from honed.models.binding import Binding
from honed.models.encoding import encoder_entry, open_encoder
from honed.models.entry import ModelEntry
from honed.models.finder import Finder
from honed.models.gateway import Gateway
from honed.models.placeholders import Placeholders
from honed.models.streaming import streamed
from honed.models.tab import open_tab
from honed.models.veil import Veil, hidden
from honed.programs.base import gateway_of, serve

from support import READER, Fault, agent_on, call, script

ANTHROPIC, OWN = "anthropic/claude-haiku-4-5", "server/tiny"
every_format = pytest.mark.parametrize("name", ["openai/gpt-4o-mini", ANTHROPIC, "ollama/tiny", OWN])
ANN, BOB, SECRET = "ann@example.com", "bob@example.com", 'pä"ss\\w0rd'
PATTERNS = {"email": r"(\w+@example\.com)", "secret": r"password:? (\S+)", "card number": r"\b(4\d{15})\b"}


def find(text):
    return [(*found.span(1), kind) for kind, pattern in PATTERNS.items() for found in re.finditer(pattern, text)]


def asker(entry, signature="question -> answer", adapter="compact", rules="", hide=find):
    predictor, entry = dspy.Predict(signature), ModelEntry.model_validate(entry)
    predictor.binding = Binding(model=entry.name, adapter=adapter)
    return serve(predictor, Gateway([entry], rules, hide=hide))


def request(*messages):
    return lm15.Request("model", tuple(lm15.Message.user(m) if isinstance(m, str) else m for m in messages))


@every_format
@pytest.mark.parametrize("adapter", ["compact", "json"])
def test_the_model_sees_placeholders_and_the_program_and_its_listener_see_values(server, name, adapter):
    said, pieces = "Sent [SECRET_1] to [EMAIL_2], not email_1", []
    server.answer = script(said if adapter == "compact" else json.dumps({"answer": said}))
    predictor = asker(server.entry(name), adapter=adapter)
    question = f"I am {ANN}, password {SECRET} so send {SECRET} to {BOB} and {ANN}"
    with listening() as heard, streamed(predictor, "answer", pieces.append):
        answer = predictor(question=question).answer
    assert answer == predictor(question=question).answer == "".join(pieces) == f"Sent {SECRET} to {BOB}, not {ANN}"
    assert len(pieces) > 4
    for sent in (server.calls[0].text, server.calls[1].text, json.dumps(heard[0].inputs)):
        assert "I am [EMAIL_1], password [SECRET_1] so send [SECRET_1] to [EMAIL_2] and [EMAIL_1]" in sent


@every_format
def test_a_choice_among_values_is_hidden_in_the_schema_too(server, name):
    class Pick(dspy.Signature):
        question: str = dspy.InputField()
        email_1: Literal["ann@example.com", "bob@example.com"] = dspy.OutputField()

    server.answer = script('{"email_1": "[EMAIL_3]"}')
    assert asker(server.entry(name), Pick)(question="Who?").email_1 == BOB
    assert '"enum": ["[EMAIL_2]", "[EMAIL_3]"]' in server.calls[0].text


@every_format
def test_tools_get_real_values_and_their_calls_and_results_go_back_hidden(server, name):
    asked, server.capabilities = [], ["tools"]

    @honed.tool(effect="read")
    def manager_of(person: str, office: Literal["hq@example.com", "none"] = "none") -> dict:
        asked.append((person, office))
        return {"note": f"Write to\n{BOB}"}

    replies = call("manager_of", "For [EMAIL_2].", person="[EMAIL_2]", office="[EMAIL_1]"), "It is [EMAIL_3]."
    agent = agent_on(server, [manager_of], *replies, entry=server.entry(name))
    gateway_of(agent).hide = find
    assert agent(request=f"Who manages {ANN}?").answer == f"It is {BOB}."
    assert asked == [(ANN, "hq@example.com")]
    assert not any("example.com" in each.text for each in server.calls)


def test_signed_reasoning_goes_back_unchanged_and_still_means_the_same(server):
    thinking = {"type": "thinking", "thinking": "Look up [EMAIL_1].", "signature": "sealed"}
    use = {"type": "tool_use", "id": "id0", "name": "look", "input": {"person": "[EMAIL_1]"}}
    first = Fault(200, {"type": "message", "role": "assistant", "content": [thinking, use], "stop_reason": "tool_use"})

    @honed.tool(effect="read")
    def look(person: str) -> str:
        return f"{BOB} manages {person}"

    agent = agent_on(server, [look], first, "[EMAIL_2]", entry=server.entry(ANTHROPIC))
    gateway_of(agent).hide = find
    assert agent(request=f"Who manages {ANN}?").answer == BOB
    thought, made = server.calls[1].body["messages"][1]["content"]
    assert (thought, made["input"]) == (thinking, use["input"])


def test_reasoning_with_a_real_value_is_hidden_or_if_signed_left_out():
    seal = (lm15.ContinuationState("anthropic", "thinking_signature", {"signature": "sealed"}),)
    parts = lm15.ThinkingPart(ANN, seal), lm15.ThinkingPart(ANN), lm15.ToolCallPart("1", "look", {"who": ANN}, seal)
    sent = Veil(request(ANN, lm15.Message("assistant", parts)), Finder(find)).request.messages[1]
    assert sent.parts == (lm15.ThinkingPart("[EMAIL_1]"), lm15.ToolCallPart("1", "look", {"who": "[EMAIL_1]"}, seal))


def test_arguments_are_hidden_by_their_key_as_keys_and_as_numbers():
    given = {"password": "hunter22", "card": 4111111111111111, "count": 3, "roles": {ANN: [True, None]}}
    made = lm15.Message("assistant", (lm15.ToolCallPart("1", "save", given),))
    sent = Veil(request("Use hunter22.", made), Finder(find)).request
    assert sent.messages[0].text == "Use [SECRET_1]."
    assert sent.messages[1].parts[0].input == {
        "password": "[SECRET_1]",
        "card": "[CARD_NUMBER_1]",
        "count": 3,
        "roles": {"[EMAIL_1]": [True, None]},
    }


def test_the_rules_and_a_placeholder_that_the_user_typed_are_left_alone(server):
    server.answer = script("[EMAIL_1] email_2 [EMAIL_3] [EMAIL_4]")
    predictor = asker(server.entry(), rules=f"Complaints go to {BOB}, never [Email 2].")
    assert predictor(question=f"Is [EMAIL_1] {ANN}?").answer == f"[EMAIL_1] email_2 {ANN} [EMAIL_4]"
    assert (BOB in server.calls[0].text, server.calls[0].last) == (True, "Question: Is [EMAIL_1] [EMAIL_3]?")


def test_a_stored_reply_gives_each_request_its_own_value(server, project):
    server.answer, predictor = script("To [EMAIL_1]"), asker(server.entry())
    with open_tab("a compile") as tab, running(memo={}, tab=tab):
        assert [predictor(question=each).answer for each in (ANN, BOB)] == [f"To {ANN}", f"To {BOB}"]
    assert b"example.com" not in (project / ".honed/replies-v2.sqlite").read_bytes()


def test_the_teacher_is_veiled_until_hide_is_unset_and_an_embedded_model_never(server):
    gateway = Gateway([ModelEntry(name=READER, max_tokens=2)], teacher=ModelEntry(**server.entry()), hide=find)
    with listening() as heard:
        gateway.teacher_lm(ANN)
        gateway.lm(READER)(ANN)
        gateway.hide = None
        gateway.teacher_lm(ANN)
    assert [ANN in json.dumps(each.inputs) for each in heard if each.kind == "lm"] == [False, True, True]


def test_a_hosted_encoder_gets_queries_hidden_and_documents_as_they_are(server, project, monkeypatch):
    monkeypatch.setenv("HONED_CACHE", str(project))
    server.answer = script(Fault(200, {"data": [{"embedding": [1.0, 0.0]}]}))
    encoder = open_encoder(encoder_entry(server.entry(), project))
    with Gateway([], hide=find).serving():
        encoder.encode([f"Mail of {ANN}"])
        encoder.encode([BOB], "document")
    assert [each.body["input"] for each in server.calls[-2:]] == [["Mail of [EMAIL_1]"], [BOB]]


def test_a_text_is_searched_once(server):
    searched = []
    predictor = asker(server.entry(), hide=lambda text: searched.append(text) or find(text))
    for question in (ANN, BOB, ANN):
        predictor(question=question)
    assert len(searched) == len(set(searched)) == 3


@pytest.mark.parametrize(
    ("text", "spans", "sent"),
    [
        ("Al: Also ask Al.", [(0, 2)], "[NAME_1]: Also ask [NAME_1]."),
        ("Al: Also ask Al.", [(4, 6)], "Al: [NAME_1] ask Al."),
        ("王伟hi, 王伟", [(0, 2)], "[NAME_1]hi, [NAME_1]"),
        ("Ann Lee Jones, Lee Jones", [(0, 7), (4, 13)], "[NAME_1], [NAME_3]"),
        ("EMAIL NAME 9", [(0, 5), (6, 10), (11, 11)], "[NAME_1] [NAME_2] 9"),
    ],
)
def test_short_and_overlapping_values_are_hidden_whole(text, spans, sent):
    assert hidden(text, Finder(lambda _: [(*span, "name") for span in spans])) == sent


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("[card_number_1], [Card Number 1], CARD\\_NUMBER\\_1 or (card_number_1).", 'a"b, a"b, a"b or (a"b).'),
        ("card number 1, CARD_NUMBER_12, xCARD_NUMBER_1", "card number 1, CARD_NUMBER_12, xCARD_NUMBER_1"),
        ('{"a": "x\\nCARD_NUMBER_1"} "[CARD_NUMBER_1]"', '{"a": "x\\na\\"b"} "a"b"'),
        (json.dumps({"a": json.dumps(["[CARD_NUMBER_1]"])}), json.dumps({"a": json.dumps(['a"b'])})),
    ],
)
def test_a_placeholder_is_known_however_the_model_writes_it(said, meant):
    assert Placeholders([('a"b', "card number")], "").restore(said) == meant


@settings(max_examples=25)
@given(st.text(min_size=6).filter(lambda text: "\\" not in text[0] + text[-1]), st.booleans(), st.integers(1, 2))
def test_a_value_is_hidden_inside_json_and_comes_back_as_valid_json(value, ascii_only, depth):
    def wrapped(text, ascii_only):
        for _ in range(depth):
            text = json.dumps({"k": f"<{text}>"}, ensure_ascii=ascii_only)
        return text

    names = Placeholders([(value, "name")], "")
    assert names.hide(wrapped(value, ascii_only)) == wrapped("[NAME_1]", False)
    assert names.restore(wrapped("[NAME_1]", False)) == wrapped(value, False)


@given(st.lists(st.sampled_from(["[", "]", " ", "EMAIL_1", "[EMAIL_1]", "email", "\\_", "1", "2", '{"', '"', "\\n"])))
def test_nothing_that_is_shown_of_an_unfinished_reply_is_taken_back(pieces):
    names, text = Placeholders([(SECRET, "email"), (BOB, "email")], ""), "".join(pieces)
    assert all(names.restore(text).startswith(names.restore_begun(text[:at])) for at in range(len(text) + 1))


def test_a_demos_placeholder_is_never_restored_to_the_live_users_value_nor_shown(server):
    server.answer, pieces = script("I wrote to [EMAIL_2]. I also wrote to [EMAIL_1] today."), []
    predictor = asker(server.entry())
    predictor.demos = [dspy.Example(question="I am [EMAIL_1]", answer="I wrote to [EMAIL_1].")]
    gateway_of(predictor).taught_placeholders = True
    with streamed(predictor, "answer", pieces.append):
        assert predictor(question=f"I am {ANN}").answer == f"I wrote to {ANN}."
    assert "I am [EMAIL_2]" in server.calls[0].last and "EMAIL" not in "".join(pieces)
