"""Telling a waiting person what is going on. Silent unless a display is installed with `reporting`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Protocol

Advance = Callable[[int], None]

log = logging.getLogger("honed")


class Display(Protocol):
    def task(self, label: str, total: int | None) -> AbstractContextManager[Advance]: ...


_display: ContextVar[Display | None] = ContextVar("honed_display", default=None)


@contextmanager
def reporting(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@contextmanager
def task(label: str, total: int | None = None) -> Iterator[Advance]:
    """A piece of work with a progress bar. Call the yielded function with the number of steps done."""
    display = _display.get()
    if display is None:
        yield lambda steps: None
    else:
        with display.task(label, total) as advance:
            yield advance
