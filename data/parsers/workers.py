"""Parsing on every core, in processes that a bad file can crash or hang without harm.

They are plain subprocesses: `multiprocessing` would run the user's script again in each.
"""

import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

from honed.core.errors import HonedError
from honed.core.progress import task
from honed.core.settings import cores
from honed.data.documents import from_json, to_json
from honed.data.parsers import ocr
from honed.data.parsers.folders import File
from honed.data.parsers.formats import parse, reader_of
from honed.data.parsers.reading import Reading

SECONDS_A_FILE = 120
SECONDS_A_MEGABYTE = 10
# A process takes about as long to start as this much HTML takes to parse.
BYTES_A_WORKER = 3_000_000
COMMAND = [sys.executable, "-P", "-m", __name__]

_BYTES_A_FILE = 5_000
# Small files are sent together, so that a process seldom waits for its next.
_BATCH_FILES, _BATCH_BYTES = 16, 500_000
# PDFium and the decoders of images are native code, and only one thread of a process may use the first.
_NATIVE = ("pdf", "image")
_STILL_READING = b"\n"


def parse_here(files: list[File]) -> dict[File, Reading]:
    if not files:
        return {}
    readers = {file: reader_of(file.path.name) for file in files}
    # Sending an export's rows from one process to another takes as long as reading them.
    apart = [file for file in files if readers[file] != "exports"]
    wanted = sum(file.stamp.size + _BYTES_A_FILE for file in apart) // BYTES_A_WORKER
    if wanted < 2:
        apart = [file for file in apart if readers[file] in _NATIVE]
    wanted = min(max(wanted, 1, sum(reader in _NATIVE for reader in readers.values()) // 3), cores(), len(apart))
    waiting = sorted(apart, key=lambda file: file.stamp.size)
    done: queue.SimpleQueue[tuple[File, Reading] | Exception] = queue.SimpleQueue()
    workers = [_Worker(waiting, done, cores() // wanted) for _ in range(wanted)]
    readings, elsewhere = {}, set(apart)
    with task("Reading documents", len(files)) as advance:
        try:
            for worker in workers:
                worker.start()
            for file in files:
                if file not in elsewhere:
                    readings[file] = parse(file.path, file.alone, file.photos)
                    advance(1)
            for _ in apart:
                if isinstance(result := done.get(), Exception):
                    raise result
                readings[result[0]] = result[1]
                advance(1)
        finally:
            waiting.clear()
            for worker in workers:
                worker.stop()
    return readings


class _Worker(threading.Thread):
    """Feeds one process, the largest file first, and starts another if it dies."""

    def __init__(
        self, waiting: list[File], done: "queue.SimpleQueue[tuple[File, Reading] | Exception]", threads: int
    ) -> None:
        super().__init__(daemon=True)
        self._waiting, self._done, self._threads = waiting, done, threads
        self._stopped = False
        self._process: subprocess.Popen[bytes] | None = None

    def run(self) -> None:
        try:
            while self._waiting and not self._stopped:
                self._serve()
        except Exception as error:
            self._done.put(error)

    def stop(self) -> None:
        self._stopped = True
        if self._process:
            self._process.kill()
        if self.is_alive():
            self.join()

    def _serve(self) -> None:
        # A notebook may have found Honed by adding to `sys.path`.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([_home(), os.environ.get("PYTHONPATH", _home())])}
        environment[ocr.THREADS] = str(self._threads)
        pipe = subprocess.PIPE
        process = subprocess.Popen(COMMAND, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)
        self._process = process
        with contextlib.suppress(BrokenPipeError), process:
            assert process.stdout
            if not process.stdout.readline() and not self._stopped:
                raise HonedError(f"A process to read documents did not start. To see why, run: {' '.join(COMMAND)}")
            while process.poll() is None and (batch := self._batch()):
                self._ask(process, batch)

    def _batch(self) -> list[File]:
        batch: list[File] = []
        with contextlib.suppress(IndexError):
            while len(batch) < _BATCH_FILES and sum(file.stamp.size for file in batch) < _BATCH_BYTES:
                batch.append(self._waiting.pop())
                # A small image can take seconds, and should not keep others from an idle process.
                if reader_of(batch[-1].path.name) == "image":
                    break
        return batch

    def _ask(self, process: "subprocess.Popen[bytes]", batch: list[File]) -> None:
        assert process.stdin and process.stdout
        seconds = SECONDS_A_FILE + SECONDS_A_MEGABYTE * batch[0].stamp.size / 2**20
        timer, deadline = _killing(process, seconds)
        with contextlib.suppress(OSError):
            requests = [[str(file.path), file.alone, file.photos] for file in batch]
            process.stdin.write(json.dumps(requests).encode() + b"\n")
            process.stdin.flush()
        while batch and (answer := process.stdout.readline()).endswith(b"\n"):
            if answer.lstrip(b"\r") == _STILL_READING:
                timer.cancel()
                timer, deadline = _killing(process, seconds)
                continue
            fields = json.loads(answer)
            fields["documents"] = list(map(from_json, fields["documents"]))
            self._done.put((batch.pop(0), Reading(**fields)))
        timer.cancel()
        if batch:
            process.kill()
            process.wait()
            late = time.monotonic() >= deadline
            problem = f"was not read within {seconds:.0f} seconds" if late else "crashed its parser"
            self._done.put((batch[0], Reading(failed=f"It {problem}. Save it again, or remove it.", lasting=False)))
            self._waiting += batch[1:]


def _killing(process: "subprocess.Popen[bytes]", seconds: float) -> tuple[threading.Timer, float]:
    timer, deadline = threading.Timer(seconds, process.kill), time.monotonic() + seconds
    timer.start()
    return timer, deadline


def _home() -> str:
    return str(Path(sys.modules["honed"].__path__[0]).parent)


def main() -> None:
    # Whatever a library prints must stay out of the answers.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        print("ready", file=answers, flush=True)
        # A long scan takes far more time than its size suggests, so each page starts the clock again.
        ocr.after_page.append(lambda: print(file=answers, flush=True))
        for path, alone, photos in (request for line in sys.stdin for request in json.loads(line)):
            reading = parse(Path(path), alone, photos)
            fields = vars(reading) | {"documents": list(map(to_json, reading.documents))}
            print(json.dumps(fields), file=answers, flush=True)


if __name__ == "__main__":
    main()
