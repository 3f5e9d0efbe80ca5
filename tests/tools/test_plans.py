"""Plans: checked before anything runs, approved as a whole, replanned on failure, and undone when given up."""

import json
import threading
import time
from datetime import timedelta

import pydantic
import pytest

import honed
from honed.core.errors import Cancelled
from honed.core.run import running
from honed.tools.transcript import Transcript

from support import Fault, agent_on, call, cli, script, statuses


class Order(pydantic.BaseModel):
    total: int
    state: str
    items: list[str]


def step(name, tool, **arguments):
    return {"id": name, "tool": tool, "arguments": arguments}


def ref(path, **bound):
    return {"$from": path, **bound}


def plan(*steps):
    return json.dumps({"thought": "Because.", "steps": steps})


def when(left, op, right, then=(), otherwise=()):
    return {"if": {"left": left, "op": op, "right": right}, "then": then, "else": otherwise}


LOOK, FAIL = step("o", "look", order="A"), step("f", "hire", car="none")
FLIGHT, HOTEL = step("a", "book", what="flight"), step("b", "book", what="hotel")


@pytest.fixture
def shop(server):
    """Makes a planning agent. Every call that really runs lands in `shop.ran`."""
    ran = []

    def make(*replies, booking="auto", cancelling="auto", expires=timedelta(days=1), **settings):
        @honed.tool(effect="read")
        def look(order: str) -> Order:
            ran.append(f"look {order}")
            return Order(total={"A": 80, "B": 900}.get(order, 5), state="broken", items=["cup", "pan"])

        @honed.tool(
            allow=lambda order: order != "X" or "That is not your order.",
            approval=lambda amount: "manager" if amount > 50 else "auto",
            expires=expires,
        )
        def refund(order: str, amount: int) -> str:
            ran.append(f"refund {order} {amount}")
            return "Refunded."

        @honed.tool(approval=cancelling)
        def cancel(booking: str) -> str:
            ran.append(f"cancel {booking}")
            if booking == "ferry-1":
                raise honed.ToolError("Ferries are final.")
            return "Cancelled."

        @honed.tool(approval=booking, undo=cancel, simulate={"booking": "pretend-1"})
        def book(what: str) -> dict:
            ran.append(f"book {what}")
            return {"booking": f"{what}-1"}

        @honed.tool(approval="auto")
        def hire(car: str) -> str:
            ran.append(f"hire {car}")
            if car in ("none", "silent"):
                raise honed.ToolError("No cars.") if car == "none" else TimeoutError()
            return "Hired."

        wipe = honed.tool(name="wipe", roles="admin", approval="auto")(lambda: ran.append("wipe"))
        tools = [look, refund, cancel, book, hire, wipe]
        return agent_on(server, tools, *replies, **{"rung": "plan"} | settings)

    make.ran = ran
    return make


def ask(agent):
    with honed.caller("ann"):
        return agent(request="Sort it out")


def approve(agent, waiting, edit=None):
    with honed.caller(*(["ann"] if waiting.approver == "caller" else ["max"]), roles=waiting.approver):
        return agent.approve(waiting.id, edit)


def test_steps_run_in_order_at_once_under_conditions_and_for_each_item_on_two_model_calls(shop, server):
    steps = [
        {"parallel": [LOOK, step("p", "look", order="C")]},
        when(ref("o.total"), ">", ref("p.total"), [step("r", "refund", order="C", amount=ref("p.total"))], [FLIGHT]),
        {"id": "item", "for_each": ref("o.items"), "max": 3, "do": [step("h", "hire", car=ref("item"))]},
    ]
    result = ask(shop(plan(*steps), "Sorted.", limits={"steps": 2}))
    assert (sorted(shop.ran[:2]), shop.ran[2:]) == (["look A", "look C"], ["refund C 5", "hire cup", "hire pan"])
    assert ([each.turn for each in result.steps], result.answer, len(server.calls)) == ([1, 1, 2, 3, 4], "Sorted.", 2)
    assert honed.replay(result.run_id) == result


