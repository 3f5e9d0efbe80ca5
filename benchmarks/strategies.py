"""Each rung, team and reasoning strategy on the sample's agent tasks, and the last on word problems too.

A variant is a name and the keys that it adds to the experiment. To add a row to a table, add one to its dictionary.
Nothing is searched: each variant is built as written, and all meet the same test rows. The data folder is not read.
"""

import json
import random
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean

import yaml

from honed.core.budget import Budget, Limits
from honed.evaluation.scoring import measure, scoring
from honed.evaluation.statistics import compare
from honed.experiments.experiment import read_experiment
from honed.experiments.preparing import prepare
from honed.models.entry import DEFAULT_CHAT
from honed.models.tab import open_tab
from honed.optimizers.optimizer import Optimizer, Task

import harness

STRATEGIES = {name: {"strategy": name} for name in ("direct", "reasoned", "vote", "tree", "refine")}
MEMBERS = {
    "librarian": {"description": "Answers questions about policies and how to do things.", "tools": "search_knowledge"},
    "monitor": {"description": "Knows which services are down.", "tools": "service_status"},
    "desk": {"description": "Opens, looks up and closes tickets.", "tools": "*_ticket*"},
}
AGENT_VARIANTS = {
    **{rung: {"rung": rung} for rung in ("loop", "prompt", "round", "chain", "plan")},
    **{f"{rung} with reflexion": {"rung": rung, "reflexion": True} for rung in ("loop", "plan")},
    **{name: {"team": {"members": MEMBERS, "pattern": name}} for name in ("handoffs", "supervisor", "proposers")},
    **{name: keys for name, keys in STRATEGIES.items() if name != "direct"},
}
PROBLEMS = 40

SOLVER = '''
import dspy

class Solve(dspy.Signature):
    """Solve the word problem."""

    question: str = dspy.InputField()
    answer: int = dspy.OutputField()

def Solver():
    return dspy.Predict(Solve)
'''


def table(experiment, variants, folder):
    """Gains are over the first variant, row by row."""
    print("| Variant | Score | Gain (95%) | Errors | LM calls | Tokens | CPU seconds |\n|---|---|---|---|---|---|---|")
    first = None
    for name, keys in variants.items():
        records, seconds = scored(experiment | keys, folder, Path(tempfile.mkdtemp()))
        gain = compare(first := first or records, records)
        print(
            f"| {name} | {100 * fmean(each.score for each in records):.1f} | {gain.low:+.1f} to {gain.high:+.1f} "
            f"| {sum(bool(each.error) for each in records)} of {len(records)} "
            f"| {fmean(each.usage.calls for each in records):.1f} | {fmean(each.usage.tokens for each in records):.0f} "
            f"| {seconds / len(records):.2f} |",
            flush=True,
        )


def scored(experiment, folder, scratch):
    """The records of the test rows, with no reply reused, and the CPU time that they took."""
    job = prepare(read_experiment(experiment)[0], folder, scratch)
    task = Task(program=job.program, gateway=job.gateway, metric=job.metric, train=job.splits.train, dev=job.splits.dev)
    with open_tab(None) as tab, scoring(tab=tab):
        builder = Optimizer(task, Budget(Limits()))
        program = builder.final(builder.baseline)
        for model in job.gateway.everyone:
            model.open()
        began = time.process_time()
        return measure(program, job.splits.test, job.metric, "Scoring"), time.process_time() - began


def agent(data):
    if not (folder := Path("desk")).exists():
        subprocess.run([harness.HONED, "init", folder], check=True, capture_output=True)
    table(yaml.safe_load((folder / "agent.yaml").read_text()), AGENT_VARIANTS, folder.resolve())


def sums(data):
    chance, rows = random.Random(0), {}
    while len(rows) < PROBLEMS + 12:
        rows.update([problem(chance)])
    listed = [{"question": question, "answer": answer} for question, answer in rows.items()]
    for name, part in {"train": listed[PROBLEMS:], "test": listed[:PROBLEMS]}.items():
        Path(f"{name}.json").write_text(json.dumps(part))
    Path("solver.py").write_text(SOLVER)
    experiment = {
        "name": "sums",
        "program": "solver:Solver",
        "data": {"train": "train.json", "test": "test.json"},
        "models": [{"name": DEFAULT_CHAT, "max_tokens": 192}],
        "metric": "accuracy",
    }
    table(experiment, STRATEGIES, Path.cwd())


def problem(chance):
    """Two operations on small numbers."""
    thing = chance.choice(["apples", "pencils", "stamps", "eggs", "books", "coins"])
    big, some, few = chance.randint(12, 40), chance.randint(3, 9), chance.randint(2, 6)
    answers = {
        f"A shop has {big} {thing}. It sells {some} and gets {few} more. How many are there now?": big - some + few,
        f"There are {few} boxes of {some} {thing}, and {big} loose ones. How many in all?": few * some + big,
        f"I buy {few} packs of {some} {thing} and give away {few + 1}. How many are left?": few * some - few - 1,
        f"A shelf holds {big} {thing}. Another holds {some} more than that. How many on both?": 2 * big + some,
        f"{few} children share {few * some} {thing} equally. Each then finds {big}. How many has each?": some + big,
    }
    return chance.choice([*answers.items()])


if __name__ == "__main__":
    harness.start(__doc__, agent=agent, sums=sums)
