"""A labelled row, and the cell types that every kind of row is built from."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from honed.core.files import digest
from honed.data.tables import Line
from honed.data.text import CURLY_QUOTES

if TYPE_CHECKING:
    from honed.data.originals import Originals

MAX_INPUT_CHARACTERS = 100_000

# No-break and zero-width spaces come with text pasted from a page, and NULs with fixed-width exports.
_STRAYS = str.maketrans({"\xa0": " ", "\0": None, "\u200b": None, "\ufeff": None})
_STRAIGHT = str.maketrans(CURLY_QUOTES, '"' * 3 + "'" * 3)
_BARE_LIST = re.compile(r"\[(?=.*, )[^][\"]+\]")
_NOT_LETTERS = re.compile(r"[\W_]+")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")


class Cells:
    """A row's columns as they stood in the file. Not a dataclass, so that nothing writes them out with the row."""

    __slots__ = ("values",)

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values


@dataclass(frozen=True)
class Row:
    inputs: dict[str, Any]
    labels: dict[str, Any]
    group: str | None = None
    """Rows of one group stay on one side of a split, and count as one draw in an interval."""
    stratum: str = ""
    """Splits keep each stratum's share."""
    origin: str = ""
    """The file and row number, for messages."""
    setting: dict[str, Any] = field(default_factory=dict)
    """What the row is run with, apart from inputs: the caller's `user`, `roles` and `tenant`, and tools' `results`.

    `private` says that its labels may come from a restricted document.
    """
    given_key: str | None = None
    """Its key as it stood in the file, if placeholders have since changed it."""
    file: Path | None = field(default=None, compare=False, repr=False)
    aside: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)
    """Columns about people that the program does not read. They tell which words of the row are personal."""
    originals: "Originals | None" = field(default=None, compare=False, repr=False)
    """What its placeholders stand for. It is never stored."""
    cells: Cells | None = field(default=None, compare=False, repr=False)
    """For a report to slice by. They are not masked."""

    @cached_property
    def key(self) -> str:
        """Identifies the inputs, whatever their case or spacing. Mending a label does not change it."""
        return self.given_key or digest([folded(value) for _, value in sorted(self.inputs.items())])

    @cached_property
    def content(self) -> str:
        """Identifies the exact inputs and labels."""
        return digest([self.inputs, self.labels, *filter(None, [self.setting, self.given_key])])

    @property
    def cluster(self) -> str:
        return self.group or self.key


def folded(value: Any) -> Any:
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split()) if isinstance(value, str) else value


def letters(text: str) -> str:
    """The form in which a quote is looked for, so that spacing, case, punctuation and markup do not matter."""
    return _NOT_LETTERS.sub("", unicodedata.normalize("NFKC", text).casefold())


def as_text(value: Any) -> str:
    """A cell as text. Exports turn 7 into 7.0 and a blank into NaN, and both are turned back."""
    if isinstance(value, float) and not math.isinf(value) and (math.isnan(value) or value.is_integer()):
        return "" if math.isnan(value) else str(int(value))
    text = "" if value is None else str(value)
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode().translate(_STRAYS)).strip()


def text_in(line: Line, column: str) -> str:
    value = line.values.get(column)
    if isinstance(value, list | dict):
        raise line.error(f'"{column}" holds several values, and one is needed.')
    if not (text := as_text(value)):
        raise line.error(f'"{column}" is empty.' + (" Fill it in or delete the row." if line.path else ""))
    if len(text) > MAX_INPUT_CHARACTERS:
        raise line.error(f'"{column}" is longer than the limit of {MAX_INPUT_CHARACTERS:,} characters.')
    return text


def texts_in(line: Line, column: str) -> list[str]:
    """A list, a list that an export wrote into one cell, or a single value."""
    value = line.values.get(column)
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        value = _list_in(line, column, value)
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, list | dict) for item in items):
        raise line.error(f'"{column}" must be text or a list of texts.')
    return [text for item in items if (text := as_text(item))]


def _list_in(line: Line, column: str, cell: str) -> Any:
    """As JSON, Python or a person writes one. Other text in brackets, such as `[sic]`, is itself."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    for spelling in (cell, cell.translate(_STRAIGHT)):
        if not _QUOTED.sub("", spelling).strip("[],; \n"):
            return [re.sub(r"\\(.)", r"\1", single or double) for single, double in _QUOTED.findall(spelling)]
    if line.in_json:
        return cell
    if re.match(r"""\[\s*["']""", spelling):
        raise line.error(f'"{column}" has a quotation mark out of place. Write a list as ["one", "other"].')
    return cell[1:-1].split(", ") if _BARE_LIST.fullmatch(cell) else cell
