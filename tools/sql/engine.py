"""What both kinds of database share: the limits on one query, and gathering its rows within them."""

import datetime
import decimal
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from honed.core.files import jsonable
from honed.core.run import current_run
from honed.tools.sql.fencing import Fenced
from honed.tools.sql.results import TIMED_OUT, QueryError, Rows
from honed.tools.sql.schema import Schema


class Limits:
    """For one query, whose clock starts here."""

    def __init__(self, rows: int, size: int, seconds: float) -> None:
        self.rows, self.size, self.seconds = rows, size, seconds
        self._run = current_run()
        self._end = time.monotonic() + min(seconds, self._run.seconds_left)

    def over(self) -> bool:
        return self._run.cancelled.is_set() or time.monotonic() >= self._end

    @contextmanager
    def watching(self, stop: Callable[[], object]) -> Iterator[None]:
        """Calls `stop` from another thread, again and again, once the time is over or the run is cancelled."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(0.05):
                if self.over():
                    stop()

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            watcher.join()

    def stopped(self) -> QueryError:
        """For a query that was interrupted. If it was the run that ended, that is raised."""
        self._run.check()
        return QueryError(TIMED_OUT.format(self.seconds))

    def gathered(self, rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> Rows:
        kept, size = Rows(columns=columns), 0
        for row in rows:
            cells = [_plain(each) for each in row]
            size += sum(len(str(each).encode(errors="replace")) for each in cells)
            if len(kept) == self.rows or size > self.size:
                kept.truncated = True
                break
            kept.append(cells)
        return kept


class Engine(Protocol):
    dialect: str
    namespace: str

    def tables(self) -> Schema:
        """All that there are, listed or not."""

    def stamp(self) -> Any:
        """It changes when the rows may have."""

    def run(self, query: Fenced, limits: Limits) -> Rows: ...


def _plain(value: Any) -> Any:
    if isinstance(value, decimal.Decimal):
        value = int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, datetime.timedelta):
        return str(value)
    return value if isinstance(value, str | int | None) else jsonable(value)
