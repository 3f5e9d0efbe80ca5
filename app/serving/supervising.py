"""`--workers`: processes that take turns at one port, and are replaced if they die.

Uvicorn's own supervisor lets each take requests as soon as it has loaded, prints a failure once for each, and leaves
them running if it is killed.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path

from pydantic import BaseModel

from honed.app.serving.settings import ServeSettings
from honed.core.errors import HonedError, InputError
from honed.core.progress import log

RETRY_SECONDS = 5.0
"""The least time between two starts of the same worker."""


class Orders(BaseModel):
    ref: str
    settings: ServeSettings
    trust: bool
    listener: int
    folder: Path
    size: int
    number: int


class Loaded(BaseModel):
    """A worker's one message."""

    version: str = ""
    error: str = ""


class _Worker:
    """It stops at an empty message, or when its line is closed, which also happens if the supervisor is killed."""

    def __init__(self, orders: Orders) -> None:
        self.orders, self.started = orders, time.monotonic()
        self.line: Connection
        self.line, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-m", "honed.app.serving.worker", str(theirs.fileno())]
            # In a session of its own, or a Ctrl-C would reach it both from the terminal and from here.
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=(theirs.fileno(), orders.listener), start_new_session=True
            )
        self.tell(orders.model_dump_json().encode())

    def tell(self, message: bytes) -> None:
        with suppress(OSError):
            self.line.send_bytes(message)

    def hear(self) -> Loaded:
        try:
            return Loaded.model_validate_json(self.line.recv_bytes())
        except (EOFError, OSError):
            code = self.process.wait()
            return Loaded(error=f"Its process ended with {f'signal {-code}' if code < 0 else f'status {code}'}.")


class Supervisor:
    def __init__(self, ref: str, settings: ServeSettings, trust: bool, size: int, listener: socket.socket) -> None:
        if os.name != "posix":
            raise InputError("--workers needs Linux or macOS. Start a server on a port of its own for each instead.")
        self._given = {"ref": ref, "settings": settings, "trust": trust, "size": size, "listener": listener.fileno()}
        self._size, self._listener = size, listener
        self._workers: dict[int, _Worker] = {}

    def run(self, announce: Callable[[str], None]) -> None:
        """Until a signal comes, and the workers have finished their turns."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with tempfile.TemporaryDirectory(prefix="honed-") as folder:
            try:
                for number in range(self._size):
                    orders = Orders.model_validate(self._given | {"folder": folder, "number": number})
                    self._workers[number] = _Worker(orders)
                announce(self._open())
                self._watch()
            finally:
                self._stop()

    def _open(self) -> str:
        """None takes a request until all can, since a client that keeps its connection stays with its worker."""
        for worker in self._workers.values():
            if (loaded := worker.hear()).error:
                raise HonedError(loaded.error)
        self._listener.listen()
        for worker in self._workers.values():
            worker.tell(b"go")
        return loaded.version

    def _watch(self) -> None:
        while True:
            heard = wait([each.line for each in self._workers.values() if not each.line.closed], timeout=1)
            for number, worker in self._workers.items():
                if worker.line in heard:
                    if error := worker.hear().error:
                        log.warning("Worker %d has stopped, and is being replaced. %s", number, error)
                        worker.line.close()
                    else:
                        worker.tell(b"go")
                elif worker.process.poll() is not None and time.monotonic() > worker.started + RETRY_SECONDS:
                    worker.line.close()
                    self._workers[number] = _Worker(worker.orders)

    def _stop(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self._listener.close()
        try:
            for worker in self._workers.values():
                worker.tell(b"")
            for worker in self._workers.values():
                worker.process.wait()
        except KeyboardInterrupt:
            for worker in self._workers.values():
                worker.process.kill()
            raise SystemExit(130) from None
