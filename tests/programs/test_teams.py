"""Teams, and agents that are other agents' tools, on a scripted model."""

import json
import re
import threading
from datetime import timedelta
from pathlib import Path

import dspy
import pytest

import honed
from honed.app.serving.happenings import Happenings
from honed.core.errors import InputError
from honed.core.parts import knobs
from honed.evaluation.calls import exact_calls, task_success
from honed.programs.agent import Agent

from shop import assistant_on
from support import Acts, Fault, agent_on, call, cli, script, statuses

PAID = []


@honed.tool(effect="read")
def find_order(order: str) -> str:
    """Look up where an order is."""
    return f"Order {order} was lost."


@honed.tool
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    PAID.append((order, amount))
    return "It is paid back."


TOOLS = [find_order, refund]
MEMBERS = {
    "orders": {"description": "Finds orders.", "tools": "find_*"},
    "billing": {"description": "Pays money back.", "instructions": "Mind the cents.", "tools": "refund"},
}
LOOK, PAY = call("find_order", order="A"), call("refund", order="A", amount=5)


@pytest.fixture(autouse=True)
def nothing_paid():
    PAID.clear()


def speaker(asked):
    found = re.search(r"You are (\w+), one of a team|You (lead) a team|has (proposed) what", asked.text)
    return {"lead": "supervisor", "proposed": "aggregator"}.get(name := found and found[found.lastindex], name)


def team_on(server, pattern, members=MEMBERS, limits=None, hops=6, **replies):
    """Each member gives its own replies in turn."""
    scripts = {name: script(*each) for name, each in replies.items()}
    server.answer = lambda asked: scripts.get(speaker(asked), script("?"))(asked)
    return agent_on(server, TOOLS, limits=limits, team={"pattern": pattern, "members": members, "hops": hops})


def to(member, note=""):
    return call(f"transfer_to_{member}", note=note)


def task(member, text):
    return call(f"delegate_to_{member}", task=text)


def made(result):
    return [(step.member, step.action.name) for step in result.steps]


def test_two_agents_that_hand_off_to_each_other_for_ever_are_stopped(server):
    notes = [f"Yours, try {number}" for number in range(9)]
    agent = team_on(
        server, "handoffs", orders=[to("billing", n) for n in notes], billing=[to("orders", n) for n in notes]
    )
    result = agent(request="Help")
    assert (result.status, result.reason, len(server.calls)) == ("stopped", "cycle", 3)
    assert "billing handed off to orders: Yours, try 0" in cli("replay", result.run_id).stdout
    assert honed.replay(result.run_id).reason == "cycle"


def test_a_circle_with_work_in_it_meets_the_hop_limit(server):
    busy = [each for n in range(9) for each in (call("find_order", order=str(n)), to("billing"))]
    result = team_on(server, "handoffs", hops=3, orders=busy, billing=[to("orders")])(request="Help")
    assert (result.reason, len(result.steps)) == ("max_hops", 2)


@pytest.mark.parametrize(
    ("limits", "reason", "calls"), [({"tokens": 80}, "max_tokens", 3), ({"steps": 2}, "max_steps", 2)]
)
def test_members_share_one_budget(server, limits, reason, calls):
    agent = team_on(server, "supervisor", limits=limits, supervisor=[task("orders", "Find A")], orders=[LOOK, "Lost."])
    assert (agent(request="Help").reason, len(server.calls)) == (reason, calls)


def test_a_hand_off_passes_the_conversation_on_and_shows_in_the_approval(server):
    agent = team_on(server, "handoffs", orders=[LOOK, to("billing", "It is lost")], billing=[PAY, "Refunded."])
    [waiting] = agent(request="Refund A").approvals
    assert [each.offered for each in server.calls[1:]] == [
        ["find_order", "transfer_to_billing", "ask_user"],
        ["refund", "transfer_to_orders", "ask_user"],
    ]
    assert "was lost" in server.calls[2].text and "Mind the cents" in server.calls[2].text
    assert "via: orders handed off to billing: It is lost" in cli("approvals").stdout and not PAID
    result = agent.approve(waiting.id)
    assert (result.answer, PAID) == ("Refunded.", [("A", 5)])
    assert made(result) == [("orders", "find_order"), ("billing", "refund")]
    row = dspy.Example(expected=[{"name": "find_order"}, {"name": "refund"}])
    assert task_success(row, result) == exact_calls(row, result) == 1


