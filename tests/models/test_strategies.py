"""Votes, trees and refinements, on any predictor."""

import json
import threading

import dspy
import pytest

import honed
from honed.bundles.spec import Spec
from honed.core.budget import Budget, Limits
from honed.core.errors import BudgetReached, Cancelled
from honed.core.run import listening, running
from honed.data.rows import Row
from honed.evaluation.records import predict
from honed.models.binding import Binding, Effort
from honed.models.entry import ModelEntry
from honed.models.errors import ModelError
from honed.models.gateway import Gateway
from honed.models.strategies.agreeing import agree, normal
from honed.models.streaming import streamed
from honed.models.tab import open_tab
from honed.programs.base import gateway_of, serve
from honed.signatures.actions import Call

from support import CHAT, READER, Acts, Fault, agent_on, call, script

LONG = "Open the settings page, choose security, and then press the button to reset your password"


def thinker(entry, use, signature="question -> answer: int", rules="", **effort):
    predictor = dspy.Predict(signature)
    predictor.strategy = honed.Strategy(use=use, **effort)
    return serve(predictor, Gateway([ModelEntry.model_validate(entry)], rules))


def samples(*answers):
    """A model whose nth sample has the nth answer. None is a reply that cannot be read."""

    def answer(asked):
        said = answers[asked.body.get("seed", 0)]
        return "Hm." if said is None else json.dumps({"reasoning": f"Surely {said}.", "answer": said})

    return answer


def wants(asked):
    return [*asked.body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties", ())]


def confidences(events):
    return {each.confidence for each in events if each.kind == "lm"}


@pytest.mark.parametrize(
    ("answers", "chosen", "calls", "agreement"),
    [
        ((7, 7, 7, 1, 1), 7, 3, 1.0),
        ((1, 7, 7, 7, 1), 7, 4, 0.75),
        ((1, 7, 2, 7, 3), 7, 5, 0.4),
        ((1, 2, 3, 4, 5), 1, 5, 0.2),
        ((None, 7, None, 7, 1), 7, 4, 0.5),
        ((None, None, None, None, 7), 7, 5, 0.2),
    ],
)
def test_a_vote_stops_once_settled_and_is_as_sure_as_its_agreement(server, answers, chosen, calls, agreement):
    server.answer = samples(*answers)
    with listening() as heard:
        said = thinker(server.entry(), "vote")(question="?")
    assert (said.answer, said.reasoning, len(server.calls)) == (chosen, f"Surely {chosen}.", calls)
    assert confidences(heard) == {agreement}


def test_a_vote_fails_only_if_every_sample_does_and_does_not_repeat_a_refused_prompt(server):
    server.answer = samples(*[None] * 5)
    with pytest.raises(dspy.AdapterParseError):
        thinker(server.entry(), "vote")(question="?")
    server.calls, server.answer = [], script(Fault(400, {"error": {"message": "No."}}))
    with pytest.raises(ModelError):
        thinker(server.entry(), "vote")(question="?")
    assert len(server.calls) == 3


def test_samples_are_asked_for_at_once_and_differ_whatever_the_entrys_temperature(server):
    all_there = threading.Barrier(3, timeout=20)
    server.answer = lambda asked: (all_there.wait(), samples(7, 7, 7)(asked))[1]
    assert thinker(server.entry(options={"temperature": 0}), "vote")(question="?").answer == 7
    assert sorted(each.body["temperature"] for each in server.calls) == [0, 0.7, 0.7]


@pytest.mark.parametrize("name", ["openai/gpt-5-mini", "anthropic/claude-haiku-4-5"])
def test_a_hosted_model_is_sent_no_option_that_it_may_refuse(server, name):
    server.answer = samples(7)
    assert thinker(server.entry(name), "vote")(question="?").answer == 7
    assert [each.body.keys() & {"seed", "temperature"} for each in server.calls] == [set()] * 3


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("The Hague.", " hague", True),
        ("1,200.50", "1200.5", True),
        ("-5", "5", False),
        ("3.5", "35", False),
        ("007", "7", False),
        ("C++", "C#", False),
        (3, 3.0, True),
        ([1, 2], [2, 1], False),
        ('{"a": 1, "b": "X"}', '{"b": "x", "a": 1}', True),
        ([Call(name="a"), Call(name="b")], [Call(name="b"), Call(name="a")], True),
        ([Call(name="a", arguments={"n": 1})], [Call(name="a", arguments={"n": 2})], False),
        (LONG, LONG.replace("press", "click"), True),
        (LONG, LONG.replace("then", "do not"), False),
        (f"{LONG} within 5 days", f"{LONG} within 6 days", False),
        ({"team": "it", "why": LONG}, {"team": "IT", "why": "a b c d e f g h i j k"}, True),
        ({"team": "it", "why": LONG}, {"team": "hr", "why": LONG}, False),
    ],
)
def test_votes_compare_what_is_said_and_not_how(one, other, same):
    assert agree(normal(one), normal(other)) == same


