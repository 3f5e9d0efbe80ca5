"""A compile's corpus as a cluster's worker sees it: each snapshot is built by the driver, and copied when needed."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import dspy

from honed.core.cluster.driver import fetched, on_driver
from honed.retrieval.catalog import Catalog
from honed.retrieval.snapshot import Snapshot


class DriversLibrary:
    def __init__(self, choices: Mapping[str, Sequence[Any]]) -> None:
        self.choices = choices
        self._copies: dict[tuple[Any, ...], Snapshot] = {}
        self._lock = threading.Lock()

    @property
    def catalog(self) -> Catalog:
        return self.snapshot({name: values[0] for name, values in self.choices.items()}).catalog

    def snapshot(self, knobs: Mapping[str, Any]) -> Snapshot:
        with self._lock:
            if (key := tuple(knobs.values())) not in self._copies:
                folder, identity = on_driver(_built, dict(knobs))
                # An open snapshot needs no folder, so a worker that is killed leaves no documents behind.
                with fetched(folder) as copy:
                    self._copies[key] = Snapshot(copy, identity)
            return self._copies[key]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def _built(knobs: Mapping[str, Any]) -> tuple[Path, str]:
    snapshot = dspy.settings.honed_library.snapshot(knobs)
    return snapshot.folder, snapshot.id
