"""`tool_call` on BFCL with SmolLM2-360M, against one uncompiled schema-constrained call and stock dspy.ReAct.

The rivals run on Honed's own engine, which is several times as fast as transformers, so the ratios are the method's.
"""

import contextlib
import json
import logging
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import dspy
import jsonschema

import honed
from honed.data.tasks import Requests
from honed.evaluation.calls import exact_calls
from honed.evaluation.records import Record
from honed.evaluation.statistics import compare
from honed.models.compact import CompactAdapter
from honed.models.entry import DEFAULT_CHAT, ModelEntry
from honed.models.gateway import Gateway
from honed.programs.base import serve
from honed.programs.tool_call import ToolCall
from honed.signatures.actions import Call

from harness import compile_experiment, start, timed

ROWS, PAIRED_ROWS = 200, 40
# With more turns it repeats itself, which only makes it slower.
REACT_TURNS = 3
TEST = Path("bfcl-test.jsonl")


def compile_on_train(data):
    lines = (data / "bfcl" / "test.jsonl").read_text(encoding="utf-8").splitlines()
    TEST.write_text("\n".join(random.Random(0).sample(lines, ROWS)), encoding="utf-8")
    files = {"train": data / "bfcl" / "train.jsonl", "test": TEST}
    compile_experiment(name="bfcl", program="tool_call", data=files, models=[DEFAULT_CHAT])


def against_one_call(data):
    plain = serve(ToolCall(), Gateway([ModelEntry(name=DEFAULT_CHAT)]))
    plain.planner.strategy.value = "free"
    race(Requests().read(TEST), {"one schema-constrained call": lambda **inputs: plain(**inputs).calls})


def against_react(data):
    logging.getLogger("dspy").setLevel(logging.ERROR)
    lm = Gateway([ModelEntry(name=DEFAULT_CHAT, max_tokens=160)]).lm(DEFAULT_CHAT)

    def react(adapter):
        def run(request, tools):
            made = []
            agent = dspy.ReAct("request -> answer", [recording(each, made) for each in tools], max_iters=REACT_TURNS)
            # The calls that it made count even if it then fails to submit, and a repeated call counts once.
            with dspy.context(lm=lm, adapter=adapter), contextlib.suppress(Exception):
                agent(request=request)
            return made

        return run

    adapters = {"default adapter": None, "Honed's schema-constrained adapter": CompactAdapter()}
    race(Requests().read(TEST)[:PAIRED_ROWS], {f"dspy.ReAct, {name}": react(each) for name, each in adapters.items()})


def recording(spec, made):
    def call(**arguments):
        if (this := Call(name=spec["name"], arguments=arguments)) not in made:
            made.append(this)
        return "Done."

    return dspy.Tool(call, spec["name"], spec["description"], spec["parameters"]["properties"], arg_types={})


def race(rows, rivals):
    program = honed.load("bfcl@candidate")
    entrants = {"Honed, compiled": lambda **inputs: program(**inputs).calls, **rivals}
    results = {}
    for name, run in entrants.items():
        run(request="What is 2 plus 3?", tools=rows[0].inputs["tools"])
        seconds, calls = timed(lambda run=run: [run(**row.inputs) for row in rows])
        scores = [
            exact_calls(dspy.Example(r.labels), dspy.Prediction(calls=c)) for r, c in zip(rows, calls, strict=True)
        ]
        results[name] = seconds, [Record(row, score=score) for row, score in zip(rows, scores, strict=True)]
        kinds = defaultdict(list)
        for row, score in zip(rows, scores, strict=True):
            kinds[row.stratum].append(score)
        valid = [is_valid(call, row) for row, made in zip(rows, calls, strict=True) for call in made]
        by_kind = {kind: f"{100 * fmean(each):.1f} of {len(each)}" for kind, each in sorted(kinds.items())}
        print(f"{name}: {100 * fmean(scores):.1f} on {len(rows)} rows, {seconds / len(rows):.2f} s a row, ", end="")
        print(f"{sum(valid)} of {len(valid)} calls valid; {json.dumps(by_kind)}", flush=True)
        if name in rivals:
            ours, records = results["Honed, compiled"]
            gain = compare(results[name][1], records)
            print(f"  Honed: {gain.points:+.1f} ({gain.low:+.1f} to {gain.high:+.1f}), {seconds / ours:.1f}x as fast")


def is_valid(call, row):
    schema = next(each["parameters"] for each in row.inputs["tools"] if each["name"] == call.name)
    return jsonschema.Draft202012Validator(schema | {"additionalProperties": False}).is_valid(call.arguments)


if __name__ == "__main__":
    start(__doc__, compile=compile_on_train, one_call=against_one_call, react=against_react)
