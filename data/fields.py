"""The shape of labelled files for a user's own module."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import EnumMeta
from typing import Any, Literal, get_args, get_origin

import pydantic

from honed.core.files import jsonable
from honed.core.validation import type_adapter
from honed.data.cells import caller_in, facts_in
from honed.data.image_inputs import checksums_in, holds_images, image_cell
from honed.data.rows import Row, text_in, texts_in
from honed.data.shapes import Shape
from honed.data.tables import Columns, Line, tidy

_FORMS = {
    "int": "Write a whole number as 1200, with no separator or unit.",
    "float": "Write a number as 1234.5, with no separator or unit, or save the sheet as XLSX.",
    "date": "Write a date as 2026-12-31, or save the sheet as XLSX.",
    "bool": "Write true or false.",
}


@dataclass(frozen=True, kw_only=True)
class Fields(Shape):
    """A column for each input, and every other column as a label."""

    inputs: Mapping[str, Any]
    """Each input's type."""
    optional: Collection[str] = ()
    outputs: Mapping[str, Any] = field(default_factory=dict)
    """The type of each output field in the module's signatures."""
    blank_labels: bool = False
    """A blank label means something, and is not just missing."""
    keep_others: bool = True

    def columns(self) -> Columns:
        required = [name for name in self.inputs if name not in self.optional]
        return Columns(required, [*self.optional, *self.outputs], renamed=self.renamed)

    def row(self, line: Line) -> Row:
        inputs, labels = self.given(line), self._labels(line)
        if "answers" in line.values and "answers" not in self.outputs:
            labels["answers"] = texts_in(line, "answers")
            labels.setdefault("answer", next(iter(labels["answers"]), ""))
        labels |= facts_in(line) if "key_facts" not in (*self.inputs, *self.outputs) else {}
        found = self._gold(line)
        if (gold := found["gold_ids"]) or "gold_ids" in line.values:
            labels |= found
        closed = [str(labels[name]) for name in labels if (kind := self.outputs.get(name)) is bool or _choices(kind)]
        # Where the program has no such field of its own, these columns say who asks.
        own = {*self.inputs, *self.outputs}
        caller = {key: value for key, value in caller_in(line).items() if self.documents and key not in own}
        # Rows about one image stay on one side of a split, whatever its file is called.
        return Row(inputs, labels, min(gold or checksums_in(inputs), default=None), "/".join(closed), setting=caller)

    def given(self, line: Line) -> dict[str, Any]:
        """The row's inputs, without its labels. A text may be blank if another input is not."""
        some = any(_has(line, name) for name in self.inputs)
        wanted = (name for name in self.inputs if name not in self.optional or _has(line, name))
        return {
            name: ""
            if some and self.inputs[name] in (str, Any) and not _has(line, name)
            else _typed(line, name, self.inputs[name])
            for name in wanted
        }

    def _labels(self, line: Line) -> dict[str, Any]:
        columns = {name: kind for name, kind in self.outputs.items() if name in line.values and name not in self.inputs}
        labels = {
            name: _typed(line, name, kind) for name, kind in columns.items() if _has(line, name) or _nullable(kind)
        }
        if columns and not labels and not self.blank_labels:
            text_in(line, next(iter(columns)))
        return labels


def _has(line: Line, column: str) -> bool:
    # Pandas writes a blank as NaN, which alone differs from itself.
    return (value := line.values.get(column)) not in (None, "") and value == value


def _nullable(kind: Any) -> bool:
    return type(None) in get_args(kind)


def _choices(kind: Any) -> dict[str, Any]:
    """The values of a `Literal` or an enum, under spellings that ignore case."""
    if isinstance(kind, EnumMeta):
        members: Any = kind
        return {tidy(str(spelling)): each.value for each in members for spelling in (each.name, each.value)}
    return {tidy(str(option)): option for option in get_args(kind)} if get_origin(kind) is Literal else {}


def _typed(line: Line, column: str, kind: Any) -> Any:
    """A cell as JSON data of the field's type. Spreadsheets hold only text, so "3" may mean 3."""
    value = line.values.get(column)
    if not _has(line, column) and _nullable(kind):
        return None
    if holds_images(kind):
        return image_cell(line, column, kind)
    is_text = kind is str or (kind is Any and isinstance(value, str))
    if not _has(line, column) or (is_text and not isinstance(value, list | dict)):
        return text_in(line, column)
    adapter, cell = type_adapter(Any if is_text else kind), str(value)
    if _is_unclear(cell, get_args(kind) if _nullable(kind) else [kind]):
        raise line.error(f'"{column}" is {cell!r}. {_FORMS["float" if cell[-1].isalpha() else "int"]}')
    try:
        return jsonable(adapter.validate_python(_choices(kind).get(tidy(cell), value)))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
    try:
        return jsonable(adapter.validate_json(cell))
    except pydantic.ValidationError:
        problem = _FORMS.get(first["type"].partition("_")[0], f"{first['msg']}.")
        raise line.error(f'"{column}" is {cell[:60]!r}. {problem}') from None


def _is_unclear(cell: str, kinds: Collection[Any]) -> bool:
    """Pydantic would read the thousand in `1.000` as 1, and a row cannot hold `NaN`."""
    if int in kinds:
        return bool(re.fullmatch(r"-?[1-9]\d{0,2}\.000", cell))
    return float in kinds and cell.lower().lstrip("-") in ("nan", "inf", "infinity")
