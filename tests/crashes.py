"""Runs 200 refunds in processes that die by SIGKILL at random points, and prints what became of the writes.

It is a script because it forks, which a process with other tests' threads in it cannot do safely.
"""

import contextlib
import gc
import itertools
import json
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import sqlalchemy.dialects.sqlite

import honed
import honed.tools.nesting
from honed.tools import journal

from support import Server, agent_on, call

RUNS = 200
journal.LEASE_SECONDS = 1.0
points = itertools.count(1)
fatal = 0


def point(*_, **__):
    """Before and after each statement, at each commit, and on either side of the write itself."""
    if next(points) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)


def note(file, order):
    with Path(file).open("a") as log:
        log.write(f"{order}\n")


def noted(file):
    return Counter(Path(file).read_text().split() if Path(file).exists() else [])


@honed.tool
def refund(order: str) -> str:
    point()
    note("paid", order)
    point()
    return "Refunded."


def model(asked):
    order = asked.body["messages"][1]["content"]
    return "That is dealt with." if len(asked.body["messages"]) > 2 else call("refund", order=order)


def in_a_child(work, death=None):
    """`death` is the number of a point, or a time in seconds."""
    global fatal, points
    if child := os.fork():
        return child
    try:
        if isinstance(death, float):
            threading.Timer(death, os.kill, (os.getpid(), signal.SIGKILL)).start()
        fatal, points = death, itertools.count(1)
        with contextlib.suppress(honed.HonedError):
            work(agent)
        os._exit(0)
    finally:
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def finished(*children):
    for child in children:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        found["killed"] += status != 0


def waiting():
    """Read in a child too, as an open SQLite connection must not be carried over a fork."""
    time.sleep(journal.LEASE_SECONDS * 1.1)
    listed = Path("waiting.json")
    finished(
        in_a_child(lambda _: listed.write_text(json.dumps({a.request: (a.id, a.state) for a in honed.approvals()})))
    )
    return json.loads(listed.read_text())


def ask(order):
    return lambda agent: agent(request=order).approvals and note("shown", order)


def deaths():
    return chance.choice([chance.randint(1, 34), chance.randint(1, 34), chance.uniform(0, 0.04)])


chance, found = random.Random(0), Counter()
for event in ("before_cursor_execute", "after_cursor_execute", "commit"):
    sqlalchemy.event.listen(sqlalchemy.Engine, event, point)

with Server() as server:
    server.answer = model
    with honed.simulated():
        agent_on(server, [refund])(request="so that children need import nothing")
    agent = agent_on(server, [refund])
    # A child that collected its parent's objects would have to copy every page of them.
    gc.freeze()
    intents = {f"A{at}": chance.choice(["approve"] * 3 + ["race", "race", "reject", "leave"]) for at in range(RUNS)}
    for order in intents:
        finished(in_a_child(ask(order), deaths() if chance.random() < 0.3 else None))
    pending = waiting()
    found["lost"] = len(noted("shown").keys() - pending.keys())
    found["unapproved"] = noted("paid").total()

    for order, (approval, _) in pending.items():
        decide = {"reject": "reject", "leave": None}.get(intents[order], "approve")
        work = lambda agent, decide=decide, approval=approval: getattr(agent, decide)(approval)  # noqa: E731
        if intents[order] == "race":
            found["raced"] += 1
            finished(in_a_child(work), in_a_child(work))
        elif decide:
            finished(in_a_child(work, deaths()))

    given_up = set()
    for order, (approval, state) in waiting().items():
        found[state] += 1
        if state == "unknown":
            finished(in_a_child(lambda agent, a=approval: agent.approve(a)))
            happened = order in noted("paid")
            given_up |= set() if happened else {order}
            finished(in_a_child(lambda agent, a=approval, h=happened: agent.resolve(a, happened=h)))
        elif intents[order] != "leave":
            decide = "reject" if intents[order] == "reject" else "approve"
            finished(in_a_child(lambda agent, a=approval, d=decide: getattr(agent, d)(a)))

    paid, left = noted("paid"), waiting()
    approved = {order for order in pending if intents[order] in ("approve", "race")}
    untouched = {order for order in pending if intents[order] == "leave"}
    found["unapproved"] += len(paid.keys() - approved)
    found["doubled"] = sum(count > 1 for count in paid.values())
    found["lost"] += len(approved - given_up - paid.keys()) + len(untouched - left.keys())
    found["left waiting"] = len(left.keys() - untouched)
    print(json.dumps({"paid": len(paid), "unknown": 0, "interrupted": 0, **found}))
