"""One process for the work that needs torch, so that torch and CUDA stay out of the caller's.

Jobs take turns. The process ends when it is idle, which gives a GPU's memory back.
"""

import atexit
import json
import os
import queue
import subprocess
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from honed.core.errors import Halt
from honed.core.files import write_json
from honed.core.run import current_run
from honed.models.embedded.batching import PATIENCE
from honed.models.embedded.store import Converted, original, torch_command
from honed.models.errors import ModelUnavailable

IDLE_SECONDS = 120.0
"""How long the process waits for another job, which then does not import torch again."""


class JobFailed(ModelUnavailable):
    """Its message is only the cause."""


def run(model: Converted, job: dict[str, Any], **arrays: Any) -> dict[str, np.ndarray]:
    """What `jobs.carry_out` gives, with the model's original files."""
    with tempfile.TemporaryDirectory(prefix="honed-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        np.savez(folder / "job.npz", **arrays)
        write_json(folder / "job.json", {**job, "source": str(original(model)), "revision": model.revision})
        if failure := _keeper(os.getpid()).work(folder, brief=job["kind"] == "outputs"):
            raise JobFailed(failure[:400])
        with np.load(folder / "result.npz", allow_pickle=False) as stored:
            return dict(stored)


class _Process:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._replies: queue.SimpleQueue[list[str]] = queue.SimpleQueue()
        command, environment = torch_command("jobs")
        self.child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, env=environment
        )
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.child.stdout
        with self.child.stdout as lines:
            for line in lines:
                # A library may print while it is imported.
                if line.startswith(b'["'):
                    self._replies.put(json.loads(line))
        self._replies.put([])

    def work(self, folder: Path) -> str:
        """Why the job failed, if it did."""
        assert self.child.stdin
        with suppress(OSError):
            os.write(self.child.stdin.fileno(), json.dumps(str(folder)).encode() + b"\n")
        while True:
            current_run().check()
            with suppress(queue.Empty):
                if not (reply := self._replies.get(timeout=PATIENCE)):
                    return self._last_words()
                # Any other is for a job whose caller stopped waiting.
                if reply[0] == str(folder):
                    return reply[1]

    def _last_words(self) -> str:
        code = self.child.wait()
        self._log.seek(0)
        said = self._log.read().decode(errors="replace").strip().splitlines()
        return said[-1] if said and code > 0 else f"its process ended with code {code}"

    def end(self) -> None:
        assert self.child.stdin
        self.child.kill()
        self.child.wait()
        self.child.stdin.close()
        self._log.close()


class _Keeper:
    """Starts the process, gives it one job at a time, and ends it."""

    def __init__(self) -> None:
        self.process: _Process | None = None
        self._turn = threading.Lock()
        self._idle: threading.Timer | None = None

    def work(self, folder: Path, *, brief: bool) -> str:
        """A `brief` job that is no longer wanted is left to finish, so that others need not wait for a new process."""
        while not self._turn.acquire(timeout=PATIENCE):
            current_run().check()
        sound = False
        try:
            if self._idle:
                self._idle.cancel()
            if self.process and self.process.child.poll() is not None:
                self.end()
            self.process = self.process or _Process()
            failure = self.process.work(folder)
            # After some errors CUDA refuses all further work in that process.
            sound = not failure
            return failure
        except Halt:
            sound = brief
            raise
        finally:
            try:
                self._end_later() if sound else self.end()
            finally:
                self._turn.release()

    def _end_later(self) -> None:
        self._idle = threading.Timer(IDLE_SECONDS, self._end_if_idle)
        self._idle.daemon = True
        self._idle.start()

    def _end_if_idle(self) -> None:
        with self._turn:
            if self._idle is threading.current_thread():
                self.end()

    def end(self) -> None:
        process, self.process = self.process, None
        if process:
            process.end()


@cache
def _keeper(process: int) -> _Keeper:
    """One for each process, since a fork must not read its parent's replies."""
    return _Keeper()


atexit.register(lambda: _keeper(os.getpid()).end())
