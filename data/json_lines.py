"""A JSONL file that is too large to hold, read a line at a time and as often as need be."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from honed.core.errors import InputError
from honed.data import stored
from honed.data.tables import MAX_DEPTH, Columns, Line, Records, is_too_deep, lines_in

MAX_LINE_CHARACTERS = 100 * 2**20

_PIECE = 2**22


def first_row(path: Path) -> dict[str, Any]:
    """Empty unless the file is large, and begins as UTF-8 with an object on a line. Any other is read whole."""
    if path.suffix.lower() in (".jsonl", ".ndjson") and path.stat().st_size >= stored.LARGE:
        with suppress(InputError, StopIteration):
            return next(_records(path))[1]
    return {}


@dataclass(frozen=True)
class JsonLines:
    path: Path
    columns: Columns

    def __iter__(self) -> Iterator[Line]:
        return lines_in(self.path, self.columns, _records(self.path))


def pieces(path: Path) -> Iterator[str]:
    """Its text, some whole lines at a time."""
    with path.open(encoding="utf-8", errors="replace") as file:
        yield from iter(lambda: "".join(file.readlines(_PIECE)), "")


def _records(path: Path) -> Records:
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), start=1):
            if len(line) == MAX_LINE_CHARACTERS:
                raise InputError(f"{path}, line {number}: it is longer than the limit of 100 MB. Split the row.")
            # Files joined end to end each bring their byte order mark.
            if text := line.lstrip("\ufeff").strip():
                yield number, _record(path, number, text)


def _record(path: Path, number: int, text: str) -> dict[str, Any]:
    problem = "in a file this large, each line must be one JSON object"
    try:
        text.encode()
        if is_too_deep(record := json.loads(text)):
            problem = f"a value is nested deeper than the limit of {MAX_DEPTH} levels"
        elif isinstance(record, dict):
            return record
    except UnicodeError:
        problem = "this is not UTF-8. Save the file as UTF-8"
    except json.JSONDecodeError as error:
        problem = f"this is not valid JSON ({error.msg})"
    except (RecursionError, ValueError):
        problem = "a value is nested too deeply, or a number is too long"
    raise InputError(f"{path}, line {number}: {problem}.")
