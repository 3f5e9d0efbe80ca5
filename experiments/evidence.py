"""The test rows and their scores, kept with each version so that the gate can pair it with another."""

from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from honed.bundles.spec import Frozen
from honed.core.errors import BundleError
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
    score: float = 0.0
    usd: float = 0.0
    fault: Fault | None = None

    @classmethod
    def of(cls, row: Row, **measured: Any) -> Self:
        return cls(
            inputs=row.inputs, labels=row.labels, group=row.group, origin=row.origin, setting=row.setting, **measured
        )

    def row(self) -> Row:
        return Row(self.inputs, self.labels, self.group, origin=self.origin, setting=self.setting)


class Evidence(Frozen):
    format: int = FORMAT
    test: list[Case]
    must_pass: list[Case]
    outputs: list[str]
    """The fields that the program returned."""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            evidence = cls.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            evidence = None
        if evidence is None or evidence.format > FORMAT:
            raise BundleError(f"{path} is missing, damaged or from a newer Honed, so this version cannot be compared.")
        return evidence


def sketch(rows: list[Row]) -> str:
    """A few row keys that two test sets share if they are largely the same."""
    return " ".join(sorted({row.key for row in rows})[:16])
