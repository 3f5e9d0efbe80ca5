"""Records as MLflow's tables and the report show them. Masking takes time, so both read one result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from honed.evaluation.records import Record, read_filtered_rows

WITHHELD = "(withheld: it read rows behind a filter)"
_CHOSEN = ("route", "intent", "confidence", "guards", "status", "abstained", "truncated")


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
    from honed.experiments.spans import is_raw, redacted

    def said(record: Record) -> tuple[dict[str, Any], str | None]:
        """More people can read MLflow than a caller's rows. A query that a model wrote may quote them too."""
        if is_raw() or not read_filtered_rows(record.events):
            return record.outputs(), record.error
        shown = _CHOSEN if any(each.kind == "lm" for each in record.events) else (*_CHOSEN, "sql", "columns")
        outputs = {name: value if name in shown else WITHHELD for name, value in record.outputs().items()}
        return outputs, record.error and WITHHELD

    return [Masked(each, *redacted([each.row.inputs, each.row.labels, *said(each)])) for each in records]
