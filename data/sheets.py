"""Files laid out as a grid of cells: CSV, TSV and XLSX."""

import csv
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from honed.core.errors import InputError
from honed.core.progress import log
from honed.data import workbooks
from honed.data.text import MAX_FILE_BYTES, read_text
from honed.data.workbooks import Grid

MAX_ROWS = 2_000_000
HEADER_WITHIN = 30
"""Rows searched for the header, below any title."""

# On a tie the first wins. A comma is the likeliest to be in a cell, as a decimal mark or in a sentence.
_SEPARATORS = "\t;|,"
# Tab-separated files are seldom quoted, so there a cell may open with a quoted word and carry on.
_OPENS_WITH_QUOTE = re.compile(r'"(?<![^\t]")[^"\t\n]+"[^"\t\n][^\t\n]*')
_STATED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_FIGURE = re.compile(r"-?\d+([.,]\d+)?")
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: Grid
    found: int
    """How many of the wanted columns the header has."""
    above: Sequence[list[str]] = ()
    """Title rows."""
    regular: int = 0
    """How many of the first rows have several cells, and no more than the header."""
    separator: str = ""
    """Empty for a worksheet."""
    number: int = 0
    """The header's row."""
    unsure: bool = False
    """The title right above the header might be the header itself."""
    prose: bool = False
    """What parts the header's cells might be punctuation, or a decimal mark."""
    rival: str = ""
    """Another separator that fits as well."""


Matcher = Callable[[list[str]], int]


