"""What a row's tools ask of its placeholders, so that an expected call can still be made."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from honed.data.details import Detail
from honed.data.names import words_of
from honed.data.originals import texts_of
from honed.data.rows import Row
from honed.data.shapes import Shape
from honed.data.tasks import Requests

Schema = Mapping[str, Any]

_THING = re.compile(
    r"(?i)city|location|destination|origin|country|state|zone|place|venue|team|league|company|brand|hotel|airline|"
    r"unit|title|product|item|game|model"
)
_NAME_PART = re.compile(r"(?i)(?:first|last|given|family|sur)_?name")


def tools_of(row: Row, shape: Shape) -> list[Any]:
    """The program's tools, or those that the row brings, as JSON data."""
    offered = [dict(each) for each in (getattr(shape, "tools", None) or {}).values()]
    return offered or (isinstance(shape, Requests) and row.inputs["tools"]) or []


def schemas_of(row: Row, shape: Shape) -> list[Schema]:
    """The schema of every argument, at any depth."""
    return [each for each in _nested(tools_of(row, shape)) if isinstance(each, dict)]


def expected_values(row: Row) -> list[str | int]:
    return [each for each in _nested(row.labels.get("expected")) if isinstance(each, str | int)]


def things(row: Row) -> set[str]:
    """The values of arguments such as `city` and `team`, which are no person however they look."""
    calls = texts_of(row.labels.get("expected"))
    return {" ".join(words_of(text)) for text, key in calls if _THING.search(key)}


def takes_name_parts(schemas: Iterable[Schema], keys: Iterable[str]) -> bool:
    properties = (name for each in schemas if isinstance(each.get("properties"), dict) for name in each["properties"])
    return any(map(_NAME_PART.fullmatch, (*keys, *properties)))


def pieces(detail: Detail, arguments: Sequence[str | int]) -> list[Detail]:
    """An address that a call takes as street, town and postcode needs a placeholder for each."""
    value, given = detail.value, sorted(map(str, arguments), key=len, reverse=True)
    if detail.kind != "address" or value in given:
        return [detail]
    parts = [re.escape(each) for each in given if len(each) > 1 and each in value]
    cut = re.split(rf"\b({'|'.join(parts)})\b", value) if parts else [value]
    return [Detail("address", part) for each in cut if len(part := each.strip(" ,.")) > 1]


def _nested(value: Any) -> Iterator[Any]:
    """The value, and all that is inside it."""
    yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _nested(each)