@pytest.mark.parametrize(("length", "saves"), [(100, 1), (101, 0)])
def test_a_result_that_was_cut_is_not_passed_on_as_if_it_were_whole(server, length, saves):
    saved = []

    @honed.tool(effect="read", max_output=100)
    def read() -> str:
        return "x" * length

    @honed.tool(approval="auto")
    def save(text: str) -> None:
        saved.append(text)

    ask(agent_on(server, [read, save], plan(step("r", "read"), step("s", "save", text=ref("r"))), "No.", rung="plan"))
    assert saved == ["x" * 100] * saves


def loop(*do, over=None, most=2):
    return {"id": "item", "for_each": over or ref("o.items"), "max": most, "do": do}


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (step("x", "teleport"), 'no tool "teleport"'),
        (step("x", "wipe"), "role does not permit"),
        (when(1, "==", 1, [], [step("x", "wipe")]), "role does not permit"),
        (step("x", "refund", order="X", amount=1), "not your order"),
        (step("x", "refund", order="X", amount=ref("o.total")), "not your order"),
        (loop(step("x", "refund", order=ref("item"), amount=1), over=["A", "X"]), "not your order"),
        (step("x", "refund", order="A", amount="lots"), "integer"),
        (step("x", "refund", amount=ref("o.total")), "missing: order"),
        (step("x", "refund", order="A", amount=ref("o.state")), "takes number, and is given string"),
        (step("x", "hire", car=ref("o.colour")), "total, state, items"),
        (step("x", "hire", car=ref("x")), "sure to have run"),
        (step("x", "hire", car=ref("o.state + __import__('os')")), "pattern"),
        ({"parallel": [step("x", "hire", car=ref("y")), step("y", "hire", car=ref("x"))]}, "sure to have run"),
        ({"steps": [when(1, "==", 1, [step("x", "hire", car="a")]), step("y", "hire", car=ref("x"))]}, "sure to"),
        (when(ref("o.state"), ">", 5), "different kinds"),
        (LOOK, "same id"),
        ({"steps": [{"steps": [{"steps": [{"steps": []}]}]}]}, "nested"),
        (loop(HOTEL, most=51), "at most 50"),
        (loop(HOTEL, over=ref("o.total")), "has to be a list"),
        (when(1, "==", 2, [loop(HOTEL, most=19)]), "21 tool calls"),
        (loop({"id": "x", "tool": "hire", "task": "Hire it"}, most=9), "10 more decisions"),
        ({"id": "x"}, "not a plan"),
        (json.loads('{"steps": [' * 90 + "]}" * 90), "nested"),
        (step("x", "hire", car=json.loads("[" * 150 + "]" * 150)), "car"),
    ],
)
def test_a_plan_that_fails_any_check_twice_runs_no_step_not_even_a_read(shop, server, bad, why):
    result = ask(shop(plan(LOOK, FLIGHT, bad)))
    assert (shop.ran, result.steps, result.status, result.reason) == ([], [], "stopped", "invalid_plan")
    assert (why in result.answer, len(server.calls), "was refused" in server.calls[1].last) == (True, 2, True)


def test_a_refused_plan_has_one_repair(shop):
    result = ask(shop("No idea.", plan(LOOK), "It is broken."))
    assert (shop.ran, result.answer) == (["look A"], "It is broken.")


@pytest.mark.parametrize(("reply", "reason"), [({"answer": "Hello."}, "answered"), ({"question": "Which?"}, "asked")])
def test_a_planner_may_answer_or_ask_at_once(shop, server, reply, reason):
    assert (ask(shop(json.dumps(reply))).reason, len(server.calls)) == (reason, 1)


def test_a_plan_starts_with_the_first_tool(shop):
    assert "has to call look" in ask(shop(plan(FLIGHT, LOOK), first_tool="look")).answer


