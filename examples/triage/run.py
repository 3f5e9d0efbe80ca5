"""Give each ticket in inbox.csv a queue and a priority, as learnt from history.csv."""

import csv
import os
import shutil
import tempfile
from pathlib import Path

import yaml

import honed

os.chdir(shutil.copytree(Path(__file__).parent, tempfile.mkdtemp(prefix="triage-"), dirs_exist_ok=True))
experiment = yaml.safe_load(Path("triage.yaml").read_text())
queue = honed.load(honed.compile(experiment).ref)
priority = honed.load(honed.compile(experiment | {"name": "priority", "columns": {"label": "priority"}}).ref)

with Path("inbox.csv").open(encoding="utf-8-sig", newline="") as inbox:
    for ticket in csv.DictReader(inbox):
        routed = queue(text=ticket["text"])
        where = routed.intent if routed.confidence >= 0.6 and routed.intent != "oos" else "a person"
        print(f"{ticket['id']}  {where:9} {priority(text=ticket['text']).intent:7} {ticket['text']}")
