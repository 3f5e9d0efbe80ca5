"""Scoring rows on a cluster's worker, which makes the compile's program again, much as loading a bundle would."""

import os
import socket
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from contextvars import Context
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import dspy
from cachetools import LRUCache

from honed.bundles.build import construct
from honed.bundles.bundle import write_code
from honed.bundles.code import Code, is_own
from honed.bundles.manifest import Acting
from honed.bundles.spec import Spec
from honed.bundles.toolfile import toolbox_from, tools_in
from honed.core import settings
from honed.core.budget import Budget, Limits
from honed.core.cluster.driver import on_driver
from honed.core.cluster.line import Outcome, asker
from honed.core.cluster.packing import packed, unpacked
from honed.core.errors import ClusterError, HonedError, InputError
from honed.core.files import digest
from honed.core.parts import fittables, walk
from honed.core.protocols import Metric, Weights
from honed.core.run import running
from honed.data.details import Details
from honed.data.rows import Row
from honed.evaluation.records import Record, score
from honed.evaluation.scoring import scoring
from honed.experiments.databases import database_for
from honed.experiments.experiment import Experiment
from honed.experiments.preparing import Job, gateway_for
from honed.models.embedded.store import pinned
from honed.models.gateway import BudgetGuard, Gateway
from honed.programs.base import serve
from honed.retrieval.index import Index
from honed.retrieval.lending import DriversLibrary
from honed.tools.stock import mark_tools

_KEPT_CANDIDATES, _KEPT_WEIGHTS = 4, 16


@dataclass(frozen=True)
class Paper:
    """What a worker is told of a candidate. It asks the driver for anything large, once."""

    part: str
    spec: Spec
    weights: dict[str, str]
    """The identity of each trained part's."""
    metric: bytes
    revisions: dict[str, str]
    batched: bool


class Task(NamedTuple):
    key: str
    rows: bytes


@dataclass(frozen=True)
class _Blueprint:
    experiment: Experiment
    folder: Path
    """The driver's working folder."""
    code: dict[str, bytes]
    acting: Acting
    choices: Mapping[str, Sequence[Any]] | None
    taught_placeholders: bool
    details: bytes


def own_things(experiment: Experiment, code: Code, gateway: Gateway, details: Details | None) -> dict[str, Any]:
    """What a row or a metric may refer to that each process has its own of."""
    names = (experiment.metric, *(each.metric for each in experiment.parts.values()))
    metrics = {name: code.get(name) for name in names if name and is_own(name)}
    return {"gateway": gateway, **metrics} | ({"details": details, "known": details.known} if details else {})


def details_of(job: Job) -> Details | None:
    """What finds personal data in a tool's result. All rows share it."""
    return next((row.originals.details for row in job.splits.train if row.originals), None)


def sit(paper: Paper, task: Task) -> tuple[list[Record], Outcome]:
    """The records of the rows, up to any that ended the work."""
    with _opening:
        desk = _desk()
    records, driver = list[Record](), asker()

    def work() -> None:
        with running(driver=driver), pinned(paper.revisions), dspy.context(honed_batched=paper.batched):
            try:
                program, metric, own = desk.candidate(paper)
            except HonedError as error:
                raise ClusterError(f"On the node {socket.gethostname()}: {error}") from None
            for row in unpacked(task.rows, own):
                record = score(program, row, metric).lean()
                # The driver has the row, and has the user's classes under other names.
                plain = None if record.prediction is None else dspy.Prediction(**record.outputs())
                records.append(replace(record, row=Row({}, {}), prediction=plain))

    return records, desk.context.copy().run(Outcome.of, work)


class _Desk:
    """A worker's program, and what it keeps from one candidate to the next."""

    def __init__(self) -> None:
        self.context, self._lasting, self._lock = Context(), ExitStack(), threading.Lock()
        # A call that is not made through the driver finds nothing to spend.
        conditions = scoring(BudgetGuard(), budget=Budget(Limits(calls=0, usd=0)), memo={})
        self.context.run(self._lasting.enter_context, conditions)
        self._candidates = LRUCache[str, tuple[dspy.Module, Metric]](_KEPT_CANDIDATES)
        self._weights = LRUCache[str, Weights](_KEPT_WEIGHTS)

    def candidate(self, paper: Paper) -> tuple[dspy.Module, Metric, dict[str, Any]]:
        with self._lock:
            program, own = self._made
            if (key := digest([paper.part, paper.spec.id, paper.weights])) not in self._candidates:
                candidate = paper.spec.apply(serve(dict(walk(program.deepcopy()))[paper.part], own["gateway"]))
                for path, part in fittables(candidate).items():
                    if (identity := paper.weights[path]) not in self._weights:
                        self._weights[identity] = Weights(**on_driver(_arrays, path))
                    part.weights = self._weights[identity]
                self._candidates[key] = candidate, unpacked(paper.metric, own)
            return *self._candidates[key], own

    @cached_property
    def _made(self) -> tuple[dspy.Module, dict[str, Any]]:
        plan = on_driver(_blueprint)
        # Where it is shared, a relative path in the user's code means what it does on the driver.
        with suppress(OSError):
            os.chdir(plan.folder)
        experiment, code, toolbox = plan.experiment, write_code(plan.code, settings.home()), None
        if experiment.tools:
            if not experiment.tools.exists():
                raise InputError(f"{experiment.tools} is not there. Tools run beside their data, so share that folder.")
            toolbox = toolbox_from(experiment.tools, tools_in(code))
        index = Index(DriversLibrary(plan.choices)) if plan.choices else None
        encoder, database = experiment.embedded_encoder, database_for(experiment)
        program = construct(experiment.program, code, index, encoder, toolbox, plan.acting, experiment.setup, database)
        mark_tools(program)
        gateway = gateway_for(experiment, program, [])
        gateway.taught_placeholders = plan.taught_placeholders
        # It holds the whole corpus, and is seldom asked.
        known = SimpleNamespace(**{name: cache(partial(on_driver, _is_known, name)) for name in ("has", "has_name")})
        return serve(program, gateway), own_things(experiment, code, gateway, unpacked(plan.details, {"known": known}))


_desk, _opening = cache(_Desk), threading.Lock()


def _blueprint() -> _Blueprint:
    job: Job = dspy.settings.honed_job
    choices, details = job.library.choices if job.library else None, details_of(job)
    sent = packed(details, {"known": details.known} if details else {})
    experiment = job.experiment.found_from(here := Path.cwd())
    return _Blueprint(experiment, here, job.code.files, job.acting, choices, job.gateway.taught_placeholders, sent)


def _arrays(path: str) -> dict[str, Any]:
    return dict(dspy.settings.honed_weights[path])


def _is_known(question: str, *about: Any) -> bool:
    details = details_of(dspy.settings.honed_job)
    return bool(details and getattr(details.known, question)(*about))