def test_a_step_in_plain_words_is_expanded_before_the_check_or_once_its_results_are_there(shop, server):
    steps = {"id": "o", "task": "Find order A"}, {"id": "h", "task": "Hire its first item", "uses": ["o"]}
    replies = call("look", order="A"), call("hire", car="?"), call("hire", car="cup")
    assert ask(shop(plan(*steps), *replies, "Sorted.")).status == "done"
    assert (shop.ran, "pan" in server.calls[3].text) == (["look A", "hire cup"], True)


REFUND = step("r", "refund", order="A", amount=80)


def test_each_approver_sees_every_write_and_nothing_runs_until_all_have_approved_once(shop):
    agent = shop(plan(LOOK, FLIGHT, when(ref("o.state"), "==", "broken", [REFUND])), "Sorted.", booking="caller")
    mine, managers = (result := ask(agent)).approvals
    for shown in (result.answer, cli("approvals").stdout):
        assert 'book(what="flight") [approver: caller; undone by cancel' in shown
        assert 'refund(order="A", amount=80) [if <o.state> == "broken"; approver: manager]' in shown
    with honed.caller("ann"), pytest.raises(honed.HonedError, match='role "manager"'):
        agent.approve(managers.id)
    assert (approve(agent, managers).approvals, shop.ran) == ([mine], [])
    assert statuses(approve(agent, mine)) == ["ok"] * 3
    with pytest.raises(honed.HonedError, match="already approved"):
        approve(agent, mine)
    assert (shop.ran, honed.approvals()) == (["look A", "book flight", "refund A 80"], [])


def test_one_rejection_ends_the_plan_with_no_model_to_get_round_it(shop, server):
    agent = shop(plan(LOOK, FLIGHT, REFUND), booking="caller", reflexion=True)
    with honed.caller("ann"):
        result = agent.reject(ask(agent).approvals[0].id, "Too dear.")
    assert result.answer == "The plan was not run. It was rejected: Too dear."
    assert (shop.ran, honed.approvals(), len(server.calls)) == ([], [], 1)


@pytest.mark.parametrize(
    ("order", "bound", "covered"), [("A", {"max": 100}, True), ("B", {"max": 100}, False), ("A", {}, False)]
)
def test_an_argument_that_is_not_known_yet_is_covered_only_within_the_bound_that_was_shown(shop, order, bound, covered):
    steps = step("o", "look", order=order), FLIGHT, step("r", "refund", order=order, amount=ref("o.total", **bound))
    agent = shop(plan(*steps), "Sorted.", booking="manager")
    [waiting] = ask(agent).approvals
    assert ("<o.total, from 0 to 100>" if bound else "not covered") in waiting.arguments["writes"][1]
    result = approve(agent, waiting)
    assert ([each.name for each in result.approvals], len(shop.ran)) == (([], 3) if covered else (["refund"], 2))


def test_an_edited_write_waits_for_its_own_approval(shop):
    agent = shop(plan(FLIGHT, REFUND), "Sorted.")
    [waiting] = ask(agent).approvals
    for edit in ({"amount": 60}, {"a": {"what": "yacht"}}, {"r": {"order": "X"}}):
        with pytest.raises(honed.HonedError):
            approve(agent, waiting, edit)
    [own] = approve(agent, waiting, {"r": {"amount": 60}}).approvals
    assert (own.arguments, shop.ran) == ({"order": "A", "amount": 60}, ["book flight"])
    assert (approve(agent, own).status, shop.ran[1:]) == ("done", ["refund A 60"])


def test_a_plans_approval_expires(shop):
    [waiting] = ask(agent := shop(plan(LOOK, REFUND), expires=timedelta(milliseconds=1))).approvals
    time.sleep(0.01)
    with pytest.raises(honed.HonedError, match="has expired"):
        approve(agent, waiting)
    assert (shop.ran, honed.replay(waiting.run_id).reason) == ([], "approval_expired")