def test_a_member_can_use_neither_anothers_tool_nor_an_edge_that_it_lacks(server):
    members = MEMBERS | {"orders": MEMBERS["orders"] | {"hands_to": []}}
    result = team_on(server, "handoffs", members, orders=[PAY, to("billing"), "I cannot."])(request="Refund A")
    assert (statuses(result), result.approvals, PAID) == (["denied", "invalid"], [], [])
    assert {speaker(each) for each in server.calls} - {None} == {"orders"}


def test_a_specialist_sees_only_its_task_and_the_supervisor_only_its_report(server):
    both = Acts([*task("orders", "Find A").calls, *task("billing", "Pay 5 for A").calls])
    agent = team_on(server, "supervisor", supervisor=[both, "Refunded."], orders=[LOOK, "Gone."], billing=[PAY, "Yes."])
    result = agent.approve(agent(request="My secret parcel").approvals[0].id)
    assert (result.answer, made(result)) == ("Refunded.", [("orders", "find_order"), ("billing", "refund")])
    last = {speaker(each): each.text for each in server.calls}
    assert "Pay 5 for A" in last["billing"] and not re.search("secret|was lost", last["billing"])
    assert "Gone." in last["supervisor"] and "It is paid back." in last["supervisor"]
    assert "was lost" not in last["supervisor"]


def test_a_supervisor_cannot_claim_what_no_specialist_did(server):
    agent = team_on(server, "supervisor", supervisor=[task("billing", "Pay"), "I have refunded it."], billing=["No."])
    assert agent(request="Refund A").reason == "unverified"


def test_a_supervisor_that_repeats_a_fruitless_task_is_stopped(server):
    assert (
        team_on(server, "supervisor", supervisor=[task("orders", "Look")], orders=["No."])(request="?").reason
        == "cycle"
    )


PAYERS = {name: {"description": "Helps.", "tools": "*"} for name in ("bold", "wary")}


def test_proposers_work_at_once_and_the_merged_write_runs_once(server):
    merged = Acts([*call("refund", order="A", amount=7).calls * 2, *LOOK.calls])
    replies = {"bold": [call("refund", order="A", amount=9), "Paid."], "wary": [PAY, "Paid."], "aggregator": [merged]}
    agent = team_on(server, "proposers", PAYERS, **replies)
    answer, together = server.answer, threading.Barrier(2, timeout=20)
    server.answer = lambda asked: (speaker(asked) in PAYERS and together.wait(), answer(asked))[1]
    [waiting] = agent(request="Refund A").approvals
    assert [each.by for each in waiting.hops] == ["bold", "wary"] and not PAID
    result = agent.approve(waiting.id)
    assert (result.answer, made(result), PAID) == ("Paid.", [("aggregator", "refund")], [("A", 7)])
    assert sum(speaker(each) == "aggregator" for each in server.calls) == 1


def test_a_proposer_whose_model_fails_does_not_stop_the_others(server):
    broken = [Fault(400, {"error": {"message": "No."}})]
    assert team_on(server, "proposers", PAYERS, bold=broken, wary=["Hello."])(request="Hi").answer == "Hello."
    assert team_on(server, "proposers", PAYERS, bold=broken, wary=broken)(request="Hi").reason == "model_error"


@pytest.mark.parametrize("pattern", ["handoffs", "supervisor", "proposers"])
def test_for_a_guided_model_the_picker_finds_the_member(server, pattern):
    members = {"desk": {"description": "Greets.", "hands_to": "billing"}, **dict(reversed(MEMBERS.items()))}
    agent = team_on(server, pattern, members)
    agent.decide.planner.strategy.value = "guided"
    server.answer = lambda asked: json.dumps({"order": "A7", "amount": 7})
    result = agent(request="Look up where order A7 is")
    assert (made(result), result.answer) == ([("orders", "find_order")], "Order A7 was lost.")
    assert ("desk handed off to billing" in cli("replay", result.run_id).stdout) == (pattern == "handoffs")


