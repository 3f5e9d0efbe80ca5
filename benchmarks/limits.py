"""Each limit on size and nesting, tried at a tenth, just below and just above, under a cap on memory and CPU time.

    python benchmarks/limits.py [--quick] [--only WORD ...] [--share 0.97] [--gigabytes 8] [--seconds 300]

Every try is a process of its own. The exit status is 1 if a size below a limit is refused, if one above it is not
refused with a message, or if time or memory grows more than three times as fast as the size.
"""

import argparse
import contextlib
import multiprocessing
import resource
import sys
import tempfile
import time
from dataclasses import dataclass

from limit_cases import CASES

from honed.core.errors import HonedError
from honed.tools.errors import ToolError

SLACK = 3
# Below these, a ratio is noise.
LEAST_SECONDS, LEAST_MEGABYTES = 0.1, 20


@dataclass
class Outcome:
    state: str
    """`read`, `refused`, or else how it failed."""
    message: str = ""
    seconds: float = 0
    megabytes: float = 0

    def __str__(self):
        return f"{self.state} in {self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def apart(work):
    """What `work` returns in a forked process, or None if that is killed."""
    forking = multiprocessing.get_context("fork")
    receiver, sender = forking.Pipe(duplex=False)
    process = forking.Process(target=lambda: sender.send(work()))
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return None
    finally:
        process.join()


def capped(use, given, gigabytes, seconds):
    resource.setrlimit(resource.RLIMIT_DATA, (gigabytes * 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    try:
        use(given)
        outcome = Outcome("read")
    except (HonedError, ToolError) as error:
        outcome = Outcome("out of memory" if "MemoryError" in str(error) else "refused", str(error))
    except Exception as error:
        outcome = Outcome("crashed", repr(error))
    outcome.seconds = time.process_time() - started
    outcome.megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    return outcome


def attempt(case, size, caps):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        given = apart(lambda: case.make(size))
        return apart(lambda: capped(case.use, given, *caps)) or Outcome("killed")


def faults(tenth, below, above):
    if tenth.state != "read" or below.state != "read":
        yield f"below the limit: {below.message or tenth.message or below.state}"
    elif below.seconds > 10 * SLACK * max(tenth.seconds, LEAST_SECONDS):
        yield "time grows faster than the size"
    elif below.megabytes > 10 * SLACK * max(tenth.megabytes, LEAST_MEGABYTES):
        yield "memory grows faster than the size"
    if above.state != "refused":
        yield f"above the limit: {above.message or above.state}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--quick", action="store_true", help="only the cases that take a moment")
    parser.add_argument("--only", nargs="+", default=[""], help="only the cases with one of these words")
    parser.add_argument("--share", type=float, default=0.97, help="of the limit, for the try below it")
    parser.add_argument("--gigabytes", type=int, default=8)
    parser.add_argument("--seconds", type=int, default=300)
    given, failed = parser.parse_args(), False
    for name, case in CASES.items():
        if any(word in name for word in given.only) and (case.quick or not given.quick):
            size = int(case.limit * given.share)
            sizes = max(size // 10, 1), size, int(case.limit * 1.03) + 1
            tenth, below, above = (attempt(case, size, (given.gigabytes, given.seconds)) for size in sizes)
            print(
                f"{name}, {case.limit:,}\n  a tenth: {tenth}; below: {below}; above: {above}\n  {above.message[:200]}"
            )
            for fault in faults(tenth, below, above):
                print(f"  FAULT: {fault[:200]}")
                failed = True
            sys.stdout.flush()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
