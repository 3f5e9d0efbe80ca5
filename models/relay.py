"""Reading a server's stream without being held by it."""

import queue
import threading
from collections.abc import Generator
from contextlib import closing
from contextvars import copy_context
from typing import Any, TypeVar

from honed.core.run import current_run
from honed.models.embedded.batching import PATIENCE

T = TypeVar("T")

_END = object()


def relayed(source: Generator[T, None, None]) -> Generator[T, None, None]:
    """The source's items, read in another thread, so that a run can be cancelled while its server is silent.

    Once this is closed, the source is closed at its next item, which drops the connection and so stops the server.
    """
    items, left, run = queue.SimpleQueue[Any](), threading.Event(), current_run()

    def read() -> None:
        try:
            with closing(source):
                for item in source:
                    if left.is_set():
                        return
                    items.put(item)
            items.put(_END)
        except BaseException as error:
            items.put(error)

    threading.Thread(target=copy_context().run, args=(read,), name="honed-relay", daemon=True).start()
    try:
        while True:
            run.check()
            try:
                item = items.get(timeout=PATIENCE)
            except queue.Empty:
                continue
            if item is _END:
                return
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        left.set()
