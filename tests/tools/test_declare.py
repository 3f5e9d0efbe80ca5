from pathlib import Path

import pytest

import honed

from support import doubler, doubling

AGENT = """
import dspy, honed, pathlib
from concurrent.futures import ThreadPoolExecutor

{mark}
def refund(order: str) -> str:
    pathlib.Path("refunded").touch()
    return "done"

class Doubler(dspy.Module):
    def __init__(self):
        self.solve = dspy.Predict("question -> answer")
        {holding}

    def forward(self, question):
        try:
            {calling}
        except Exception:
            pass
        return self.solve(question=question + " (plain)")
"""


def compile_agent(server, mark="", holding="pass", calling="pass"):
    Path("doubler.py").write_text(AGENT.format(mark=mark, holding=holding, calling=calling))
    server.answer = doubling(lambda *_: True)
    return honed.compile(doubler(server, optimizer="none"))


@pytest.mark.parametrize(
    "parts",
    [
        {"holding": "self.agent = dspy.ReAct('a -> b', [refund])"},
        {"holding": "self.tools = {'x': [dspy.Tool(refund)]}"},
        {"mark": "@honed.tool", "holding": "self.act = refund"},
        {"mark": "@honed.tool(effect='write')", "calling": "refund('1')"},
        {"mark": "@honed.tool", "calling": "ThreadPoolExecutor().submit(refund, '1').result()"},
        {"calling": "dspy.Tool(refund)(order='1')"},
    ],
    ids=["react", "nested", "attribute", "called directly", "in a thread", "made in forward"],
)
def test_a_tool_not_declared_a_read_is_refused_before_it_can_run(server, parts):
    with pytest.raises(honed.HonedError, match='"refund" is not declared a read'):
        compile_agent(server, **parts)
    assert not Path("refunded").exists()


def test_a_declared_read_may_run(server, store):
    mark, holding = "@honed.tool(effect='read')", "self.agent = dspy.ReAct('a -> b', [refund])"
    assert compile_agent(server, mark, holding, "self.agent.tools['refund'](order='1')").compiled.score == 100
    assert Path("refunded").exists()


def test_outside_a_compile_a_write_is_an_ordinary_function():
    assert honed.tool(effect="write")(lambda amount: amount + 1)(1) == 2
