"""A worker's own process on a node of the cluster."""

import os
import queue
import shutil
import tempfile
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

from filelock import FileLock

from honed.core import settings
from honed.core.cluster.line import Line, Message
from honed.core.threads import in_background

_DECISIVE = ("honed", "dspy", "rapidocr")
"""With another version of one of these, or without it, a worker could give other results than the driver."""
_PREFIX, _LOCK, _HELD = "honed-worker-", "alive.lock", "held"


def installed() -> dict[str, str | None]:
    return {name: next((each.version for each in distributions(name=name)), None) for name in _DECISIVE}


class Worker:
    """A Ray actor. Ray has no way to call a driver, so the driver keeps asking for its messages."""

    def __init__(self, cores: int) -> None:
        _sweep()
        self._home = tempfile.mkdtemp(prefix=_PREFIX)
        self._alive = FileLock(Path(self._home, _LOCK))
        self._alive.acquire()
        Path(self._home, _HELD).touch()
        os.environ.update({"HONED_HOME": self._home, settings.CORES: str(cores)})
        self._outbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._line = Line(self._outbox.put)
        # It takes seconds, which can pass while the driver reads its files, and not in the budget's minutes.
        self._imported = in_background(partial(import_module, "dspy"))

    def installed(self) -> dict[str, str | None]:
        return installed()

    def put(self, message: Message) -> None:
        # Two threads that import at once can each find half of a module.
        self._imported.exception()
        self._line.receive(message)

    def take(self) -> list[Message]:
        return [self._outbox.get(), *(self._outbox.get() for _ in range(self._outbox.qsize()))]

    def clean_up(self) -> None:
        shutil.rmtree(self._home, ignore_errors=True)


def _sweep() -> None:
    """Remove the homes of workers that were killed, which may hold code, and documents that were being parsed."""
    for held in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_HELD}"):
        with suppress(OSError), FileLock(held.with_name(_LOCK), blocking=False):
            shutil.rmtree(held.parent)
