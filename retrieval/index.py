"""The index that a program is given: its settings as knobs, and the snapshot that they stand for."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol, Self

import dspy

from honed.core.errors import BundleError, InputError
from honed.core.knob import Knob
from honed.core.parts import walk
from honed.retrieval.catalog import Catalog
from honed.retrieval.recipe import KNOBS, Recipe
from honed.retrieval.shelf import Shelf
from honed.retrieval.snapshot import Snapshot


class Source(Protocol):
    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        """The values of each knob, the default first."""

    @property
    def catalog(self) -> Catalog: ...

    def snapshot(self, knobs: Mapping[str, Any]) -> Snapshot: ...


class Index(dspy.Module):
    def __init__(self, source: Source) -> None:
        self.source = source
        for name in KNOBS:
            values = source.choices[name]
            setattr(self, name, Knob(values[0], choices=values, dear=True))

    def starts_with(self, part: str) -> bool:
        """Whether the baseline has a `graph`, or a `tree`. If not, turning their knobs would only waste trials."""
        return bool(self.source.choices[part][0] != "none")

    @property
    def snapshot(self) -> Snapshot:
        """Hold on to it for the whole of a query: the next call may give a newer one."""
        return self.source.snapshot({name: getattr(self, name).value for name in KNOBS})


def snapshot_of(program: dspy.Module) -> Snapshot | None:
    return next((item.snapshot for _, item in walk(program) if isinstance(item, Index)), None)


class Following:
    """A shelf's current snapshot, looked up for every query, so that a withdrawn document is gone at once."""

    def __init__(self, shelf: Shelf, check: Callable[[Recipe], None], otherwise: str | None = None) -> None:
        """`check` refuses a recipe by raising. `otherwise` is the snapshot to search while none is current."""
        self._shelf, self._check, self._otherwise = shelf, check, otherwise
        self._lock = threading.Lock()
        self._held = self._stamp(), self._open(None)
        self.choices = {name: [value] for name, value in self._held[1].recipe.knobs.items()}

    @property
    def catalog(self) -> Catalog:
        return self.current().catalog

    def current(self) -> Snapshot:
        if self._stamp() != self._held[0]:
            with self._lock:
                if (stamp := self._stamp()) != self._held[0]:
                    self._held = stamp, self._open(self._held[1])
        return self._held[1]

    def snapshot(self, knobs: Mapping[str, Any]) -> Snapshot:
        for name in (name for name in knobs if [knobs[name]] != self.choices[name]):
            raise InputError(f"This index was built with {name} {self.choices[name][0]}. Compile again to change that.")
        return self.current()

    def _stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):
            found = self._shelf.watched.stat()
            return found.st_ino, found.st_mtime_ns
        return None

    def _open(self, held: Snapshot | None) -> Snapshot:
        while True:
            pointer = self._shelf.pointer()
            identity = pointer.snapshot if pointer else held.id if held else self._otherwise
            if identity is None:
                raise InputError(
                    f"There is no index in {self._shelf.folder}. Make one with honed index PATH --out DIR."
                )
            try:
                found = held if held and held.id == identity else self._shelf.open(identity)
                break
            except (BundleError, OSError, RuntimeError, KeyError):
                # It may have been replaced, and deleted, while it was being opened.
                if self._shelf.pointer() == pointer:
                    raise
        self._check(found.recipe)
        return found

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
