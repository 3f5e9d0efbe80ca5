"""Writing rows for a person to edit, in a form that `read_table` reads back."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from honed.core.errors import InputError
from honed.core.files import jsonable, write_bytes

LONGEST_CELL = 32_767
"""Excel's own limit."""
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_WIDEST = 60


def write_table(
    path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, Any]], *, private: bool = False
) -> None:
    """As XLSX, CSV or JSON lines, by the suffix. Text stays text, whatever it begins with, and a list becomes JSON."""
    if (suffix := path.suffix.lower()) == ".jsonl":
        given = ({name: row[name] for name in columns if row.get(name) not in (None, "")} for row in rows)
        content = "".join(json.dumps(jsonable(each), ensure_ascii=False) + "\n" for each in given).encode()
    elif suffix in (".xlsx", ".csv"):
        grid = [list(columns), *([_cell(row.get(name)) for name in columns] for row in rows)]
        content = _workbook(path, grid) if suffix == ".xlsx" else _delimited(grid)
    else:
        raise InputError(f"{path} has to end in .xlsx, .csv or .jsonl.")
    write_bytes(path, content, private=private)


def _cell(value: Any) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    return json.dumps(jsonable(value), ensure_ascii=False)


def _delimited(grid: list[list[Any]]) -> bytes:
    # A spreadsheet takes no cell for a formula that begins with a space, and reading drops the space.
    safe = (
        [f" {each}" if isinstance(each, str) and each.startswith(_FORMULA) else each for each in row] for row in grid
    )
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(safe)
    return text.getvalue().encode("utf-8-sig")


def _workbook(path: Path, grid: list[list[Any]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Font

    book, wrapped = Workbook(), Alignment(wrap_text=True, vertical="top")
    sheet = book.active
    for number, row in enumerate(grid, start=1):
        for at, value in enumerate(row, start=1):
            if isinstance(value, str) and len(value) > LONGEST_CELL:
                raise InputError(f"{path}: row {number} has more text than a spreadsheet's cell holds. Use .jsonl.")
            cell = sheet.cell(number, at, ILLEGAL_CHARACTERS_RE.sub(" ", value) if isinstance(value, str) else value)
            cell.alignment = wrapped
            if isinstance(value, str):
                # The format keeps it text after it has been edited, too.
                cell.data_type, cell.number_format = "s", "@"
    for heading, column in zip(sheet[1], zip(*grid, strict=True), strict=True):
        heading.font = Font(bold=True)
        sheet.column_dimensions[heading.column_letter].width = min(max(len(str(v or "")) for v in column) + 2, _WIDEST)
    sheet.freeze_panes = "A2"
    book.save(content := io.BytesIO())
    return content.getvalue()
