"""The conditions under which programs are run against labels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dspy

from honed.core import progress
from honed.core.errors import InputError, Refused
from honed.core.protocols import Metric
from honed.core.run import running
from honed.data.rows import Row
from honed.evaluation.records import Record, score_all
from honed.tools.stock import simulated


@contextmanager
def scoring(*guards: Any, **run: Any) -> Iterator[None]:
    """Run programs against labels. No tool may write, and a refusal surfaces as an ordinary error."""
    try:
        with running(**run), dspy.context(callbacks=[*dspy.settings.callbacks, *guards]), simulated():
            yield
    except Refused as refusal:
        raise InputError(str(refusal)) from None


def measure(program: dspy.Module, rows: Sequence[Row], metric: Metric, label: str) -> list[Record]:
    records = []
    with progress.task(label, len(rows)) as advance:
        for record in score_all(program, rows, metric):
            records.append(record)
            advance(1)
    return records