def delimited(path: Path, wanted: Matcher) -> Sheet:
    """The file split at the separator that it states, or else at whichever reveals the wanted headings."""
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    if stated := _STATED.match(text):
        text = text[stated.end() - 1 :]

    def split_at(separator: str) -> Sheet:
        return replace(_below_header(_split(path, text, separator), wanted), separator=separator)

    sheets = {each: split_at(each) for each in (stated[1] if stated else _SEPARATORS)}
    best = max(sheets.values(), key=lambda sheet: (sheet.found, sheet.regular, len(sheet.header)))
    commas = sheets.get(",")
    if commas and best.separator == "|" and len({(s.found, s.regular, s.number) for s in (commas, best)}) == 1:
        # A bar parts the items of a cell, unless the comma is plainly part of a heading.
        best = replace(best, rival=",") if ", " in "".join(best.header) else replace(commas, rival="|")
    if best.unsure and not stated:
        prose = f"{best.separator} ".join(best.header) in text or bool(
            _FIGURE.fullmatch(best.separator.join(best.header))
        )
        best = replace(best, prose=prose and all(len(cells) == 1 for cells in best.above))
    # A file of one column has no separator, so a comma in it is just a comma.
    best = best if len(best.header) > 1 else split_at("\x1f")
    if text.count("\n") > min(MAX_ROWS, workbooks.MAX_CELLS // max(len(best.header), 1)):
        # To count the rows takes a fraction of the time and memory that it takes to keep them.
        rows = sum(1 for _ in itertools.islice(split_at(best.separator).rows, MAX_ROWS + 1))
        check_rows(path, rows)
        if rows * len(best.header) > workbooks.MAX_CELLS:
            raise workbooks.too_many_cells(path)
    return best


def workbook(path: Path, wanted: Matcher, needed: int, used: Callable[[str], bool]) -> Sheet:
    """The one visible worksheet that has the wanted headings."""
    sheets = each_worksheet(path, wanted, used)
    fitting = [title for title, sheet in sheets.items() if sheet.found >= needed]
    if len(fitting) > 1:
        raise InputError(f"{path}: the sheets {' and '.join(fitting)} both have the columns. Keep one in each file.")
    return max(sheets.values(), key=lambda sheet: sheet.found)


def each_worksheet(path: Path, wanted: Matcher, used: Callable[[str], bool] = lambda heading: True) -> dict[str, Sheet]:
    sheets = {title: _below_header(grid, wanted) for title, grid in workbooks.worksheets(path).items()}
    return {title: replace(each, rows=_computed(path, each, used)) for title, each in sheets.items()}


def check_rows(path: Path, count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows. Split it, or use a sample of it.")


def _computed(path: Path, sheet: Sheet, used: Callable[[str], bool]) -> Grid:
    told, needed = False, list(map(used, sheet.header))
    for count, (number, cells) in enumerate(sheet.rows, start=1):
        check_rows(path, count)
        if count * len(sheet.header) > workbooks.MAX_CELLS:
            raise workbooks.too_many_cells(path)
        if workbooks.UNCOMPUTED in cells:
            problem = f"{path}, row {number}: a formula was saved with no result"
            pairs = itertools.zip_longest(needed, cells, fillvalue=used(""))
            if any(need for need, cell in pairs if cell == workbooks.UNCOMPUTED):
                raise InputError(f"{problem}. {workbooks.COMPUTE}")
            if not told:
                log.warning(f"{problem}. Outside the columns that are needed, such cells are read as blank.")
            cells, told = ["" if cell == workbooks.UNCOMPUTED else cell for cell in cells], True
        yield number, cells


def _below_header(grid: Grid, wanted: Matcher) -> Sheet:
    top: list[tuple[int, list[str]]] = []
    try:
        top.extend(itertools.islice(grid, HEADER_WITHIN))
    except InputError as error:
        # Under the wrong separator, quoting looks broken. It counts only if this reading is the one chosen.
        grid = _raising(error)
    if not top:
        return Sheet([], grid, 0)
    texts = [[cell.strip() for cell in cells] for _, cells in top]
    ranks = list(map(wanted, texts))
    at = ranks.index(found) if (found := max(ranks)) else _likely_header([number for number, _ in top], texts)
    above = texts[:at]
    # Headings that are merged down stand in two rows.
    if found and texts[at + 1 :] and wanted([a for a, b in zip(*texts[at : at + 2], strict=False) if a == b]) == found:
        at += 1
    regular = sum(1 < len(cells) <= len(texts[at]) for cells in texts[at:])
    titled = bool(above) and top[at][0] == top[at - 1][0] + 1 and sum(map(bool, above[-1])) == 1
    # Words above figures are surely headings.
    figures = [any(map(_FIGURE.fullmatch, cells)) for cells in texts[at : at + 2]]
    sheet = Sheet(texts[at], itertools.chain(top[at + 1 :], grid), found, above, regular)
    return replace(sheet, number=top[at][0], unsure=titled and figures != [False, True])


def _likely_header(numbers: list[int], texts: list[list[str]]) -> int:
    """The first row with several cells, unless it is a title or a note such as `Exported:, 4 March`."""
    filled = [list(filter(None, cells)) for cells in texts]
    # As pandas writes one column: its row numbers have no heading.
    if len(texts[0]) == 2 and [cells[0] for cells in texts[:2]] == ["", "0"]:
        return 0
    several = [at for at, cells in enumerate(filled) if len(cells) > 1 and not _is_note(cells)]
    # Rows with figures are a table's, and not notes above one.
    for at in itertools.takewhile(lambda at: not any(map(_FIGURE.fullmatch, filled[at])), several[1:]):
        worded = not any(cell.lstrip("-")[:1].isdigit() for cell in filled[at])
        if worded and numbers[at] > numbers[at - 1] + 1 and len(filled[at]) > max(map(len, filled[:at])) < 3:
            return at
    at = several[0] if several else 0
    # Only the last column has a heading, as in `,,amount`.
    if at and numbers[at] == numbers[at - 1] + 1 and len(texts[at - 1]) == len(texts[at]):
        figure = _FIGURE.fullmatch(texts[at][-1]) and not _YEAR.fullmatch(texts[at][-1])
        return at - bool(figure and not any(texts[at - 1][:-1]))
    return at


def _is_note(cells: list[str]) -> bool:
    return [cell.endswith(":") for cell in cells] == [True, False]


def _raising(error: InputError) -> Grid:
    yield from ()
    raise error


def _split(path: Path, text: str, separator: str) -> Grid:
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    if separator == "\t":
        lines = (_OPENS_WITH_QUOTE.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', each) for each in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=separator != "\t")
    number = 0
    try:
        for number, cells in enumerate(reader, start=1):
            if separator == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                raise csv.Error("a cell runs over into the next rows")
            # A table pasted from a chat keeps its fence.
            if "".join(cells).strip(" \t\n\xa0\x1a") not in ("", "```"):
                yield number, cells
        return
    except csv.Error:
        pass
    mend = 'Close it, or put the whole cell in quotes and write each quote inside it as "".'
    raise InputError(f"{path}, near row {number + 1}: a quotation mark is out of place. {mend}")