def test_by_default_no_pattern_that_the_compiler_may_choose_undoes_what_the_user_wrote_down(server):
    result = team_on(server, None, orders=[PAY, "I cannot."])(request="Refund A")
    assert (statuses(result), result.approvals) == (["denied"], [])
    routed = MEMBERS | {"orders": MEMBERS["orders"] | {"hands_to": []}}
    choices = [Agent(TOOLS, team={"members": each}).decide.pattern.choices for each in (MEMBERS, routed)]
    assert choices == [("handoffs", "supervisor", "proposers"), ("handoffs",)]


def test_a_teams_first_call_is_no_plan_that_could_use_every_members_tools(server):
    team = {"members": MEMBERS, "pattern": ["handoffs", "alone"]}
    result = agent_on(server, TOOLS, LOOK, "Lost.", team=team, rung="plan", first_tool="find_order")(request="Find A")
    assert (result.answer, server.calls[0].offered) == ("Lost.", ["find_order"])


def test_members_add_no_knob_but_the_pattern():
    team, alone = Agent(TOOLS, team={"members": MEMBERS}), Agent(TOOLS)
    assert knobs(team).keys() - knobs(alone).keys() == {"decide.pattern"}


@pytest.mark.parametrize(
    ("billing", "message"),
    [
        ({"tools": "refnd"}, 'Did you mean "refund"'),
        ({"tools": []}, 'no member has the tool "refund"'),
        ({"hands_to": "order"}, "no other member"),
        ({"tool": "refund"}, "not a known key"),
    ],
)
def test_a_mistake_in_the_team_is_named(billing, message):
    with pytest.raises(InputError, match=message):
        Agent(TOOLS, team={"members": MEMBERS | {"billing": MEMBERS["billing"] | billing}})


def test_an_assistants_agent_can_be_a_team(server):
    members = MEMBERS | {"library": {"description": "Knows the policies.", "tools": "search_knowledge"}}
    assistant = assistant_on(server, TOOLS, team={"pattern": "handoffs", "members": members})
    server.answer = script(to("billing"), PAY)
    [waiting] = assistant(text="Refund order 7777").approvals
    assert [each.to for each in waiting.hops] == ["billing"]


@pytest.mark.parametrize("drafts", [False, True])
def test_a_members_note_meets_the_output_guards_and_draft_mode_like_any_other_words(server, drafts):
    members = MEMBERS | {"library": {"description": "Knows the policies.", "tools": "search_knowledge"}}
    assistant = assistant_on(server, TOOLS, team={"pattern": "handoffs", "members": members}, drafts=drafts)
    server.answer = script(to("billing", "Use the card 4111 1111 1111 1111"), PAY)
    said = assistant(text="Refund order 7777")
    assert "4111 1111" not in f"{said} {assistant.show(*honed.approvals())}"


FILE = '''
import honed

@honed.tool(effect="read")
def find_order(order: str) -> str:
    """Look up an order."""

@honed.tool
def refund(order: str) -> str:
    """Refund an order."""
    return "It is paid back."
'''


def test_the_compiler_takes_the_simplest_team_that_helps_and_a_fresh_load_resumes_it(server, store):
    def answer(asked):
        if speaker(asked) == "billing":
            return "Fine." if re.search(r"Done\.|paid back", asked.text) else call("refund", order="A")
        wanted = [each for each in asked.offered if each.endswith("_billing")]
        return call(wanted[0]) if wanted and "Fine." not in asked.text else "Fine."

    server.answer = answer
    Path("tools.py").write_text(FILE)
    Path("rows.json").write_text(json.dumps([{"request": f"Refund {n}", "expected": ["refund"]} for n in range(12)]))
    given = {"name": "shop", "program": "agent", "tools": "tools.py", "data": "rows.json", "models": [server.entry()]}
    team = {"members": MEMBERS, "pattern": ["alone", "handoffs", "supervisor", "proposers"]}
    result = honed.compile(given | {"team": team, "tune": "knobs", "cross_validate": False})
    assert (result.baseline.score, result.compiled.score) == (0, 100)
    assert result.changes == ["decide.pattern: alone -> handoffs"]
    [waiting] = honed.load(result.ref)(request="Refund A").approvals
    assert made(honed.approve(waiting.id)) == [("billing", "refund")]


