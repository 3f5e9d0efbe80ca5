"""What the benchmarks share: arguments, a project folder, timing, and a line about the machine."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from honed.core.settings import cores

HONED = str(Path(sys.executable).with_name("honed"))


def start(description, **parts):
    """Parse the command line and enter the project folder. `parts` are the steps that can be run alone."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--work", type=Path, help="keep the project here, so that a later step can reuse it")
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    work = arguments.work or Path(tempfile.mkdtemp(prefix="honed-benchmark-"))
    work.mkdir(parents=True, exist_ok=True)
    os.chdir(work)
    os.environ["HONED_HOME"] = str(Path(".honed").resolve())
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    print(f"{_processor()}, {cores()} cores, Python {platform.python_version()}", flush=True)
    for name in getattr(arguments, "only", ()):
        parts[name](data)
    return data


def honed(*arguments):
    """Run a command as a user would, and return its JSON."""
    return json.loads(
        subprocess.run([HONED, *map(str, arguments), "--json"], stdout=subprocess.PIPE, check=True).stdout
    )


def compile_experiment(**experiment):
    file = Path(f"{experiment['name']}.yaml")
    file.write_text(json.dumps(experiment, default=str))
    seconds, result = timed(honed, "compile", file)
    before, after, gain = result["baseline"], result["compiled"], result["gain"]
    print(
        f"{result['name']}: {result['metric']} {before['score']:.1f} -> {after['score']:.1f} "
        f"({after['low']:.1f} to {after['high']:.1f}) on {after['rows']} test rows, {after['errors']} errors; "
        f"{result['verdict']} ({gain['low']:+.1f} to {gain['high']:+.1f}); {after['latency_ms']:.1f} ms a row; "
        f"compiled in {seconds:.0f} s with {result['lm_calls']} LM calls; changed {result['changes']}",
        flush=True,
    )
    return result


def timed(work, *arguments, **keywords):
    started = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - started, result


def shown(seconds):
    return (
        "" if seconds is None else f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.{seconds < 0.01:d}f} ms"
    )


def _processor():
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor()
