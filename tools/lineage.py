"""Telling the threads that a program starts while it is scored from the others of the process.

A new thread inherits no context, so without this a write in one would be real. While any scoring is open, and only
then, starting a thread or submitting to a pool hands on a value.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

_HANDED = "_honed_handed"

_lock, _users = threading.Lock(), 0
_originals: dict[str, Any] = {}


def handed() -> Any:
    """What this thread, or the task that it is running, was handed."""
    return getattr(threading.current_thread(), _HANDED, None)


@contextmanager
def handing_on(value: Callable[[], Any]) -> Iterator[None]:
    """`value` is asked in the thread that starts the work."""
    global _users
    with _lock:
        if not _users:
            _wrap(value)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                threading.Thread.start, ThreadPoolExecutor.submit = _originals["start"], _originals["submit"]  # type: ignore[method-assign]


def _wrap(value: Callable[[], Any]) -> None:
    start, submit = _originals["start"], _originals["submit"] = threading.Thread.start, ThreadPoolExecutor.submit

    def starting(thread: threading.Thread) -> None:
        setattr(thread, _HANDED, value())
        start(thread)

    def submitting(pool: ThreadPoolExecutor, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        given = value()

        def task() -> Any:
            setattr(threading.current_thread(), _HANDED, given)
            try:
                return work(*args, **kwargs)
            finally:
                setattr(threading.current_thread(), _HANDED, None)

        return submit(pool, task)

    threading.Thread.start, ThreadPoolExecutor.submit = starting, submitting  # type: ignore[method-assign, assignment]