def test_of_texts_that_all_differ_the_most_typical_is_chosen_and_only_it_is_streamed(server):
    server.answer, pieces = samples("Call us", f"{LONG} in 1 day", f"{LONG} in 2 days"), []
    predictor = thinker(server.entry(), "vote", "question -> answer", samples=3)
    with streamed(predictor, "answer", pieces.append):
        predictor(question="?")
    assert pieces == [f"{LONG} in 1 day"]


@pytest.mark.parametrize(("answers", "expected"), [((1, 7, 7), 7), ((1, 2, 7), 99)])
def test_a_cascade_goes_by_a_votes_agreement(server, answers, expected):
    server.answer = lambda asked: samples(*answers if asked.body["model"] == "small" else [99] * 3)(asked)
    server.logprob = lambda asked: -5.0
    predictor, large = dspy.Predict("question -> answer: int"), Binding(model="server/large", adapter="json")
    small = Binding(model="server/small", adapter="json", fallback=large, threshold=0.6)
    predictor.binding = small.using("vote", Effort(samples=3))
    serve(predictor, Gateway([ModelEntry(**server.entry(name)) for name in small.models]))
    assert predictor(question="?").answer == expected


def test_stored_samples_come_back_each_as_itself_with_their_cost(server):
    server.answer, predictor = samples(1, 7, 2, 7, 3), thinker(server.entry(), "vote")
    gateway_of(predictor).models["server/scripted"].assume_identity("scripted")
    records = []
    for _ in range(2):
        with open_tab("resumed") as tab, running(tab=tab):
            records.append(predict(predictor, Row({"question": "?"}, {})))
        server.answer = samples(*[0] * 5)
    assert [(each.prediction.answer, each.usage.calls, len(each.trace)) for each in records] == [(7, 5, 1)] * 2
    assert len(server.calls) == 5 and records[1].seconds > 0


@pytest.mark.parametrize("use", ["vote", "tree", "refine"])
def test_a_budget_or_a_cancellation_stops_a_strategy_midway(server, use):
    server.answer, predictor = samples(1, 2, 3), thinker(server.entry(), use)
    with running(budget=Budget(Limits(calls=1))), listening() as heard, pytest.raises(BudgetReached):
        predictor(question="?")
    assert len(server.calls) == sum(each.usage.calls for each in heard) == 1
    with running() as run, pytest.raises(Cancelled):
        server.answer = lambda asked: run.cancelled.set() or samples(1, 2, 3)(asked)
        predictor(question="?")


def critic(grades, *drafts):
    """A model that writes these drafts in turn, and grades each as given."""
    write = script(*(each if isinstance(each, Fault) else json.dumps({"answer": each}) for each in drafts))

    def answer(asked):
        if "grade" not in wants(asked):
            return write(asked)
        grade = next(grade for draft, grade in grades.items() if f'"answer": "{draft}"' in asked.last)
        return json.dumps({"criticism": "Too curt.", "grade": grade})

    return answer


@pytest.mark.parametrize(
    ("grades", "drafts", "chosen", "calls"),
    [
        ({"A": "excellent"}, "A", "A", 2),
        ({"A": "poor", "B": "excellent"}, "AB", "B", 4),
        ({"A": "poor", "B": "fair", "C": "good"}, "ABCD", "C", 6),
        ({"A": "fair", "B": "poor"}, "AB", "A", 4),
        ({"A": "fair", "B": "fair"}, "AB", "A", 4),
        ({"A": "poor", "B": "unreadable"}, "AB", "A", 4),
        ({"A": "poor"}, ["A", Fault(400, {"error": {"message": "No."}})], "A", 3),
    ],
)
def test_a_revision_is_kept_only_if_it_is_graded_higher(server, grades, drafts, chosen, calls):
    server.answer = critic(grades, *drafts)
    predictor = thinker(server.entry(), "refine", "draft -> answer", rounds=2, rubric=["Is polite."])
    assert (predictor(draft="Write to Ann").answer, len(server.calls)) == (chosen, calls)
    assert all("Is polite." in each.text and "Write to Ann" in each.text for each in server.calls[1:])


def test_a_critic_is_told_the_labels_to_choose_from(server):
    server.answer = critic({"it": "excellent"}, "it")
    thinker(server.entry(), "refine", "text -> answer: Literal['it', 'payroll']")(text="No wifi")
    assert "it, payroll" in server.calls[1].text


def explorer(asked):
    """The likeliest first step looks right and leads nowhere. The other looks doubtful and leads to the answer."""
    if wants(asked) == ["next_step"]:
        after = next((each for each in ("north", "south") if each in asked.last), None)
        step = {None: ("north", "south")[asked.body.get("seed", 0)], "north": "cliff", "south": "bridge"}[after]
        return json.dumps({"next_step": step})
    if wants(asked) == ["verdict"]:
        verdicts = {"cliff": "wrong", "bridge": "solved", "north": "right", "south": "unsure"}
        return json.dumps({"verdict": next(said for step, said in verdicts.items() if step in asked.last)})
    return json.dumps({"answer": 7 if "1. south\n2. bridge" in asked.last else 0})