def test_a_new_plan_repeats_no_write_and_needs_its_own_approval(shop, server):
    again = plan(FLIGHT, step("h", "hire", car=ref("a.booking")), REFUND)
    agent = shop(plan(FLIGHT, FAIL, REFUND), plan(FAIL), again, "Sorted.", booking="manager")
    [second] = approve(agent, ask(agent).approvals[0]).approvals
    assert ("No cars." in server.calls[1].last, "tried earlier" in server.calls[2].last) == (True, True)
    assert "book" not in str(second.arguments["writes"][1:])
    assert approve(agent, second).status == "done"
    assert shop.ran == ["book flight", "hire none", "hire flight-1", "refund A 80"]


def test_a_done_write_in_other_words_is_put_to_the_user(shop):
    [waiting] = ask(shop(plan(FLIGHT, FAIL), plan(step("a", "book", what="the flight")))).approvals
    assert (waiting.approver, shop.ran) == ("caller", ["book flight", "hire none"])


def test_a_write_whose_outcome_is_unknown_holds_the_plan_and_is_never_made_again(shop):
    agent = shop(plan(step("h", "hire", car="silent"), FLIGHT))
    assert (result := ask(agent)).reason == "outcome_unknown"
    assert (agent.resolve(result.approvals[0].id, happened=False).reason, shop.ran) == ("invalid_plan", ["hire silent"])


def test_a_list_that_is_longer_than_its_bound_is_not_begun(shop):
    ask(shop(plan(LOOK, loop(step("h", "hire", car=ref("item")), most=1)), plan(), "Too many."))
    assert shop.ran == ["look A"]


@pytest.mark.parametrize(("then", "reason"), [(plan(), "abandoned"), (Fault(400, {}), "model_error")])
def test_an_abandoned_plan_is_undone_in_reverse_and_the_answer_says_what_is_left(shop, then, reason):
    steps = FLIGHT, step("c", "hire", car="van"), step("d", "book", what="ferry"), HOTEL, FAIL
    result = ask(shop(plan(*steps, step("r", "refund", order="A", amount=1)), then))
    assert (result.reason, shop.ran[5:]) == (reason, ["cancel hotel-1", "cancel ferry-1", "cancel flight-1"])
    assert result.answer.splitlines()[1:] == [
        'Done, and then undone: book(what="flight"), by cancel(booking="flight-1")',
        'Done, and left in place: hire(car="van") -> Hired.',
        'Done, and left in place: book(what="ferry") -> {"booking": "ferry-1"}',
        'Done, and then undone: book(what="hotel"), by cancel(booking="hotel-1")',
        '"hire" was not done. No cars.',
        '"cancel" was not done. Ferries are final.',
        "Planned, and not run: refund.",
    ]
    assert "plan abandoned" in cli("replay", result.run_id).stdout


def test_a_finished_plan_is_not_undone_because_its_answer_failed(shop):
    assert (ask(shop(plan(FLIGHT, HOTEL), Fault(400, {}))).reason, len(shop.ran)) == ("model_error", 2)


@pytest.mark.parametrize(("cancelling", "waits"), [("manager", []), ("director", ["cancel"])])
def test_an_undo_needs_its_own_approver_who_may_have_approved_the_plan(shop, cancelling, waits):
    agent = shop(plan(FLIGHT, FAIL), plan(), booking="manager", cancelling=cancelling)
    result = approve(agent, ask(agent).approvals[0])
    assert [each.name for each in result.approvals] == waits
    result = approve(agent, result.approvals[0]) if waits else result
    assert (result.reason, shop.ran[2:]) == ("abandoned", ["cancel flight-1"])


def test_rejecting_one_write_abandons_the_plan(shop, server):
    agent = shop(plan(LOOK, FLIGHT, step("r", "refund", order="A", amount=ref("o.total"))))
    [waiting] = ask(agent).approvals
    with honed.caller("max", roles="manager"):
        assert agent.reject(waiting.id).reason == "abandoned"
    assert (shop.ran, len(server.calls)) == (["look A", "book flight", "cancel flight-1"], 1)


