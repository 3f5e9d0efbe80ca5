"""Tools while a program is scored: a write is noted and never run, and a read runs once at most."""

import asyncio
import copy
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

import dspy

from honed.core.files import digest
from honed.core.run import Event, current_run, running
from honed.signatures.actions import Call
from honed.tools.errors import ToolError
from honed.tools.lineage import handed, handing_on
from honed.tools.policy import Policy, ask

T = TypeVar("T")

RECEIPT = "Done."

_open: list["Rehearsal"] = []


class Rehearsal:
    def __init__(self) -> None:
        self._recorded: dict[Hashable, Future[tuple[Any, float]]] = {}
        self._lock = threading.Lock()

    def write(self, call: Call, policy: Policy, arguments: Mapping[str, Any]) -> Any:
        """The row's result for the call, or else the tool's simulation, or else a receipt."""
        run = current_run()
        run.emit(Event("write", call.name, time.time(), 0.0, call.arguments, None))
        if given := _given(call):
            return _result(given)
        if callable(policy.simulate):
            return ask(policy.simulate, arguments, run.caller)
        return RECEIPT if policy.simulate is None else copy.deepcopy(policy.simulate)

    def read(self, call: Call, policy: Policy, work: Callable[[], Any], source: Hashable) -> Any:
        """The row's result for the call, or else what `work` gave the first time. A failure is replayed too."""
        if given := _given(call):
            return _result(given)
        if not policy.record:
            return work()
        if dspy.settings.get("honed_dry_run"):
            return RECEIPT
        # The same placeholder stands for another customer in the next row.
        run, mine = current_run(), Future[tuple[Any, float]]()
        key = source, run.caller, digest(real(call.arguments))
        with self._lock:
            recorded = self._recorded.setdefault(key, mine)
        if recorded is mine:
            clock = time.perf_counter()
            try:
                mine.set_result((work(), time.perf_counter() - clock))
            except BaseException as error:
                mine.set_exception(error)
                if not isinstance(error, Exception) or not run.seconds_left:
                    del self._recorded[key]
        result, seconds = recorded.result()
        if recorded is not mine:
            run.replayed(call.name, seconds)
        return copy.deepcopy(result) if isinstance(result, list | dict | set) else result

    async def aread(self, call: Call, policy: Policy, work: Callable[[], Any], source: Hashable) -> Any:
        loop = asyncio.get_running_loop()

        def on_the_loop() -> Any:
            return asyncio.run_coroutine_threadsafe(work(), loop).result()

        return await asyncio.to_thread(self.read, call, policy, on_the_loop, source)


def current_rehearsal() -> Rehearsal | None:
    """None when calls are real."""
    if current_run().mode != "live":
        return dspy.settings.get("honed_rehearsal") or Rehearsal()
    return inherited if (inherited := handed()) in _open else None


@contextmanager
def rehearsing() -> Iterator[None]:
    rehearsal = Rehearsal()
    _open.append(rehearsal)
    try:
        with running(mode="compile"), dspy.context(honed_rehearsal=rehearsal), handing_on(current_rehearsal):
            yield
    finally:
        _open.remove(rehearsal)


def real(value: T) -> T:
    """The value as a tool gets it: with the details of the row being scored in the place of their placeholders."""
    return swap.real(value) if (swap := current_run().swap) else value


def disguised(value: T) -> T:
    """A tool's result as the program gets it while a row is scored: with placeholders for personal data."""
    return swap.hidden(value) if (swap := current_run().swap) else value


def _given(call: Call) -> Mapping[str, Any] | None:
    """The first of the row's results that is for this tool, and whose arguments, if it lists any, the call has."""
    for each in current_run().results:
        if each["name"] == call.name and all(call.arguments.get(k) == v for k, v in each.get("arguments", {}).items()):
            return each
    return None


def _result(given: Mapping[str, Any]) -> Any:
    if given.get("error"):
        raise ToolError(str(given["error"]))
    return real(copy.deepcopy(given.get("result")))
