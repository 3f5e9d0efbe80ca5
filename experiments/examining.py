"""Having a compile's candidates scored on a cluster."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dspy

from honed.bundles.spec import Spec
from honed.core import cluster
from honed.core.cluster.line import Outcome
from honed.core.cluster.packing import packed
from honed.core.parts import fittables, walk
from honed.core.protocols import Metric
from honed.data.rows import Row
from honed.evaluation.records import Record, rows_at_once, until_outage
from honed.experiments.preparing import Job
from honed.experiments.sitting import Paper, Task, details_of, own_things, sit
from honed.models.embedded.encoders import TextModel
from honed.models.gateway import pinned_entry
from honed.optimizers.trials import Examiner

_TASKS_A_LANE, _MOST_ROWS = 8, 32
"""Many rows are sent several at a time, since a row may take less time than sending it does."""


def examiner_for(job: Job) -> Examiner:
    return _Clustered(job, "self") if cluster.workers() and not dspy.settings.get("honed_dry_run") else Examiner()


@dataclass(frozen=True)
class _Clustered(Examiner):
    job: Job
    part: str

    def of_part(self, path: str) -> Examiner:
        return replace(self, part=path)

    def score(self, spec: Spec, program: dspy.Module, rows: Sequence[Row], metric: Metric) -> Iterator[Record]:
        job, lanes = self.job, rows_at_once(program)
        weights = {path: part.weights for path, part in fittables(program).items()}
        entries = [pinned_entry(each.entry) for each in job.gateway.everyone]
        revisions = {each.model: each.revision for each in entries if each.embedded and each.revision}
        own = own_things(job.experiment, job.code, job.gateway, details_of(job))
        paper = Paper(
            part=self.part,
            spec=spec,
            weights={path: each.identity for path, each in weights.items()},
            metric=packed(metric, own),
            revisions=revisions
            | {each.name: each.revision for _, each in walk(program) if isinstance(each, TextModel)},
            batched=bool(dspy.settings.get("honed_batched")),
        )
        # More rows than a remote model takes at once would only wait for it, and seem slow.
        most = None if all(each.embedded for each in entries) else lanes
        size = min(max(len(rows) // (_TASKS_A_LANE * lanes * cluster.workers()), 1), _MOST_ROWS)
        with dspy.context(honed_job=job, honed_library=job.library, honed_weights=weights, honed_gateway=job.gateway):
            tasks = _tasks(rows, size, own)
            done = cluster.spread(partial(sit, paper), tasks, lanes=lanes, most=most, home=lambda task: task.key)
        # Left to the garbage collector, the rows that are still queued would spend the next phase's budget.
        with closing(done):
            yield from until_outage(replace(record, row=row) for row, record in zip(rows, _records(done), strict=True))


def _tasks(rows: Sequence[Row], size: int, own: Mapping[str, Any]) -> Iterator[Task]:
    for start in range(0, len(rows), size):
        yield Task(rows[start].key, packed([replace(row, cells=None) for row in rows[start : start + size]], own))


def _records(done: Iterable[tuple[list[Record], Outcome]]) -> Iterator[Record]:
    for records, ending in done:
        yield from records
        ending.result()
