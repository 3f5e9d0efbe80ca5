"""Each pattern of a team on the sample's agent tasks, with the default embedded model and no search.

python benchmarks/teams.py . [--work FOLDER]

Every third task is scored, and the picker learns from the others.
"""

import time
from pathlib import Path
from statistics import fmean
from typing import get_args

import yaml

import honed
from honed.experiments.scaffold import init
from honed.programs.teams.settings import Pattern

from harness import start

MEMBERS = {
    "librarian": {"description": "Answers questions about policies and how to do things.", "tools": "search_knowledge"},
    "monitor": {"description": "Knows which services are down.", "tools": "service_status"},
    "desk": {"description": "Opens, looks up and closes tickets.", "tools": "*_ticket*"},
}

start(__doc__)
if not Path("agent.yaml").exists():
    init(Path())
    rows = Path("tasks.jsonl").read_text().splitlines(keepends=True)
    Path("train.jsonl").write_text("".join(row for at, row in enumerate(rows) if at % 3))
    Path("test.jsonl").write_text("".join(rows[::3]))
    changes = {
        "team": {"members": MEMBERS},
        "optimizer": "none",
        "data": {"train": "train.jsonl", "test": "test.jsonl"},
    }
    honed.compile(yaml.safe_load(Path("agent.yaml").read_text()) | changes)
agent = honed.load("helpdesk-agent@candidate")
with honed.simulated():
    agent(request="How long must a password be?")
for pattern in get_args(Pattern):
    agent.decide.pattern.value, clock = pattern, time.process_time()
    found = honed.evaluate(agent, "test.jsonl")
    print(
        f"{pattern}: task success {found.score:.1f} ({found.low:.1f} to {found.high:.1f}) on {found.rows} rows, "
        f"{found.errors} errors; a task takes {fmean(each.usage.calls for each in found.records):.2f} LM calls, "
        f"{fmean(each.usage.tokens for each in found.records):.0f} tokens and "
        f"{(time.process_time() - clock) / found.rows:.2f} s of CPU",
        flush=True,
    )
