"""The processor time, disk and memory that keeping a router's turns takes, on banking77's messages."""

import csv
import resource
import secrets
import time
from pathlib import Path

from honed.core.run import Caller, Event, Usage
from honed.experiments.operating.recording import Manner, Recorder
from honed.experiments.operating.settings import ReviewSettings
from honed.experiments.operating.turns import Served

import harness

TURNS, BATCH = 100_000, 250

with (harness.start(__doc__) / "banking77/train.csv").open(encoding="utf-8") as file:
    rows = list(csv.DictReader(file))
backlog, spent = Recorder("bank", ReviewSettings(), lambda version: Manner(), shadowed=False).backlog, 0.0
for first in range(0, TURNS, BATCH):
    turns = []
    for number in range(first, first + BATCH):
        row, now = rows[number % len(rows)], time.time()
        texts = {"text": row["text"]}, {"intent": row["label"], "confidence": 0.9}
        about = secrets.token_hex(12), "bank", "bank/1", "champion", "run", Caller(f"user{number % 500}")
        turns.append(Served(*about, *texts, "ok", None, now, 0.004, Usage(), [Event("stage", "", now, 0, *texts)] * 3))
    before = time.process_time()
    for turn in turns:
        backlog.add(turn)
    backlog.flush()
    spent += time.process_time() - before
    if (done := first + BATCH) in (TURNS // 10, TURNS):
        disk, peak = Path(".honed/turns.sqlite").stat().st_size, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"{done:,} turns: {1000 * spent / done:.3f} ms and {disk / done:.0f} bytes each; peak {peak // 1024} MB")
