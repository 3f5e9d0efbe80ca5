"""A worker's own process on a node of the cluster."""

import os
import queue
import shutil
import tempfile
from importlib.metadata import distributions

from honed.core import settings
from honed.core.cluster.line import Line, Message

_DECISIVE = ("honed", "dspy", "rapidocr")
"""With another version of one of these, or without it, a worker could give other results than the driver."""


def installed() -> dict[str, str | None]:
    return {name: next((each.version for each in distributions(name=name)), None) for name in _DECISIVE}


class Worker:
    """A Ray actor. Ray has no way to call a driver, so the driver keeps asking for its messages."""

    def __init__(self, cores: int) -> None:
        self._home = tempfile.mkdtemp(prefix="honed-worker-")
        os.environ.update({"HONED_HOME": self._home, settings.CORES: str(cores)})
        self._outbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._line = Line(self._outbox.put)

    def installed(self) -> dict[str, str | None]:
        return installed()

    def put(self, message: Message) -> None:
        self._line.receive(message)

    def take(self) -> list[Message]:
        return [self._outbox.get(), *(self._outbox.get() for _ in range(self._outbox.qsize()))]

    def clean_up(self) -> None:
        shutil.rmtree(self._home, ignore_errors=True)
