"""From a worker, having the driver do what draws on the budget, the stored replies, a key or its files."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from honed.core import settings
from honed.core.cluster.line import Outcome
from honed.core.run import Event, current_run, running

R = TypeVar("R")

_PIECE = 2**25


def on_driver(function: Callable[..., R], *args: Any) -> R:
    """The call, made as a part of the driver's run. What happens in it is reported to this one."""
    run = current_run()
    if run.driver is None:
        return function(*args)
    events, outcome = run.driver(_as_asked, function, args, run.seconds_left, run.memo is not None)
    for event in events:
        run.emit(event)
    return outcome.result()


def _as_asked(function: Callable[..., Any], args: Any, seconds: float, reusing: bool) -> tuple[list[Event], Outcome]:
    events, memo = list[Event](), current_run().memo if reusing else None
    with running(sink=events.append, deadline=time.monotonic() + seconds, memo=memo):
        return events, Outcome.of(partial(function, *args))


@contextmanager
def fetched(folder: Path) -> Iterator[Path]:
    """On a worker, a copy of one of the driver's folders, for the length of this block."""
    with tempfile.TemporaryDirectory(dir=settings.home()) as copy:
        for name, size in on_driver(_sizes, folder).items():
            (target := Path(copy, name)).parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                file.writelines(on_driver(_piece, folder / name, start) for start in range(0, size, _PIECE))
        yield Path(copy)


def _sizes(folder: Path) -> dict[Path, int]:
    return {path.relative_to(folder): path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def _piece(path: Path, start: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(_PIECE)
