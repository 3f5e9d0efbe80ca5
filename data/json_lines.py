"""A JSONL file that is too large to hold, read a line at a time and as often as need be."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from honed.core.errors import InputError
from honed.data import stored
from honed.data.tables import Columns, Line, Records, lines_in

MAX_LINE_CHARACTERS = 100 * 2**20


@dataclass(frozen=True)
class JsonLines:
    path: Path
    columns: Columns

    @property
    def streams(self) -> bool:
        """Whether it is large, and begins as UTF-8 with a row on a line. Any other is read whole."""
        if self.path.suffix.lower() in (".jsonl", ".ndjson") and self.path.stat().st_size >= stored.LARGE:
            with suppress(InputError, StopIteration):
                return bool(self.columns.count_in(list(next(self._records())[1])))
        return False

    def __iter__(self) -> Iterator[Line]:
        return lines_in(self.path, self.columns, self._records())

    def _records(self) -> Records:
        with self.path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), start=1):
                if not text.isspace():
                    yield number, self._record(number, text)

    def _record(self, number: int, text: str) -> dict[str, object]:
        problem = "in a file this large, each line must be one JSON object"
        try:
            text.encode()
            if isinstance(record := json.loads(text), dict):
                return record
        except UnicodeError:
            problem = "this is not UTF-8. Save the file as UTF-8"
        except json.JSONDecodeError as error:
            long = len(text) == MAX_LINE_CHARACTERS
            problem = "it is longer than the limit of 100 MB" if long else f"this is not valid JSON ({error.msg})"
        except (RecursionError, ValueError):
            problem = "a value is nested too deeply, or a number is too long"
        raise InputError(f"{self.path}, line {number}: {problem}.")
