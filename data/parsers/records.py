"""JSON that is not a list of documents, read as one document with a line for each value."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from honed.core.errors import InputError
from honed.data.parsers import headings
from honed.data.parsers.draft import Draft, squeezed
from honed.data.parsers.formats import MAX_TEXT_BYTES
from honed.data.parsers.reading import Reading
from honed.data.rows import as_text
from honed.data.tables import json_values


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, path)
    elif text := as_text(value):
        yield path, text


def read(path: Path) -> Reading:
    if path.suffix.lower() == ".parquet" or path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError('It has no "text" column. Give that name to the one that holds the documents.')
    draft = Draft()
    for _, value in json_values(path):
        for record in value if isinstance(value, list) else [value]:
            fields = list(leaves(record))
            if headings.among(headings.ACCESS, {key for keys, _ in fields for key in keys}):
                raise InputError('It has an access list but no "text" field. Rename one of its fields.')
            draft.paragraph(
                "\n".join(f"{'.'.join(keys)}: {squeezed(text)}".removeprefix(": ") for keys, text in fields)
            )
    return draft.reading()
