"""Every command, Python call and endpoint, cold and warm, at two sizes. Run it with PYTHONPATH=tests."""

import csv
import http.client
import itertools
import json
import os
import random
import re
import resource
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from statistics import median

import honed
from honed.data.shapes import Messages
from honed.data.splits import split
from honed.models.embedded.encoders import Encoder
from honed.programs.interface import example_for
from honed.programs.router import Router

import projects
from harness import HONED, shown, start, timed
from loading import hammer, listening, post
from support import Server

SIZES, LARGE = (1, 10), 100_000
TEXT, QUESTION = "what is my credit limit", "In what country is Normandy located?"

# In an order in which each finds what it needs. `{n}` differs between the cold run and the warm one.
BUILDING = """
init sample{n}
init --tickets tickets.csv --corpus pages tickets{n}
index pages --out index
compile router.yaml --dry-run
compile router.yaml
compile rag.yaml
compile shop.yaml
"""
COMMANDS = f"""
search index "{QUESTION}"
export router router{{n}}
run router0 "{TEXT}"
run router "{TEXT}"
run rag@candidate "{QUESTION}"
run router --input more.csv
eval router more.csv
suggest router more.csv --out next{{n}}.xlsx
grade rag@candidate --sheet grades{{n}}.xlsx
report router --no-browser --out report.html
front router
diff router/1 router/3
guards more.csv
chat shop@candidate
approvals
approve {{approval}}
reject {{approval}}
journal
replay {{run}}
escalations
drafts
memory user1
monitor router
review router --list
stop --lift
forget --user user{{n}}
"""
CALLS = {
    "load(FOLDER)": "honed.load('router0')",
    "load(NAME)": "honed.load('router')",
    "a router's call": f"router(text={TEXT!r})",
    "a RAG call": "rag(question=next(questions))",
    "an assistant's call": "shop(text='When does the shop open?')",
    "open_index": "honed.open_index('index')",
    "a search": "search(query=next(questions))",
    "index, unchanged": "honed.index('pages', 'index')",
    "evaluate": "honed.evaluate('router', 'more.csv')",
    "quote": "honed.quote('router.yaml')",
    "approvals": "honed.approvals()",
    "approve": "honed.approve(next(waiting))",
    "escalations": "honed.escalations()",
    "UserData.export": "honed.UserData('user5').export()",
}
_NEEDS = {
    "router(": "router = honed.load('router')",
    "rag(": "rag = honed.load('rag@candidate')",
    "shop(": "shop = honed.load('shop@candidate')",
    "search(": "search = honed.open_index('index')",
    "waiting": "waiting = iter([each.id for each in honed.approvals()])",
}
_TIMING = """
import csv, statistics, time
questions, started = iter([row[0] for row in csv.reader(open("questions.csv"))][1:]), time.perf_counter()
import honed
{needs}
def once():
    clock = time.perf_counter()
    {call}
    return time.perf_counter() - clock
once()
print(time.perf_counter() - started, statistics.median(once() for _ in range({times})))
"""


def everything(data):
    table = defaultdict(list)
    for size in SIZES:
        Path(f"x{size}").mkdir()
        with chdir(f"x{size}"), Server() as server:
            os.environ["HONED_HOME"] = str(Path(".honed").resolve())
            projects.write(data, size, server)
            for name, *times in itertools.chain(_built(size), _endpoints(size), _commands(COMMANDS), _calls()):
                table[name] += times
                print(f"{size}x {name}:", *map(shown, times), file=sys.stderr, flush=True)
    print("| | Cold | Warm | Cold, 10x | Warm, 10x |\n|---|--:|--:|--:|--:|")
    for name, times in table.items():
        print(f"| {name} | {' | '.join(map(shown, times))} |")


def _built(size):
    yield from _commands(BUILDING)
    _run("promote router")
    yield "`compile`, searching for 30 s", _run("compile tuned.yaml"), None
    yield "`promote router`", _run("promote router", check=False), None
    _run("promote router --force --reason timing", check=False)
    yield "`rollback router`", _run("rollback router"), None
    _run("promote router --force --reason timing")
    projects.use(size)


def _commands(lines):
    for line in lines.strip().splitlines():
        times = []
        for n in range(2):
            first = honed.approvals()[0] if "{approval}" in line or "{run}" in line else None
            times.append(_run(line.format(n=n, approval=first and first.id, run=first and first.run_id)))
        words = [each if '"' not in each else "TEXT" for each in shlex.split(line, posix=False)]
        yield f"`{' '.join(words).format(n='', approval='ID', run='ID')}`", *times