def nested(server, *inner_replies, tools=TOOLS, levels=1, limits=None, **policy):
    """An agent whose one tool is another, which at the bottom has the real tools."""
    bottom = script(*inner_replies)

    def answer(asked):
        if "clerk" not in asked.offered:
            return bottom(asked)
        return "Over." if "tool_call_id" in asked.text else call("clerk", request="Pay")

    server.answer, agent = answer, agent_on(server, tools)
    for level in range(1, levels + 1):
        clerk = honed.as_tool(agent, "clerk", approval="auto", **policy)
        agent = agent_on(server, [clerk], limits=limits if level == levels else None)
    return agent


@pytest.mark.parametrize("levels", [1, 2])
def test_an_inner_agents_approvals_pass_up_one_by_one_and_each_id_is_spent_once(server, levels):
    agent = nested(server, PAY, call("refund", order="B", amount=6), "Both paid.", levels=levels)
    with honed.caller("ann"):
        paused = agent(request="Refund both")
        [first] = paused.approvals
        with pytest.raises(honed.HonedError, match="Only someone"):
            agent.approve(first.id)
    assert (paused.status, first.name, honed.approvals(), PAID) == ("needs_approval", "refund", [first], [])
    [second] = agent.approve(first.id, {"amount": 4}).approvals
    with pytest.raises(honed.HonedError):
        agent.approve(first.id)
    result = agent.approve(second.id)
    assert (result.answer, result.run_id, PAID) == ("Over.", paused.run_id, [("A", 4), ("B", 6)])
    with pytest.raises(honed.HonedError, match="already"):
        agent.approve(second.id)
    assert honed.approvals() == [] and "deferred #1: waits for refund" in cli("replay", result.run_id).stdout


def test_an_inner_approval_cannot_be_decided_past_the_outer_runs_limits(server):
    inner = agent_on(server, TOOLS)
    replies = script(Acts([*PAY.calls, ("refund", {"order": "B", "amount": 6})]), LOOK, "Lost.")
    server.answer = lambda asked: call("clerk", request="Pay") if "clerk" in asked.offered else replies(asked)
    outer = agent_on(server, [honed.as_tool(inner, "clerk", approval="auto")], limits={"calls": 3})
    [first] = outer(request="Refund both").approvals
    assert honed.approvals() == [first]
    for step in (1, 2):
        with pytest.raises(honed.HonedError, match=f"Decide {first.id} instead"):
            inner.approve(f"{first.id.split('-')[2]}-{step}")
    assert not PAID
    result = outer.approve(outer.approve(first.id).approvals[0].id)
    assert (len(PAID), "limit of tool calls" in result.answer) == (2, True)


def test_an_inner_approval_whose_outer_run_was_deleted_is_decided_by_its_own_id(server):
    inner, replies = agent_on(server, TOOLS), script(PAY, "Paid.")
    server.answer = lambda asked: call("clerk", request="Pay") if "clerk" in asked.offered else replies(asked)
    cli("forget", agent_on(server, [honed.as_tool(inner, "clerk", approval="auto")])(request="Refund A").run_id)
    assert (inner.approve(honed.approvals()[0].id).answer, PAID) == ("Paid.", [("A", 5)])


def test_a_rejection_reaches_the_inner_agent_even_with_no_agent_loaded(server):
    agent = nested(server, PAY, PAY, "It was refused.")
    first, second = (agent(request="Refund A").approvals[0] for _ in range(2))
    assert "Too much" in agent.reject(first.id, "Too much").steps[0].observation.text
    assert statuses(honed.reject(second.id)) == ["rejected"]
    assert (honed.approvals(), PAID) == ([], [])


