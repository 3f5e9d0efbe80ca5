"""Records as MLflow's tables and the report show them. Masking takes time, so both read one result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from honed.evaluation.records import Record


@dataclass(frozen=True)
class Masked:
    record: Record
    inputs: dict[str, Any]
    labels: dict[str, Any]
    outputs: dict[str, Any]
    error: str | None

    @property
    def cells(self) -> Mapping[str, Any]:
        """The row's columns in its file, which are not masked."""
        return self.record.row.cells.values if self.record.row.cells else {}


def masked(records: Sequence[Record]) -> list[Masked]:
    # It imports OpenTelemetry, which a compile's first checks should not wait for.
    from honed.experiments.spans import redacted

    return [Masked(each, *redacted([each.row.inputs, each.row.labels, each.outputs(), each.error])) for each in records]
