"""Workbooks, and delimited files that are a table rather than a list of documents."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from honed.core.errors import InputError
from honed.data import sheets, workbooks
from honed.data.parsers import headings, office
from honed.data.parsers.draft import Draft, check_cells
from honed.data.parsers.reading import Reading


def read(path: Path) -> Reading:
    draft, count = office.opened(path), 0
    filled: dict[str, list[tuple[int, list[str]]]] = {}
    for title, grid in workbooks.worksheets(path).items():
        rows, count = _counted(grid, count)
        filled |= {title: rows} if rows else {}
    for title, rows in filled.items():
        restricted = any(_restricts(cells) for _, cells in rows[: sheets.HEADER_WITHIN])
        header = next((cells for _, cells in rows if sum(map(bool, cells)) > 1), [])
        listed = headings.among(("text", "body", "content"), header) and headings.among(headings.ID, header)
        if len(filled) == 1 and (restricted or listed):
            from honed.data.parsers import exports

            return exports.read(path, alone=True)
        if restricted:
            raise InputError(f'The sheet "{title}" lists documents with access lists. Give it a file of its own.')
        draft.heading(title)
        _write([(at, [each.replace(workbooks.UNCOMPUTED, "") for each in cells]) for at, cells in rows], draft)
        if any(workbooks.UNCOMPUTED in cells for _, cells in rows):
            draft.notes.append(f'Formulas in the sheet "{title}" were saved with no result. {workbooks.COMPUTE}')
    # The first sheet's name is no title.
    return Reading([replace(draft.document(), title=draft.title)], notes=draft.notes)


def read_delimited(path: Path) -> Reading:
    sheet, draft = sheets.delimited(path, lambda header: 0), Draft()
    if headings.among(("access", "acl"), sheet.header):
        raise InputError('It has an access column but no "text" column. Rename one of its columns.')
    top = [(0, cells) for cells in (*sheet.above, sheet.header)]
    # Some programs end every line of a CSV file with an empty one, so gaps do not part its tables.
    _write([(0, cells) for _, cells in _counted(itertools.chain(top, sheet.rows), 0)[0]], draft)
    return draft.reading()


def _restricts(cells: list[str]) -> bool:
    return bool(headings.among(headings.ACCESS, cells) and headings.among(headings.TEXT, cells))


def _counted(grid: Iterable[tuple[int, list[str]]], count: int) -> tuple[list[tuple[int, list[str]]], int]:
    rows = []
    for number, cells in grid:
        while cells and not cells[-1].strip():
            cells.pop()
        check_cells(count := count + len(cells))
        rows.append((number, cells))
    return rows, count


def _write(rows: list[tuple[int, list[str]]], draft: Draft) -> None:
    """Lone cells above a table are its title. After a gap, a title or a row of other labels starts a new table."""
    table: list[list[str]] = []
    previous = 0
    for number, cells in rows:
        filled = [cell for cell in cells if cell.strip()]
        if table and number > previous + 1 and (len(filled) == 1 or _is_header(cells, table)):
            draft.table(table)
            table = []
        if len(filled) == 1 and not table:
            draft.paragraph(filled[0])
        elif filled and (not table or cells != table[0]):
            table.append(cells)
        previous = number
    draft.table(table)


def _is_header(cells: list[str], table: list[list[str]]) -> bool:
    def has_numbers(row: list[str]) -> bool:
        return any(cell.lstrip("-")[:1].isdigit() for cell in row)

    return len(cells) > len(table[0]) or (
        not has_numbers(cells) and (has_numbers(table[-1]) or len(cells) != len(table[0]))
    )
