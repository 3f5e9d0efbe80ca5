"""What a row's placeholders stand for. It stays in memory, for the tools that really run while the row is scored."""

import copy
import dataclasses
import json
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self, TypeVar

import dspy
from pydantic import BaseModel

from honed.core.errors import Refused
from honed.data.details import Details
from honed.data.disguise import Disguise
from honed.data.stand_ins import FIRST_SHAPED, is_stand_in

T = TypeVar("T")


class Originals:
    """Not a dataclass, so that nothing that writes a row out field by field looks inside."""

    __slots__ = ("_user", "details", "disguise", "lost")

    def __init__(self, details: Details, disguise: Disguise | None = None, user: str | None = None, lost: str = ""):
        """`lost` says why the values are not at hand, if they are not."""
        self.details, self.disguise, self._user, self.lost = details, disguise, user, lost

    def user(self, shown: str | None) -> str | None:
        if self.lost and shown and is_stand_in(shown):
            raise Refused(self.lost)
        return self._user or shown

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Swap:
    """One run of a row. Details that only a tool's result has are numbered on from the row's."""

    def __init__(self, originals: Originals) -> None:
        self._originals, self._lock = originals, threading.Lock()
        self._disguise: Disguise | None = None

    def real(self, value: T) -> T:
        def restored(text: str, key: str) -> str:
            if self._originals.lost and is_stand_in(text) and self._own.real(text) == text:
                raise Refused(self._originals.lost)
            return self._own.real(text)

        with self._lock:
            return with_texts(value, restored)

    def hidden(self, value: T) -> T:
        data: Any = value
        if isinstance(value, str) and value.startswith(("{", "[")):
            # Keys are cues, and an escape would hide where a value begins.
            with suppress(ValueError, RecursionError):
                data = json.loads(value)
        details, texts = self._originals.details, list(texts_of(data))
        found = [each for text, key in texts for each in details.anywhere(text, key)]
        with self._lock:
            self._own.learn(found, (text for text, _ in texts))
            shown = with_texts(data, lambda text, key: self._own.hide(text))
        if shown is data or data is value:
            return value if shown is data else shown
        return json.dumps(shown, ensure_ascii=False)  # type: ignore[return-value]

    @property
    def _own(self) -> Disguise:
        if self._disguise is None:
            given, known = self._originals.disguise, self._originals.details.known
            self._disguise = given.copy() if given else Disguise(known, FIRST_SHAPED, keep_forms=True)
        return self._disguise


def texts_of(value: Any) -> Iterator[tuple[str, str]]:
    """Each text in the value, with the key that it stands under."""
    found: list[tuple[str, str]] = []

    def note(text: str, key: str) -> str:
        found.append((text, key))
        return text

    with_texts(value, note)
    return iter(found)


def with_texts(value: T, rewrite: Callable[[str, str], str], key: str = "") -> T:
    """The value with `rewrite(text, its key)` for each text and long number in it. If none changes, the value itself.

    Unlike JSON's counterpart it keeps the types, since the user's own code reads what a tool returns.
    """
    return _rewritten(value, rewrite, key, ())


def _rewritten(value: Any, rewrite: Callable[[str, str], str], key: str, inside: tuple[int, ...]) -> Any:
    if isinstance(value, str) or (type(value) is int and 10**5 <= value < 10**20):
        new = rewrite(str(value), key)
        return value if new == str(value) else int(new) if type(value) is int and new.isdecimal() else new
    if id(value) in inside:
        return value
    inside = (*inside, id(value))
    if isinstance(value, list | tuple | set | frozenset):
        items = [_rewritten(each, rewrite, key, inside) for each in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(type(value), "_make", type(value))(items)
    if (fields := _fields(value)) is None:
        return value
    changed = {name: _rewritten(each, rewrite, str(name), inside) for name, each in fields.items()}
    # A table may be keyed by address. The names of fields are left, or a customer called Page would rename one.
    names = {name: rewrite(name, "") for name in fields if isinstance(name, str) and not name.isidentifier()}
    if all(changed[name] is each and names.get(name, name) == name for name, each in fields.items()):
        return value
    if isinstance(value, Mapping | sqlite3.Row):
        return {names.get(name, name): each for name, each in changed.items()}
    if isinstance(value, dspy.Example):
        return value.copy(**changed)
    if isinstance(value, BaseModel):
        return value.model_copy(update=changed)
    twin = copy.copy(value)
    for name, each in changed.items():
        object.__setattr__(twin, name, each)
    return twin


def _fields(value: Any) -> Mapping[Any, Any] | None:
    # Some models, such as dspy.Reasoning, iterate over something other than their fields.
    if isinstance(value, BaseModel):
        return dict(BaseModel.__iter__(value))
    if isinstance(value, Mapping | sqlite3.Row):
        return dict(value)
    if isinstance(value, dspy.Example):
        return dict(value.items())
    if isinstance(value, Exception):
        return {"args": value.args}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return None
