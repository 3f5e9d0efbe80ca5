"""Awaiting a program, whose logic is synchronous."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar
from weakref import WeakKeyDictionary

from honed.core.run import current_run, running

T = TypeVar("T")

AT_ONCE = 64
"""Calls for each event loop. Further ones wait."""

# Not the loop's default pool, which has few threads, and which the app needs for every lookup of a host.
_pools: WeakKeyDictionary[asyncio.AbstractEventLoop, ThreadPoolExecutor] = WeakKeyDictionary()


async def awaited(work: Callable[[], T]) -> T:
    """Cancelling the task cancels the work's run, and no other."""
    if (loop := asyncio.get_running_loop()) not in _pools:
        _pools[loop] = ThreadPoolExecutor(AT_ONCE, "honed-acall")
    with running(cancelled=_Within(current_run().cancelled)) as run:
        context = copy_context()
    try:
        return await loop.run_in_executor(_pools[loop], context.run, work)
    except asyncio.CancelledError:
        run.cancelled.set()
        raise


class _Within(threading.Event):
    """Also counts as set once the enclosing run is cancelled."""

    def __init__(self, outer: threading.Event) -> None:
        super().__init__()
        self._outer = outer

    def is_set(self) -> bool:
        return super().is_set() or self._outer.is_set()