def _run(line, check=True):
    seconds, done = timed(subprocess.run, [HONED, *shlex.split(line)], input="hello\n", capture_output=True, text=True)
    assert not (check and done.returncode), (line, done.stderr)
    return seconds


def _calls():
    for name, call in CALLS.items():
        needs = "\n".join(line for cue, line in _NEEDS.items() if cue in call)
        script = _TIMING.format(needs=needs, call=call, times=1 if name in ("evaluate", "quote") else 9)
        yield f"Python: {name}", *map(float, subprocess.check_output([sys.executable, "-c", script]).split())


def _endpoints(size):
    texts = iter(projects.column("more.csv") * 2)
    rpc = {"jsonrpc": "2.0", "id": 1}

    def message():
        return {"messageId": str(random.random()), "role": "user", "parts": [{"kind": "text", "text": next(texts)}]}

    with _serving("router") as (seconds, port, ask):
        yield "`serve router`, until ready", seconds, None
        yield ask("/v1/run", lambda: {"text": next(texts)})
        chat = {"model": "router"}
        yield ask("/v1/chat/completions", lambda: chat | {"messages": [{"role": "user", "content": next(texts)}]})
        tool = {"name": "router", "arguments": {"text": TEXT}}
        yield ask("/mcp", lambda: rpc | {"method": "tools/call", "params": tool})
        yield ask("/a2a", lambda: rpc | {"method": "message/send", "params": {"message": message()}})
        asked = projects.column("more.csv")[: projects.TURNS * size]
        _, done = hammer(port, lambda connection, text: post(connection, "/v1/run", {"text": text})[1], asked)
        turns = iter([each["honed"]["id"] for each, _ in done])
        yield ask("/v1/feedback", lambda: {"id": next(turns), "rating": "down"})
        paths = "/v1/monitor /v1/status /metrics /health /openapi.json /v1/models /.well-known/agent-card.json /"
        yield from map(ask, paths.split())
    with _serving("shop@candidate") as (seconds, _, ask):
        yield "`serve shop`, until ready", seconds, None
        yield "`/v1/run`, an assistant", *ask("/v1/run", lambda: {"text": "Where is order 4411?"})[1:]
        waiting = iter(honed.approvals(user="user9"))
        yield ask("/v1/approvals")
        run_id = honed.approvals()[0].run_id
        yield ask("/v1/runs/ID", named=lambda: run_id)
        yield ask("/v1/approvals/ID", lambda: {"action": "approve"}, named=lambda: next(waiting).id)


@contextmanager
def _serving(ref):
    def ask(path, body=None, named=lambda: "ID"):
        headers, times = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}, []
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for _ in range(10):
                sent, started = body and json.dumps(body()), time.perf_counter()
                connection.request("POST" if body else "GET", path.replace("ID", named()), sent, headers)
                said = (reply := connection.getresponse()).read()
                times.append(time.perf_counter() - started)
                assert reply.status < 300 and not re.search(rb'"error":\{"(code|message)"|"isError":true', said), (
                    path,
                    said[:300],
                )
        return f"`{path}`", times[0], median(times[1:])

    started = time.perf_counter()
    with listening([HONED, "serve", ref]) as (_, port):
        yield time.perf_counter() - started, port, ask


def large(data):
    """Synthetic rows: each joins two real messages of one label."""
    by_label, pick = {}, random.Random(0)
    for row in Messages().read(data / "banking77" / "train.csv"):
        by_label.setdefault(row.stratum, []).append(row.inputs["text"])
    with Path("large.csv").open("w", newline="", encoding="utf-8") as file:
        labels = pick.choices(list(by_label), k=LARGE)
        csv.writer(file).writerows([("text", "label"), *((" ".join(pick.sample(by_label[x], 2)), x) for x in labels)])
    reading, rows = timed(Messages().read, Path("large.csv"))
    splitting, parts = timed(split, {"train": rows}, {}, 0)
    router = Router(Encoder())
    router.head.method.value = "trained"
    examples = [example_for(router, row) for row in parts.train + parts.dev]
    fitting, _ = timed(router.head.fit, examples)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{LARGE:,} rows: read {reading:.1f} s, split {splitting:.1f} s")
    print(f"{len(examples):,} of them embedded and fitted in {fitting:.0f} s, with a peak of {peak:.1f} GB")


start(__doc__, everything=everything, large=large)