def test_while_scoring_neither_a_write_nor_its_undo_runs(shop):
    steps = FLIGHT, when(ref("a.booking"), ">", 1)
    with honed.simulated():
        result = ask(shop(plan(*steps), plan(), booking="manager"))
    assert [str(each.action) for each in result.steps] == ['book(what="flight")', 'cancel(booking="pretend-1")']
    assert (statuses(result), shop.ran) == (["simulated"] * 2, [])


@pytest.mark.parametrize("entry", range(1, 14))
def test_a_process_that_dies_at_any_entry_leaves_no_write_or_undo_to_run_twice(shop, server, monkeypatch, entry):
    agent = shop(plan(FLIGHT, FAIL), plan(), booking="manager")
    [waiting], add, count = ask(agent).approvals, Transcript.add, iter(range(1, 99))

    def dying(self, kind, **detail):
        if next(count) == entry:
            raise SystemExit
        add(self, kind, **detail)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Transcript, "add", dying)
        approve(agent, waiting)
    for _ in range(3):
        for each in honed.approvals():
            agent.resolve(each.id, happened=False) if each.state == "unknown" else approve(agent, each)
    assert (len(shop.ran), honed.approvals()) == (len(set(shop.ran)), [])
    assert honed.replay(waiting.run_id).reason in ("abandoned", "answered", "unverified")


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"undo": "unbook"}, "not among the writes"),
        ({"undo": "book", "effect": "read"}, "nothing to undo"),
        ({"undo": ("book", {"when": "result.id"})}, 'no argument "when"'),
        ({"undo": ("book", {"what": "answer.id"})}, "result.FIELD"),
    ],
)
def test_an_undo_that_could_not_work_is_refused_when_it_is_declared(server, policy, message):
    with pytest.raises(honed.HonedError, match=message):
        agent_on(server, [honed.tool(name="book", **policy)(lambda what: None)])


def test_an_undo_may_say_where_its_arguments_come_from(server):
    freed = []
    tools = [
        honed.tool(name="take", approval="auto", undo=("free", {"key": "result.ids.0"}))(lambda: {"ids": [7]}),
        honed.tool(name="free", approval="auto")(lambda key: freed.append(key)),
    ]
    server.answer = script(plan(step("t", "take"), when(ref("t.missing"), "==", 1)), plan())
    assert (agent_on(server, tools, rung="plan")(request="Go").reason, freed) == ("abandoned", [7])


def undoable(server, hold, release, *steps, undo="release"):
    tools = [
        honed.tool(name="hold", approval="auto", undo=undo)(hold),
        honed.tool(name="release", approval="auto")(release),
        honed.tool(name="pay", approval="auto")(lambda: 1 / 0),
    ]
    return agent_on(server, tools, plan(step("h", "hold"), *steps, step("p", "pay")), "{}", rung="plan")


def test_an_undo_does_not_fall_back_on_its_default_for_a_field_that_the_result_lacks(server):
    freed, undo = [], ("release", {"seat": "result.seat"})
    result = ask(undoable(server, lambda: {"row": 1}, lambda seat="all": freed.append(seat), undo=undo))
    assert (freed, "left in place" in result.answer) == ([], True)


def test_an_undo_takes_the_default_that_its_write_ran_with(server):
    freed = []

    def hold(seats: int = 1): ...

    ask(undoable(server, hold, lambda seats=99: freed.append(seats)))
    assert freed == [1]


@pytest.mark.parametrize("steps", [[], [step("r", "release", result=ref("h"))]], ids=["an undo", "a later step"])
def test_a_persons_word_that_a_write_happened_is_not_passed_on_as_its_result(server, steps):
    freed = []

    def hold():
        raise TimeoutError

    agent = undoable(server, hold, lambda result: freed.append(result), *steps)
    result = agent.resolve(ask(agent).approvals[0].id, happened=True)
    assert (freed, "left in place" in result.answer) == ([], True)


def test_a_plan_that_is_cancelled_halfway_is_undone(server):
    freed, cancelled = [], threading.Event()
    with running(cancelled=cancelled), pytest.raises(Cancelled):
        ask(undoable(server, lambda: cancelled.set(), lambda: freed.append("all")))
    assert freed == ["all"]
