"""CSV and XLSX files as tables: a private SQLite copy, made again when a file changes."""

import math
import re
import shutil
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from honed.core.errors import InputError
from honed.core.progress import log
from honed.data import sheets, workbooks
from honed.data.rows import as_text
from honed.tools.sql.cells import is_number, typed_columns
from honed.tools.sql.engine import Limits
from honed.tools.sql.fencing import Fenced, quoted
from honed.tools.sql.results import Rows
from honed.tools.sql.schema import named
from honed.tools.sql.sqlite import Sqlite, stamp_of

_UNREAD = (".xls", ".xlsb", ".ods", ".numbers")
SUFFIXES = (".csv", ".tsv", *workbooks.SUFFIXES, *_UNREAD)

_TOTAL = re.compile(r"(?i)(?:sub|grand )?(?:totals?|sum):?")
_NOTE = re.compile(r"^\*|: |(?: \S+){3}")
_WORD = re.compile(r"(?i)(?!nan|null|none)[^\W\d]{3}")
_UNIT = re.compile(r"\W*|[(\[].*[)\]]")
_DATED = re.compile(r"(?:^|(?<!_to)_)date$|^date_of_|(?<!To)Date$|^(?:created|updated|modified)_(?:at|on)$")
_SERIAL = re.compile(r"[2-7]\d{4}(?:\.\d+)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")

_Rows = dict[int, list[str]]
"""By their numbers in the sheet."""


class Spreadsheets(Sqlite):
    def __init__(self, paths: Sequence[Path]) -> None:
        self._files = [file for path in paths for file in _files(path)]
        folder = tempfile.mkdtemp(prefix="honed-tables-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        super().__init__(Path(folder) / "tables.sqlite")
        self._copied, self._lock = None, threading.Lock()
        self._refresh()

    def stamp(self) -> Any:
        return stamp_of(self._files)

    def run(self, query: Fenced, limits: Limits) -> Rows:
        self._refresh()
        return super().run(query, limits)

    def _refresh(self) -> None:
        with self._lock:
            if (stamp := self.stamp()) == self._copied:
                return
            (draft := self.path.with_suffix(".new")).unlink(missing_ok=True)
            names: set[str] = set()
            with closing(sqlite3.connect(draft)) as connection, connection:
                for file, name, sheet in _sheets(self._files):
                    if named(name, names):
                        raise InputError(f'{file}: there is a table "{name}" already. Rename the file or the sheet.')
                    names.add(name)
                    _copy(connection, file, name, sheet)
            draft.replace(self.path)
            self._copied = stamp


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"database: {path} is not a CSV, TSV or XLSX file. A SQLite file is given alone.")
        return [path]
    found = [each for each in sorted(path.iterdir()) if each.suffix.lower() in SUFFIXES and each.name[0] not in ".~"]
    if not found:
        raise InputError(f"database: {path} holds no CSV, TSV or XLSX file.")
    return found


def _sheets(files: Sequence[Path]) -> Iterator[tuple[Path, str, sheets.Sheet]]:
    """A table is named after its sheet, unless that has only the name that it was born with."""
    for file in files:
        if file.suffix.lower() in _UNREAD:
            raise InputError(f"database: {file} is a kind of workbook that is not read. Save it as XLSX.")
        if file.suffix.lower() not in workbooks.SUFFIXES:
            yield file, _name(file.stem) or "data", sheets.delimited(file, lambda header: 0)
            continue
        filled = {title: each for title, each in sheets.each_worksheet(file, lambda header: 0).items() if each.header}
        for title, sheet in filled.items():
            unnamed = len(filled) == 1 and re.fullmatch(r"(?i)(sheet|tabelle|feuil|hoja|blad|foglio) ?1?", title)
            yield file, _name(file.stem if unnamed else title) or "data", sheet


def _copy(connection: sqlite3.Connection, file: Path, name: str, sheet: sheets.Sheet) -> None:
    _tell_doubts(file, sheet)
    header, rows = _trimmed(*_table(file, sheet))
    doubted = ",." if sheet.separator == ";" else ","
    columns: dict[str, list[str]] = {}
    for at, heading in enumerate(header):
        if named(column := _name(heading) or f"column_{at + 1}", columns):
            raise InputError(f'{file} has two "{column}" columns. Rename or delete one.')
        if heading or any(row[at] for row in rows.values()):
            columns[column] = _dated(file, column, {number: row[at] for number, row in rows.items()})
    if not columns:
        raise InputError(f"{file} is empty.")
    # A grand total may stand below a total.
    for _ in range(2):
        if not (end := _closing_total(file, columns, rows, doubted)):
            break
        columns, rows = {column: cells[:end] for column, cells in columns.items()}, dict(list(rows.items())[:end])
    typed = typed_columns(str(file), columns, doubted)
    declared = ", ".join(f"{quoted(column)} {kind}" for column, (kind, _) in typed.items())
    try:
        connection.execute(f"CREATE TABLE {quoted(name)} ({declared})")
    except sqlite3.Error as error:
        raise InputError(f"{file} cannot be made a table: {error}.") from None
    values = zip(*(cells for _, cells in typed.values()), strict=True)
    connection.executemany(f"INSERT INTO {quoted(name)} VALUES ({', '.join('?' * len(typed))})", values)


def _tell_doubts(file: Path, sheet: sheets.Sheet) -> None:
    place = f"{file}, row {sheet.number}"
    if sheet.prose:
        mend = f'Put a blank line under a title, or quotes around each cell with a "{sheet.separator}".'
        raise InputError(f"{place}: this may be headings below a title, or one cell of a single column. {mend}")
    if sheet.unsure:
        mend = "Put a blank line under a title, or give each column a heading."
        log.warning(f"{place} is taken for the headings, and the row above for a title. {mend}")
    if sheet.rival:
        mend = f"If that is wrong, add a first line of sep={sheet.rival}"
        log.warning(f'{place}: cells are taken to be parted by "{sheet.separator}", not "{sheet.rival}". {mend}')


