"""Files laid out as a grid of cells: CSV, TSV and XLSX."""

import csv
import datetime
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from honed.core.errors import InputError, describe
from honed.data.text import MAX_FILE_BYTES, check_file, read_text

HEADER_WITHIN = 30
"""Rows searched for the header, below any title."""

Grid = Iterator[tuple[int, list[Any]]]
"""Row numbers as a spreadsheet shows them, with each row's cells."""


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: Grid
    found: int
    """How many of the wanted columns the header has."""
    above: Sequence[list[str]] = ()
    """Title rows."""


Matcher = Callable[[list[str]], int]


def delimited(path: Path, wanted: Matcher) -> Sheet:
    """The file split at whichever separator reveals the wanted headings."""
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    sheets = [_below_header(_split(path, text, separator), wanted) for separator in ",;\t|"]
    best = max(sheets, key=lambda sheet: (sheet.found, len(sheet.header)))
    if len(best.header) > 1:
        return best
    # A file of one column has no separator, so a comma in it is just a comma.
    return _below_header(_split(path, text, "\x1f"), wanted)


def workbook(path: Path, wanted: Matcher, needed: int) -> Sheet:
    """The one visible worksheet that has the wanted headings."""
    sheets = each_worksheet(path, wanted)
    fitting = [title for title, sheet in sheets.items() if sheet.found >= needed]
    if len(fitting) > 1:
        raise InputError(f"{path}: the sheets {' and '.join(fitting)} both have the columns. Keep one in each file.")
    return max(sheets.values(), key=lambda sheet: sheet.found)


def each_worksheet(path: Path, wanted: Matcher) -> dict[str, Sheet]:
    return {title: _below_header(grid, wanted) for title, grid in worksheets(path).items()}


def worksheets(path: Path) -> dict[str, Grid]:
    """The visible worksheets, by name."""
    import openpyxl

    check_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of 1 GB. Split it, or save it as CSV.")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} is not a readable XLSX file ({describe(error)}). Save it again.") from None
    return {sheet.title: _cells(path, sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _below_header(grid: Grid, wanted: Matcher) -> Sheet:
    top: list[tuple[int, list[Any]]] = []
    try:
        top.extend(itertools.islice(grid, HEADER_WITHIN))
    except InputError as error:
        # Under the wrong separator, quoting looks broken. It counts only if this reading is the one chosen.
        grid = _raising(error)
    if not top:
        return Sheet([], grid, 0)
    texts = [["" if cell is None else str(cell).strip() for cell in cells] for _, cells in top]
    ranks = [(wanted(cells), min(2, sum(map(bool, cells)))) for cells in texts]
    at = ranks.index(max(ranks)) if max(ranks)[0] == 0 else [rank[0] for rank in ranks].index(max(ranks)[0])
    return Sheet(texts[at], itertools.chain(top[at + 1 :], grid), ranks[at][0], texts[:at])


def _raising(error: InputError) -> Grid:
    yield from ()
    raise error


def _split(path: Path, text: str, separator: str) -> Grid:
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    # Tab-separated files are seldom quoted, so there a cell may open with a quoted word and carry on.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=separator != "\t")
    number = 0
    try:
        for number, cells in enumerate(reader, start=1):
            if separator == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                raise csv.Error("a cell runs over into the next rows")
            # A table pasted from a chat keeps its fence.
            if "".join(cells).strip() not in ("", "```"):
                yield number, cells
        return
    except csv.Error:
        pass
    mend = 'Close it, or put the whole cell in quotes and write each quote inside it as "".'
    raise InputError(f"{path}, near row {number + 1}: a quotation mark is out of place. {mend}")


def _cells(path: Path, sheet: Any) -> Grid:
    # The size that a file states for itself is often wrong.
    sheet.reset_dimensions()
    try:
        for number, row in enumerate(sheet.iter_rows(), start=1):
            cells = [_shown(cell) for cell in row]
            if any(cell.strip() for cell in cells):
                yield number, cells
    except Exception as error:
        raise InputError(f"{path} is damaged ({describe(error)}). Save it again.") from None


def _shown(cell: Any) -> str:
    """The cell as its owner sees it: 7 rather than 7.0, and 007 if it is formatted that way."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if percent := re.fullmatch(r"0(?:\.(0+))?%", cell.number_format):
            return f"{value:.{len(percent[1] or '')}%}"
        if value == int(value):
            return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return str(value)
