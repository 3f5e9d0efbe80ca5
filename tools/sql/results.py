"""What a query gives: rows, or an error that is safe to show."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from honed.core.errors import HonedError


class QueryError(HonedError):
    """A query was refused or failed. The message holds nothing from the database's rows."""


class DatabaseUnavailable(HonedError):
    """No query can run."""


TIMED_OUT = "The query took longer than the limit of {:g} seconds."
TOO_LARGE = "A value in the result is larger than the limit of {:,} bytes."


class Rows(list[list[Any]]):
    """A result, as a list of rows of JSON values."""

    def __init__(self, rows: Iterable[list[Any]] = (), columns: Sequence[str] = (), truncated: bool = False) -> None:
        super().__init__(rows)
        self.columns, self.truncated = list(columns), truncated
        self.sql = ""
        self.rerun: Callable[[str], Rows] | None = None
        """Runs another query on the same database as the same caller, under wider limits. It is for metrics."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "Rows":
        twin = Rows(copy.deepcopy(list(self), memo))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A result that is sent to another process leaves its connection behind."""
        return vars(self) | {"rerun": None}