def test_a_tree_backs_out_of_a_dead_end_and_is_as_sure_as_its_last_call(server):
    server.answer, server.logprob = explorer, lambda asked: 0.0 if wants(asked) == ["answer"] else -3.0
    predictor = thinker(server.entry(), "tree", depth=6)
    gateway = Gateway([ModelEntry(**server.entry(name)) for name in ("server/a", "server/b")])
    with listening() as heard:
        assert serve(predictor, gateway)(question="Which way?").answer == 7
    assert (len(server.calls), confidences(heard)) == (11, {1.0})
    assert thinker(server.entry(), "tree", depth=2)(question="Which way?").answer == 0


@pytest.mark.parametrize("use", ["vote", "tree", "refine"])
def test_every_call_has_the_rules_and_the_veil_and_only_calls_for_outputs_have_the_demos(server, use):
    reply = {"reasoning": "-", "answer": "Ask [EMAIL_1]", "next_step": "Go", "verdict": "right", "criticism": "-"}
    server.answer = lambda asked: json.dumps({name: reply.get(name, "poor") for name in wants(asked)})
    predictor = thinker(server.entry(), use, "question -> answer", rules="Never shout.")
    predictor.demos = [dspy.Example(question="A worked one", answer="Yes")]
    gateway_of(predictor).hide = lambda text: [(at := text.find("a@b.org"), at + 7, "email")] * ("a@b.org" in text)
    assert predictor(question="Is it a@b.org?").answer == "Ask a@b.org"
    for each in server.calls:
        assert "Never shout." in each.text and "a@b.org" not in each.text
        assert ("A worked one" in each.text) == ("answer" in wants(each))


@pytest.mark.parametrize("use", ["reasoned", "vote", "tree", "refine"])
def test_a_predictor_with_a_format_of_its_own_keeps_it(server, use):
    own = {"type": "json_schema", "json_schema": {"name": "own", "schema": {"properties": {"city": {}}}}}
    server.answer = lambda asked: json.dumps(dict.fromkeys(wants(asked), "poor")) if wants(asked) else "Hm."
    said = thinker(server.entry(), use, "request -> arguments")(request="?", config={"response_format": own})
    assert json.loads(said.arguments) == {"city": "poor"} and len(server.calls) > 1


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("use", ["reasoned", "vote", "tree", "refine"])
def test_of_an_agents_steps_only_the_chosen_one_is_run(server, use, native):
    looked = []

    @honed.tool(effect="read")
    def look(order: int) -> str:
        """Find an order."""
        looked.append(order)
        return "It has shipped."

    def answer(asked):
        if not asked.offered and "calls" not in wants(asked):
            said = {"verdict": "solved", "grade": "poor" if '"order": 1' in asked.last else "excellent"}
            return json.dumps({name: said.get(name, "Try 2") for name in wants(asked)}) if wants(asked) else "Try 2"
        order = 2 if "Try 2" in asked.text or asked.body.get("seed") else 1
        step = Acts([], "It has shipped.") if "has shipped" in asked.text else call("look", order=order)
        calls = [{"name": name, "arguments": given} for name, given in step.calls]
        return step if native else json.dumps({"thought": "", "calls": calls, "answer": step.thought})

    server.answer, agent = answer, agent_on(server, [look])
    for predictor in agent.predictors():
        predictor.binding = Binding(model="server/scripted", adapter="json" if native else "compact", strategy=use)
    result = agent(request="Where is my order?")
    assert (looked, result.answer) == ([2], "It has shipped.")


@pytest.mark.parametrize(("model", "use"), [(CHAT, "vote"), (CHAT, "tree"), (CHAT, "refine"), (READER, "vote")])
def test_an_embedded_model_gives_typed_outputs_under_each_strategy(model, use):
    signature = "question, history: dspy.History -> colour: Literal['red', 'blue'], sure: bool"
    predictor = thinker({"name": model, "max_tokens": 8}, use, signature, samples=2, depth=1)
    record = predict(predictor, Row({"question": "What colour is the sky?", "history": {"messages": []}}, {}))
    assert record.error is None and record.prediction.colour in ("red", "blue") and record.usage.calls > 1
    assert record.seconds > 0 and len(confidences(record.events)) == 1


@pytest.mark.parametrize("working", [{}, {"reasoning": "Count."}], ids=["bare", "reasoned"])
def test_a_vote_keeps_the_demos_under_the_compact_adapter(server, working):
    server.answer, predictor = samples(7, 7, 7), dspy.Predict("question -> answer: int")
    predictor.strategy, predictor.demos = "vote", [dspy.Example(question="A worked one", answer=1, **working)]
    spec = Spec.of(predictor, Binding(model="server/scripted", adapter="compact"))
    assert serve(spec.apply(predictor), Gateway([ModelEntry(**server.entry())]))(question="?").answer == 7
    assert all("A worked one" in each.text and wants(each) == [*working, "answer"] for each in server.calls)
