"""What the loop itself costs, with a scripted model on loopback. Run it with PYTHONPATH=tests."""

import time
from statistics import median

import dspy

import honed
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway

from harness import start, timed
from support import Acts, Server, agent_on, call

RUNS = 30


@honed.tool(effect="read")
def look(order: int, seconds: float) -> str:
    """Find an order."""
    time.sleep(seconds)
    return "It has shipped."


def against_react(server):
    ours, stock = agent_on(server, [look]), dspy.ReAct("request -> answer", [look])
    lm = Gateway([ModelEntry(**server.entry())]).lm("server/scripted")
    for label, (reads, seconds) in {"one instant read": (1, 0), "four reads of 100 ms": (4, 0.1)}.items():

        def answer(asked, reads=reads, seconds=seconds):
            if "tool_call_id" not in asked.text:
                return Acts([("look", {"order": at, "seconds": seconds}) for at in range(reads)])
            return call("submit", answer="On its way.") if "submit" in asked.offered else "On its way."

        server.answer = answer
        with dspy.context(lm=lm):
            turns = [[timed(each, request="Where is it?")[0] for each in (ours, stock)] for _ in range(RUNS)]
        mine, theirs = (1000 * median(each) for each in zip(*turns, strict=True))
        print(f"{label}: Honed {mine:.0f} ms, journalled; dspy.ReAct {theirs:.0f} ms; {theirs / mine:.1f}x")


if __name__ == "__main__":
    start(__doc__)
    with Server() as running:
        against_react(running)
