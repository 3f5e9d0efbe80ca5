import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dspy
import pytest

import honed

from support import agent_on, call, doubler, doubling

EVERY_WAY = """
import dspy, honed, pathlib
from concurrent.futures import ThreadPoolExecutor

def refund(order: str) -> str:
    pathlib.Path("refunded " + order).touch()
    return "done"

marked = honed.tool(effect="write")(refund)
doubled = honed.tool(simulate=lambda order: order * 2)(refund)
RUNS = []

@honed.tool(effect="read")
def look(order):
    RUNS.append(order)
    return len(RUNS)

class Doubler(dspy.Module):
    def __init__(self):
        self.solve = dspy.Predict("question -> answer")
        self.agent, self.tool = dspy.ReAct("a -> b", [refund]), dspy.Tool(refund)

    def forward(self, question):
        assert self.agent.tools["refund"](order="in a react")
        assert ThreadPoolExecutor().submit(self.tool, order="held, in a thread").result()
        assert ThreadPoolExecutor().submit(marked, "marked, in a thread").result()
        assert dspy.Tool(refund)(order="made in forward")
        assert (marked("called directly"), doubled("1")) == ("Done.", "11")
        assert (look("1"), look("2")) == (1, 2)
        return self.solve(question=question + " (plain)")
"""


def test_in_a_compile_a_declared_read_runs_once_and_any_other_tool_is_simulated_however_it_is_called(server, store):
    Path("doubler.py").write_text(EVERY_WAY)
    server.answer = doubling(lambda *_: True)
    result = honed.compile(doubler(server, optimizer="none"))
    assert (list(Path().glob("refunded*")), result.compiled.score) == ([], 100)


REACT = """
import dspy, pathlib

def refund(order: str) -> str:
    pathlib.Path("refunded").touch()
    return "done"

class Doubler(dspy.Module):
    def __init__(self):
        self.agent = dspy.ReAct("question -> answer", [refund])

    def forward(self, question):
        return self.agent(question=question)
"""


def test_a_stock_react_is_compiled_and_scored_with_no_write(server, store):
    def answer(asked):
        if "submit" not in asked.offered:
            return "OK"
        if "tool_call_id" not in asked.text:
            return call("refund", order="1")
        return call("submit", answer=str(2 * int(re.search(r"double (\d+)", asked.text)[1])))

    Path("doubler.py").write_text(REACT)
    server.answer = answer
    result = honed.compile(doubler(server, budget={"lm_calls": 150}))
    assert result.compiled.score == honed.evaluate(result.ref, "test.csv").score == 100
    assert "40 calls of refund were simulated" in result.notes[0]
    assert not Path("refunded").exists()
    assert honed.load(result.ref)(question="double 4").answer
    assert Path("refunded").exists()


def test_an_async_read_is_recorded_and_an_async_write_is_simulated():
    ran = []

    async def work(order: str):
        ran.append(order)
        return len(ran)

    async def main():
        read, write = honed.tool(effect="read")(work), honed.tool(work)
        return [await read("a"), await read("a"), await write("b")]

    with honed.simulated():
        assert asyncio.run(main()) == [1, 1, "Done."]
    assert ran == ["a"]


def test_outside_a_compile_a_write_is_an_ordinary_function():
    assert honed.tool(effect="write")(lambda amount: amount + 1)(1) == 2


def test_a_stock_tool_can_neither_see_nor_set_the_caller():
    @honed.tool(effect="read")
    def whoami(caller: honed.Caller) -> str:
        return caller.user

    stock = dspy.Tool(whoami)
    with honed.caller("ann"):
        assert (stock.args, stock()) == ({}, "ann")
        with pytest.raises(ValueError, match="caller"):
            stock(caller="bob")


def test_only_the_threads_that_scored_work_starts_are_simulated(server):
    ran, go = [], threading.Event()
    write = honed.tool(name="pay", approval="auto")(lambda who: ran.append(who))
    agent = agent_on(server, [write], call("pay", who="agent"), "Bye.")

    def as_ann():
        with honed.caller("ann"):
            write("ann")

    unrelated = threading.Thread(target=lambda: go.wait() and write("unrelated"))
    unrelated.start()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with honed.simulated():
            pool.submit(agent, request="Pay").result()
            (own := threading.Thread(target=as_ann)).start()
            go.set()
            own.join(), unrelated.join()
        pool.submit(write, "afterwards").result()
    assert ran == ["unrelated", "afterwards"]


def test_roles_rules_and_secrets_hold_for_a_stock_tool_too(monkeypatch):
    monkeypatch.setenv("CRM_LOGIN", "open-sesame")

    @honed.tool(effect="read", roles="staff", allow=lambda order: order != "B", secrets={"key": "CRM_LOGIN"})
    def look(order: str, key: str):
        if order == "C":
            raise ValueError(f"401 for ?key={key}")
        return {"url": f"?key={key}"}

    with pytest.raises(honed.ToolError, match="role"):
        dspy.Tool(look)(order="A")
    with honed.caller(roles="staff"):
        assert dspy.Tool(look)(order="A") == {"url": "?key=***"}
        for order, message in {"B": "may not", "C": r"key=\*\*\*"}.items():
            with pytest.raises(honed.ToolError, match=message):
                dspy.Tool(look)(order=order)