def _table(file: Path, sheet: sheets.Sheet) -> tuple[list[str], _Rows]:
    """Its headings and its rows, all of one width, without the notes that are set off below it."""
    header, rows, previous, gaps = sheet.header, _Rows(), 0, 0
    ended, notes = False, []
    for number, cells in sheet.rows:
        cells = [each if isinstance(each, workbooks.Number) else as_text(each) for each in cells]
        if not rows and not sheet.separator:
            # A heading that spans columns has blanks to its right.
            header = header + [""] * (len(cells) - len(header))
        if any(cells[len(header) :]):
            mend = "Quote a cell with a separator." if sheet.separator else "Give each column a heading."
            raise InputError(f"{file}, row {number}: it has more cells than headings. {mend}")
        if not any(cells := (cells + [""] * len(header))[: len(header)]) or cells == header:
            continue
        # In the first column it says what the rows have in common, such as their year.
        if merged := next((each for each in cells[1:] if isinstance(each, workbooks.Repeated)), None):
            mend = "Unmerge it, and write it in each row that it counts for."
            raise InputError(f"{file}, row {number}: {merged} is merged over several rows, so sums are unclear. {mend}")
        # Some programs end every line with an empty one.
        gaps += (apart := bool(rows) and number > previous + 1)
        set_off, previous = (apart and 2 * gaps <= len(rows)) or ended, number
        if ended := set_off and len(header) > 1 and not any(cells[1:]) and bool(_NOTE.search(cells[0])):
            notes.append(number)
            continue
        if set_off and _heads_a_table(cells, rows[next(reversed(rows))]):
            raise InputError(f"{file}, row {number}: a second table seems to start here. Give it a sheet of its own.")
        rows[number] = cells
    if notes:
        listed = ", ".join(map(str, notes[:10])) + ", ..." * (len(notes) > 10)
        log.warning(f"{file}, row {listed}: left out as a note. If it is data, delete the blank line above it.")
    return header, rows


def _heads_a_table(cells: list[str], above: list[str]) -> bool:
    under_numbers = (cell for cell, other in zip(cells, above, strict=True) if is_number(other))
    return not any(map(is_number, cells)) and any(_WORD.match(cell) for cell in under_numbers)


def _trimmed(header: list[str], numbered: _Rows) -> tuple[list[str], _Rows]:
    """Without headings that span columns, a row of units, or subtotals, which would be counted twice."""
    rows = list(numbered.items())
    if rows and 2 * header.count("") >= len(header) > 2 and all(each and not is_number(each) for each in rows[0][1]):
        header = rows.pop(0)[1]
    if rows and all(_UNIT.fullmatch(each) and not is_number(each) for each in rows[0][1]):
        del rows[0]
    return header, {number: row for number, row in rows if not _total_label(row).lower().startswith("sub")}


def _total_label(row: list[str]) -> str:
    label, *others = filter(None, row)
    return label if _TOTAL.fullmatch(label) and all(map(is_number, others)) else ""


def _closing_total(file: Path, columns: dict[str, list[str]], numbered: _Rows, doubted: str) -> int:
    """How many rows stand above the totals, or 0 if there are none. Only notes stand below them."""
    rows = list(numbered.values())
    end = next((at for at in reversed(range(len(rows))) if any(rows[at][1:]) or _total_label(rows[at])), 0)
    if end < 1 or not (label := _total_label(rows[end])):
        return 0
    figures = {name: [*cells[:end], cells[end] * (cells[end] != label)] for name, cells in columns.items()}
    numbers = (
        cells for kind, cells in typed_columns(str(file), figures, doubted).values() if kind in ("INTEGER", "REAL")
    )
    # An export rounds each figure by itself.
    sums = [
        math.isclose(sum(filter(None, cells[:end])), cells[end], abs_tol=0.005 * (end + 1) * (cells[end] % 1 > 0))
        for cells in numbers
        if cells[end] or (cells[end] == 0 and any(cells))
    ]
    # Beside sums there may be an average. Nothing but a total is called "Grand total".
    is_total = any(sums) or not label.isalpha()
    if not (sums and all(sums)):
        place = f'{file}, row {list(numbered)[end]}: "{label}"'
        done = "is left out as totals, though not all" if is_total else "is kept as data, since none"
        log.warning(f"{place} {done} of its numbers are the sums of their columns. If it is totals, delete it.")
    return end * is_total


def _dated(file: Path, column: str, cells: dict[int, str]) -> list[str]:
    """A date that has lost its format is a count of days. Its heading shows that, or the dates around it."""
    if all(not each or _SERIAL.fullmatch(each) or _ISO.match(each) for each in cells.values()):
        serials = {number: each for number, each in cells.items() if _SERIAL.fullmatch(each)}
        if serials and (_DATED.search(column) or any(map(_ISO.match, cells.values()))):
            for number, each in serials.items():
                moment = datetime(1899, 12, 30) + timedelta(seconds=round(float(each) * 86_400))
                cells[number] = str(moment).removesuffix(" 00:00:00")
            first = min(serials)
            log.warning(f'{file}, row {first}: {serials[first]} in "{column}" is taken for the date {cells[first]}.')
    return list(cells.values())


def _name(heading: str) -> str:
    """`unitPrice` keeps its capital, which is all that parts its words."""
    name = re.sub(r"[\W_]+", "_", as_text(heading)).strip("_")
    return name if re.search(r"[a-z][A-Z]", name) and "_" not in name else name.lower()
