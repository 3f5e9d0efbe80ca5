"""The test rows and their scores, kept with each version so that the gate can pair it with another."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from honed.bundles.spec import Frozen
from honed.core.errors import BundleError
from honed.core.validation import read_stored
from honed.data.originals import Originals
from honed.data.rows import Row
from honed.evaluation.records import Fault

FILE = "evidence.json"
FORMAT = 1
SKETCH_TAG = "honed.test_rows"


class Case(Frozen):
    inputs: dict[str, Any]
    labels: dict[str, Any]
    group: str | None
    origin: str
    setting: dict[str, Any] = {}
    key: str | None = None
    """The row's key, if placeholders have changed it."""
    score: float = 0.0
    usd: float = 0.0
    fault: Fault | None = None
    _originals: Callable[[Row], Originals | None] | None = None

    @classmethod
    def of(cls, row: Row, **measured: Any) -> Self:
        kept = {name: getattr(row, name) for name in ("inputs", "labels", "group", "origin", "setting")}
        return cls(**kept, key=row.given_key, **measured)

    def row(self) -> Row:
        row = Row(self.inputs, self.labels, self.group, origin=self.origin, setting=self.setting, given_key=self.key)
        return replace(row, originals=self._originals(row)) if self._originals else row


class Evidence(Frozen):
    format: int = FORMAT
    test: list[Case]
    must_pass: list[Case]
    outputs: list[str]
    """The fields that the program returned."""
    files: list[Path] = []
    """The labelled files, which alone have the values that the placeholders stand for."""

    def recovering(self, originals: Callable[[Row], Originals | None]) -> Self:
        """Its rows are given what their placeholders stand for."""
        for case in (*self.test, *self.must_pass):
            case._originals = originals
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        if (evidence := read_stored(cls, path, FORMAT)) is None:
            raise BundleError(f"{path} is missing, damaged or from a newer Honed, so this version cannot be compared.")
        return evidence


def sketch(rows: list[Row]) -> str:
    """A few row keys that two test sets share if they are largely the same."""
    return " ".join(sorted({row.key for row in rows})[:16])
