"""Any table file as numbered records under tidy headings."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from honed.core.errors import InputError, describe
from honed.data import sheets, workbooks
from honed.data.sheets import MAX_ROWS
from honed.data.text import check_file, read_text

MAX_UNPACKED = 2 * 2**30
"""Of a Parquet file, in which one long text can stand for millions."""
MAX_DEPTH = 100
TOO_DEEP = f"nested too deeply, past the limit of {MAX_DEPTH} levels"
_JSON = (".json", ".jsonl", ".ndjson")

Records = Iterator[tuple[int, dict[str, Any]]]


class MissingColumn(InputError):
    pass


@dataclass(frozen=True)
class Columns:
    """The columns that a reader is looking for."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Other headings that a column commonly has."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The heading that the user says a column has. No other will do."""

    def headings(self, name: str) -> list[str]:
        given = [self.renamed[name]] if name in self.renamed else [name, *self.aliases.get(name, ())]
        return [tidy(heading) for heading in given]

    def count_in(self, header: Sequence[str]) -> int:
        present = set(map(tidy, header))
        return sum(not present.isdisjoint(self.headings(name)) for name in self.required)

    def may_want(self, heading: str) -> bool:
        """In any spelling, since `allowedRoles` is an access list too."""
        wanted = (each for name in (*self.required, *self.optional, *self.renamed) for each in self.headings(name))
        return re.sub(r"[\W_]", "", tidy(heading)) in {re.sub(r"[\W_]", "", each) for each in wanted}


@dataclass(frozen=True)
class Line:
    """One record of a file, with wanted columns under their own names and the rest under tidy headings."""

    path: Path | None
    """None for a value given directly."""
    number: int
    values: dict[str, Any]

    @property
    def in_json(self) -> bool:
        """There a text was written as one, and no spreadsheet has changed it."""
        return self.path is not None and self.path.suffix.lower() in _JSON

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, row {self.number}: {problem}" if self.path else problem)

    @property
    def origin(self) -> str:
        return f"{self.path.name}, row {self.number}" if self.path else "the input"


def tidy(heading: str) -> str:
    """`Gold IDs`, `gold-ids` and `gold_ids` are one heading."""
    return re.sub(r"[\s_-]+", "_", heading.replace("\ufeff", "").strip().casefold())


def read_table(path: Path, columns: Columns) -> list[Line]:
    readers = {".parquet": _parquet, **dict.fromkeys((".csv", ".tsv", ".txt", *workbooks.SUFFIXES), _sheet)}
    readers |= dict.fromkeys(_JSON, _json)
    if path.suffix.lower() not in readers:
        check_file(path)
        raise InputError(f"{path}: this kind of file is not read. Use CSV, TSV, JSON, JSONL, XLSX or Parquet.")
    return list(lines_in(path, columns, readers[path.suffix.lower()](path, columns)))


def lines_in(path: Path, columns: Columns, records: Records) -> Iterator[Line]:
    wanted = {name: columns.headings(name) for name in (*columns.required, *columns.optional, *columns.renamed)}
    count, headings = 0, dict[str, str]()
    for number, record in records:
        if count == MAX_ROWS:
            raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows. Use a sample of it.")
        headings.update({heading: tidy(heading) for heading in record if heading not in headings})
        if any(value not in (None, "") for value in record.values()):
            line = Line(path, number, {headings[heading]: value for heading, value in record.items()})
            found = {name: next((h for h in options if h in line.values), None) for name, options in wanted.items()}
            values = {name: line.values[heading] for name, heading in found.items() if heading}
            for heading in (*found.values(), *wanted):
                line.values.pop(heading or "", None)
            line.values.update(values)
            count += 1
            yield line
    if not count:
        raise InputError(f"{path} has no rows.")
    _require(path, columns, list(headings))


def _require(path: Path, columns: Columns, header: Sequence[str]) -> None:
    present = set(map(tidy, header))
    for name in (*columns.required, *columns.renamed):
        if present.isdisjoint(columns.headings(name)):
            listed = ", ".join(f'"{heading[:40]}"' for heading in header[:12] if heading)
            raise MissingColumn(
                f'{path} has no "{columns.renamed.get(name, name)}" column; it has {listed}. '
                f"Rename one, or name it in the experiment file with columns: {{{name}: YOUR HEADING}}."
            )


def _sheet(path: Path, columns: Columns) -> Records:
    if path.suffix.lower() in workbooks.SUFFIXES:
        sheet = sheets.workbook(path, columns.count_in, len(columns.required), columns.may_want)
    else:
        sheet = sheets.delimited(path, columns.count_in)
    header, tidied = sheet.header, list(map(tidy, sheet.header))
    if header:
        _require(path, columns, header)
    for name in (*columns.required, *columns.optional):
        if any(tidied.count(heading) > 1 for heading in columns.headings(name)):
            raise InputError(f'{path} has two "{name}" columns. Rename or delete one.')
    for number, cells in sheet.rows:
        if sheet.separator and any(cell.strip() for cell in cells[len(header) :]):
            problem = (
                f"it has {len(cells)} cells under {len(header)} headings. Put quotes around a cell with a separator."
            )
            raise Line(path, number, {}).error(problem)
        # Files joined end to end repeat their header.
        if tidy(cells[0]) != tidied[0] or list(map(tidy, cells)) != tidied:
            cells += [""] * (len(header) - len(cells))
            yield number, {heading: cell.strip() for heading, cell in zip(header, cells, strict=False) if heading}


def json_values(path: Path) -> list[tuple[int, Any]]:
    """The values that stand one after another in a file, each with its line number."""
    text, decoder = read_text(path), json.JSONDecoder()
    start, values, number, counted = re.compile(r"[^\s\ufeff]"), [], 1, 0
    position = 0
    sheets.check_rows(path, text.count("\n{"))
    try:
        while found := start.search(text, position):
            number, counted = number + text.count("\n", counted, found.start()), found.start()
            value, position = decoder.raw_decode(text, found.start())
            if position - found.start() > MAX_DEPTH and is_too_deep(value):
                raise RecursionError
            values.append((number, value))
            sheets.check_rows(path, len(values))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise InputError(f"{path}, line {number}: a value is {TOO_DEEP}.") from None
    except ValueError:
        raise InputError(f"{path}, line {number}: a number is too long. Put quotes around it.") from None
    return values


def is_too_deep(value: Any, limit: int = MAX_DEPTH) -> bool:
    """The parser takes more levels than the code that later walks a row."""
    level = [value]
    for _ in range(limit + 1):
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [inner for each in holders for inner in each]):
            return False
    return True


def _json(path: Path, columns: Columns) -> Records:
    """Objects one after another, in a list, or in the only fitting list inside one object."""
    values = json_values(path)
    if len(values) == 1:
        only = values[0][1]
        if isinstance(only, dict) and not columns.count_in(list(only)):
            inner = [item for value in only.values() if isinstance(value, dict) for item in value.values()]
            lists = [item for item in (*only.values(), *inner) if isinstance(item, list) and item]
            lists = [item for item in lists if isinstance(item[0], dict)]
            lists = [item for item in lists if columns.count_in(list(item[0]))] or lists
            only = lists[0] if len(lists) == 1 else only
        if isinstance(only, dict) and only and all(map(_is_column, only.values())):
            rows = dict.fromkeys(row for column in only.values() for row in column)
            only = [{heading: column[row] for heading, column in only.items() if row in column} for row in rows]
        if isinstance(only, list):
            sheets.check_rows(path, len(only))
            values = list(enumerate(only, start=1))
    for number, value in values:
        if not isinstance(value, dict):
            raise Line(path, number, {}).error("each row must be a JSON object with the columns as its keys.")
        yield number, value


def _is_column(value: Any) -> bool:
    """As pandas writes one by default: its cells by row number."""
    return isinstance(value, dict) and bool(value) and all(map(str.isdigit, value))


def _parquet(path: Path, columns: Columns) -> Records:
    import pyarrow
    import pyarrow.parquet

    check_file(path)
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            sheets.check_rows(path, file.metadata.num_rows)
            size = count = 0
            for batch in file.iter_batches(256):
                if (size := size + batch.nbytes) > MAX_UNPACKED:
                    raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED >> 30} GB. Split it.")
                yield from enumerate(batch.to_pylist(), start=count + 1)
                count += len(batch)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({describe(error)}).") from None
