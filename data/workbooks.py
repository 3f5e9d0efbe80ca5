"""The cells of an XLSX file, as its owner sees them."""

import datetime
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from honed.core.errors import InputError, describe
from honed.data.text import MAX_FILE_BYTES, check_file

SUFFIXES = (".xlsx", ".xlsm")
MAX_XML_BYTES = 300 * 2**20
MAX_CELLS = 50_000_000
"""In a sheet or a CSV file. Blanks count, since a small file can stand for billions of them."""

UNCOMPUTED = "#UNCOMPUTED!"
"""Stands for a formula that was saved with no result, as a script saves it."""
COMPUTE = "Open the file in a spreadsheet program and save it."

Grid = Iterator[tuple[int, list[str]]]
"""Row numbers as a spreadsheet shows them, with each row's cells."""

# The container of Office 97, which later versions also use to wrap an encrypted file.
_COMPOUND = b"\xd0\xcf\x11\xe0"
_DECIMALS = re.compile(r"0\.(0+)")
_CONTROL = re.compile(r"_x00[01][0-9A-F]_")
# Built-in formats of East Asian and Thai dates, which openpyxl takes for plain numbers.
_LOCAL_DATES = frozenset((*range(27, 32), 36, 50, 51, 54, 57, 58, *range(71, 75), 77, 81))


class Number(str):
    """A cell that is stored as a number, so a point in it marks decimals."""


class Repeated(Number):
    """A number from a row above, with which this one is merged."""


def check_archive(path: Path) -> None:
    """Refuse an Office file of any kind that cannot be unpacked, or should not be."""
    check_file(path)
    kind = path.suffix[1:].upper()
    with path.open("rb") as file:
        if file.read(4) == _COMPOUND:
            raise InputError(f"{path} is encrypted, or in the format of Office 97. Save it as {kind} with no password.")
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile:
        raise InputError(f"{path} is damaged, or not a{'n' * (kind[0] == 'X')} {kind} file. Save it again.") from None
    markup = sum(each.file_size for each in members if each.filename.endswith((".xml", ".rels")))
    if sum(each.file_size for each in members) > MAX_FILE_BYTES or markup > MAX_XML_BYTES:
        limits = f"{MAX_FILE_BYTES >> 30} GB, or {MAX_XML_BYTES >> 20} MB of XML"
        raise InputError(f"{path} unpacks to more than the limit of {limits}. Split it.")


def worksheets(path: Path) -> dict[str, Grid]:
    """The visible worksheets, by name."""
    import openpyxl

    check_archive(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except Exception as error:
        raise InputError(f"{path} is not a readable XLSX file ({describe(error)}). Save it again.") from None
    if visible := {sheet.title: _grid(path, sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}:
        return visible
    raise InputError(f"{path} has no visible sheet of cells. Unhide one, or save it as an ordinary Excel workbook.")


def too_many_cells(path: Path) -> InputError:
    return InputError(f"{path} has more than the limit of {MAX_CELLS:,} cells, blanks included. Delete unused columns.")


def _grid(path: Path, sheet: Any) -> Grid:
    # The size that a file states for itself is often wrong.
    sheet.reset_dimensions()
    try:
        merged, uncomputed = _untold(sheet)
        carried: dict[int, tuple[int, str]] = {}
        count = 0
        for number, row in enumerate(sheet.iter_rows(), start=1):
            if (count := count + max(len(row), 1)) > MAX_CELLS:
                raise too_many_cells(path)
            texts = {at: _shown(cell) for at, cell in enumerate(row) if cell.value is not None}
            texts |= dict.fromkeys(uncomputed.get(number, ()), UNCOMPUTED)
            if any(text.strip() for text in texts.values()):
                # Each row must make sense without the one above it.
                carried = {at: each for at, each in carried.items() if number <= each[0]}
                texts |= {at: Repeated(text) if isinstance(text, Number) else text for at, (_, text) in carried.items()}
                carried |= {at: (last, texts.get(at, "")) for at, last in merged.get(number, ())}
                yield number, [texts.get(at, "") for at in range(max(texts) + 1)]
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged ({describe(error)}). Save it again.") from None


def _untold(sheet: Any) -> tuple[dict[int, list[tuple[int, int]]], dict[int, list[int]]]:
    """What openpyxl reads as blanks. By row: merges, each with its column and last row, and formulas with no result."""
    from lxml import etree
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

    merged, uncomputed = defaultdict(list), defaultdict(list)
    with sheet._get_source() as source:
        for _, element in etree.iterparse(source, tag=("{*}row", "{*}mergeCell"), resolve_entities=False):
            if element.tag.endswith("mergeCell"):
                column, first, _, last = range_boundaries(element.get("ref"))
                merged[first].append((column - 1, last))
            for cell in (formula.getparent() for formula in element.iter("{*}f")):
                # A result that is an empty text is marked as text.
                if cell.get("r") and not cell.findtext("{*}v") and cell.get("t", "n") == "n":
                    number, column = coordinate_to_tuple(cell.get("r"))
                    uncomputed[number].append(column - 1)
            element.clear()
    return merged, uncomputed


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return _CONTROL.sub("", value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and cell.style_array.numFmtId in _LOCAL_DATES:
        from openpyxl.utils.datetime import from_excel

        value = from_excel(value, cell.parent.parent.epoch)
    if isinstance(value, int | float):
        return Number(_number(value, cell.number_format))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        value = f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    elif not isinstance(value, datetime.time):
        return str(value)
    return str(value) if "s" in cell.number_format else str(value).removesuffix(":00")


def _number(value: float, form: str) -> str:
    """7 rather than 7.0, and 007, 7.50 or 7% if it is formatted that way. It is never rounded for show."""
    percent = bool(re.fullmatch(r"[0#,.]+(?:\\?\s)?%", form))
    # Excel keeps 15 digits, and stores 0.1 + 0.2 with 17.
    value = float(f"{value * 100**percent:.15g}") if isinstance(value, float) or percent else value
    if (places := _DECIMALS.search(form)) and "E" not in form and round(value, len(places[1])) == value:
        text = f"{value:.{len(places[1])}f}"
    else:
        text = str(int(value)).zfill(len(form) if set(form) == {"0"} else 0) if value == int(value) else str(value)
    return text + "%" * percent