def test_an_inner_approval_that_expires_ends_both_runs(server):
    brief = honed.tool(name="refund", expires=timedelta(microseconds=1))(lambda order, amount: "Paid.")
    paused = nested(server, PAY, tools=[brief])(request="Refund A")
    assert (honed.approvals(), honed.replay(paused.run_id).reason) == ([], "approval_expired")


def test_an_inner_agent_spends_the_outer_budget(server):
    result = nested(server, *(call("find_order", order=str(n)) for n in range(9)), limits={"tokens": 80})(request="Go")
    assert (result.reason, len(server.calls)) == ("max_tokens", 3)


def test_an_inner_agents_calls_count_against_the_outer_limit(server):
    looks = (call("find_order", order=str(n)) for n in range(6))
    result = nested(server, *looks, "Found.", limits={"calls": 3})(request="Go")
    assert (statuses(result), "limit of tool calls" in result.answer, len(server.calls)) == (["failed"], True, 5)


def planning_over(server, inner, *replies):
    """An agent whose plan is to call another, and then to pay."""
    steps = [
        {"id": "a", "tool": "clerk", "arguments": {"request": "Pay"}},
        {"id": "b", "tool": "tip", "arguments": {}},
    ]
    tip = honed.tool(name="tip", approval="auto")(lambda: PAID.append("tip"))
    plans, others = script(json.dumps({"steps": steps}), "{}"), script(*replies)
    server.answer = lambda asked: (plans if "Plan all" in asked.text else others)(asked)
    return agent_on(server, [honed.as_tool(agent_on(server, inner), "clerk", approval="auto"), tip], rung="plan")


def test_a_rejection_inside_another_agent_ends_the_plan_that_called_it(server):
    agent = planning_over(server, TOOLS, PAY, "Sorry.")
    result = agent.reject(agent(request="Go").approvals[0].id, "Too much")
    assert (statuses(result), PAID, "Too much" in result.answer) == (["rejected"], [], True)


@pytest.mark.parametrize("reply", [call("pay"), call("ask_user", question="Which order?")], ids=["failed", "asked"])
def test_an_inner_agent_that_did_not_do_its_task_is_not_taken_to_have(server, reply):
    result = planning_over(server, [honed.tool(name="pay", approval="auto")(lambda: 1 / 0)], reply, "Sorry.")("Go")
    assert (PAID, "Done" in result.answer) == ([], False)


def test_what_an_inner_agent_spent_is_remembered_across_the_outer_runs_pause(server):
    outer, inner = script(Acts([("clerk", {"request": "Look"}), *PAY.calls]), LOOK), script(LOOK, "Lost.")
    server.answer = lambda asked: (outer if "clerk" in asked.offered else inner)(asked)
    clerk = honed.as_tool(agent_on(server, [find_order]), "clerk", approval="auto")
    agent = agent_on(server, [clerk, *TOOLS], limits={"calls": 3})
    result = agent.approve(agent(request="Go").approvals[0].id)
    assert (result.reason, len(result.steps)) == ("max_calls", 2)


def test_a_webhook_hears_that_a_run_has_finished_which_waited_only_for_an_inner_agent(server):
    agent = nested(server, PAY, "Paid.")
    result = agent.approve(agent(request="Refund A").approvals[0].id)
    assert result.run_id in [each.identity for each in Happenings("agent").after(0, thorough=False)]


def test_a_chain_of_agents_is_bounded(server):
    nested(server, "Reached.", levels=5, limits={"steps": 50})(request="Go")
    assert all("clerk" in each.offered for each in server.calls)
    assert any("more than 4 deep" in each.text for each in server.calls)


def test_an_agent_that_is_declared_a_read_names_the_approval_that_it_waits_for(server):
    result = nested(server, PAY, effect="read")(request="Refund A")
    assert honed.approvals()[0].id in result.answer
