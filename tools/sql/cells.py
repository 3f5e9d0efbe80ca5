"""A spreadsheet's columns of text as numbers and dates, where all their cells are."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from typing import Any

from honed.core.errors import InputError
from honed.data.workbooks import Number

_MISSING = frozenset({"-", "n/a", "#n/a", "na", "nan", "null", "none", "\\n"})
_UNITS = re.compile(r"^[$€£¥]\s*|(?<=^-)[$€£¥]|\s*[$€£¥%]$")
_NEGATIVE = re.compile(r"^(?:\((.*)\)|(\d[\d.,]*)-)$")
# By decimal mark. A leading zero or a plus makes a code, and so do more digits than a spreadsheet keeps,
# or with separators, more than SQLite does.
_NUMBERS = {
    ".": re.compile(r"-?(?:(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:[,' ]\d{3}){1,5})(?:\.\d+)?|\.\d+)(?:[eE][-+]\d\d?)?"),
    ",": re.compile(r"-?(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:[.' ]\d{3}){1,5})(?:,\d+)?"),
}
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d.*)?")
_DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y")
_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S")


def typed_columns(file: str, columns: dict[str, list[str]], doubted: str) -> dict[str, tuple[str, list[Any]]]:
    """Each column's SQL type and values. `doubted` are the marks that may part thousands in this kind of file."""
    marks = {column: _marks(cells) for column, cells in columns.items()}
    certain = {each[0] for each in marks.values() if len(each) == 1}
    for column in (name for name, each in marks.items() if len(each) > 1 and len(certain) != 1):
        for mark, cell in ((mark, cell) for mark in doubted for cell in columns[column] if mark in cell):
            sign = f'the {"comma" if mark == "," else "point"} in "{cell}"'
            raise InputError(f'{file}, "{column}": {sign} may mark thousands or decimals. Save it without.')
    return {column: _typed(f'{file}, "{column}"', cells, marks[column], certain) for column, cells in columns.items()}


def is_number(cell: str) -> bool:
    return bool(_marks([cell]))


def _figure(cell: str) -> str:
    if cell.lower() in _MISSING or re.fullmatch(r"#[A-Z/0]+[!?]", cell):
        return ""
    return _UNITS.sub("", _NEGATIVE.sub(r"-\1\2", unicodedata.normalize("NFKC", cell).replace("\u2212", "-")))


def _marks(cells: list[str]) -> list[str]:
    """The decimal marks under which the whole column is numbers."""
    figures = set(filter(None, map(_figure, set(cells))))
    marks = "." if any(isinstance(each, Number) and "." in each for each in cells) else ".,"
    return [mark for mark in marks if figures and all(map(_NUMBERS[mark].fullmatch, figures))]


def _typed(place: str, cells: list[str], marks: list[str], certain: set[str]) -> tuple[str, list[Any]]:
    """`certain` are the decimal marks that other columns show the file to use."""
    if not marks:
        if dates := _dates(place, cells):
            return "DATE", dates
        _refuse_strays(place, cells)
        return "TEXT", [each or None for each in cells]
    mark = next(iter(certain)) if len(marks) > 1 and len(certain) == 1 else marks[0]
    plain = str.maketrans({**dict.fromkeys(".,' "), mark: "."})
    numbers = [_number(figure.translate(plain)) if (figure := _figure(each)) else None for each in cells]
    return "INTEGER" if all(each is None or each % 1 == 0 for each in numbers) else "REAL", numbers


def _number(figure: str) -> int | float:
    """A float would round a whole number of over 15 digits."""
    whole, _, fraction = figure.partition(".")
    return int(whole) if whole.lstrip("-").isdecimal() and not fraction.strip("0") else float(figure)


def _dates(place: str, cells: list[str]) -> list[str | None] | None:
    """In ISO form, which sorts and compares."""
    given = {each for each in cells if _figure(each)}
    if all(map(_DATE.fullmatch, given)):
        return [each if each in given else None for each in cells] if given else None
    readings = []
    for day in (*_DAYS, *_MONTHS):
        with suppress(ValueError):
            readings.append({each: _moment(each, day) for each in given})
    if doubtful := min((each for each in given if len({one[each] for one in readings}) > 1), default=None):
        raise InputError(f'{place}: "{doubtful}" may have its day or its month first. Save dates as 2025-03-31.')
    return [readings[0].get(each) for each in cells] if readings else None


def _moment(cell: str, day: str) -> str:
    """One column may hold days both with and without a time."""
    clock = _CLOCKS[min(cell.count(":"), 2)]
    clock = f"{clock.replace('H', 'I')} %p" if cell.upper().endswith(("AM", "PM")) else clock
    return str(datetime.strptime(cell, day + clock)).removesuffix(" 00:00:00")


def _refuse_strays(place: str, cells: list[str]) -> None:
    """As text, a column of amounts would be sorted and compared wrongly. Whole numbers may well be codes."""
    sample = [each for each in dict.fromkeys(cells) if _figure(each)]
    if 3 * sum(bool(re.search(r"\d[.,]\d", each)) and is_number(each) for each in sample[:200]) > len(sample[:200]):
        strays = [each for each in sample if not is_number(each)]
        if 0 < 4 * len(strays) <= len(sample):
            raise InputError(f'{place} holds numbers, and also "{strays[0][:40]}". Mend or empty that cell.')
