"""Documents that stay on disk until each is asked for."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from honed.core.validation import type_adapter
from honed.data.documents import Document, from_json, to_json
from honed.data.scratch import Scratch

LARGE = 32 * 2**20
"""Bytes of files from which their documents are not held in memory."""


class Lazy(Sequence[Document]):
    __slots__ = ("_load", "_numbers")

    def __init__(self, numbers: Sequence[int], load: Callable[[int], Document]) -> None:
        self._numbers, self._load = numbers, load

    def __getitem__(self, at: Any) -> Any:
        return Lazy(self._numbers[at], self._load) if isinstance(at, slice) else self._load(self._numbers[at])

    def __iter__(self) -> Iterator[Document]:
        return map(self._load, self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)


def mapped(change: Callable[[Document], Document], documents: Sequence[Document]) -> Lazy:
    return Lazy(range(len(documents)), lambda at: change(documents[at]))


def store(documents: Iterable[Document], scratch: Scratch) -> range:
    """Their numbers, for `stored`."""
    plain = type_adapter(Document).dump_json
    return scratch.add(json.dumps([to_json(each)]).encode() if each.pictures else plain(each) for each in documents)


def stored(numbers: range, scratch: Scratch) -> Lazy:
    return Lazy(numbers, partial(_loaded, scratch))


def spilled(documents: Iterable[Document]) -> Lazy:
    """In a file with no name, which goes when they do."""
    scratch = Scratch()
    return stored(store(documents, scratch), scratch)


def _loaded(scratch: Scratch, number: int) -> Document:
    data = scratch.item(number)
    return from_json(*json.loads(data)) if data.startswith(b"[") else type_adapter(Document).validate_json(data)
