"""Each way of calling a router, from a cold start, and reading and training at ten times banking77's size."""

import csv
import random
import resource
import statistics
import subprocess
import sys
from pathlib import Path

from honed.data.shapes import Messages
from honed.data.splits import split
from honed.models.embedded.encoders import Encoder
from honed.programs.interface import example_for
from honed.programs.router import Router

from harness import HONED, compile_experiment, honed, start, timed

LARGE = 100_000


def cold(data):
    folder = data / "clinc150"
    compile_experiment(name="small", program="router", data=folder / "dev.csv")
    honed("export", "small@candidate", "folder")
    empty_typer = "import typer; app = typer.Typer(); app.command()(lambda: 0); app(['--help'])"
    commands = {
        "an empty Typer app's --help": [sys.executable, "-c", empty_typer],
        "honed --help": [HONED, "--help"],
        "honed run FOLDER TEXT": [HONED, "run", "folder", "book me a flight"],
        "honed run NAME TEXT": [HONED, "run", "small@candidate", "book me a flight"],
        "honed run FOLDER --input, 15,100 rows": [HONED, "run", "folder", "--input", folder / "train.csv"],
    }
    for name, command in commands.items():
        times = [
            timed(subprocess.run, command, capture_output=True, check=True)[0]
            for _ in range(1 if "input" in name else 5)
        ]
        print(f"{name}: {statistics.median(times):.2f} s", flush=True)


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


start(__doc__, cold=cold, large=large)
