"""Running the experiment's optimizer on its tab, so that the same command can take up where it was interrupted."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version

import dspy

from honed.bundles.spec import Spec
from honed.core import progress
from honed.core.budget import Budget, Limits, Spent
from honed.core.errors import BudgetReached
from honed.core.files import digest
from honed.core.parts import knobs
from honed.evaluation.scoring import scoring
from honed.experiments.examining import examiner_for
from honed.experiments.parts import compile_parts
from honed.experiments.preparing import Job
from honed.models.gateway import BudgetGuard
from honed.models.tab import Tab
from honed.optimizers.optimizer import Candidate, Optimizer, Task
from honed.optimizers.search import Search
from honed.optimizers.stock import Stock
from honed.programs.assistant import Assistant

PARTS_SHARE, ASSEMBLED_SHARE = 0.5, 0.75
"""Of the budget, for all the parts together. An assistant has little of its own to tune."""


def tab_name(job: Job) -> str:
    """It changes with anything that could send the compile another way."""
    rows = {**job.splits.named(), "must_pass": job.must_pass} | {part.path: part.rows for part in job.parts}
    return digest(
        [
            job.experiment.model_dump(mode="json"),
            {name: [(row.content, row.group) for row in each] for name, each in rows.items()},
            {name: content.hex() for name, content in job.code.files.items()},
            job.library and job.library.id,
            job.acting.model_dump(mode="json"),
            job.start and job.start.id,
            [version(package) for package in ("honed", "dspy")],
        ]
    )


@contextmanager
def budgeted(job: Job, tab: Tab) -> Iterator[Budget]:
    """Score inside this block. What an interrupted run of the same experiment spent is still spent."""
    for model in job.gateway.everyone:
        # A first download or conversion is no part of the search's minutes.
        _ = model.engine
    # Nor is indexing, unless it calls a model that the budget has to cover.
    if job.library and not job.library.calls_models(job.library.first):
        job.library.snapshot(job.library.first)
    earlier: Spent = tab.get("spent") or (0, 0.0, 0.0)
    # Until the models are known to work, there is nothing to resume, and nothing is stored.
    budget = Budget(
        job.experiment.budget.limits(), earlier, lambda spent: tab.put("spent", spent) if tab.begun else None
    )
    with scoring(BudgetGuard(), budget=budget, memo={}, tab=tab):
        if not _same_models(job, tab, budget):
            budget.write_off(earlier)
        if job.library:
            with budget.under(seconds=math.inf):
                job.library.snapshot(job.library.first)
        yield budget


def optimize(job: Job, tab: Tab, budget: Budget) -> tuple[Optimizer, Candidate, int]:
    """The optimizer after its work, its choice, and the calls that it made."""
    done = tab.get("done")
    # A search that had ended is only replayed, for its records. It pays for nothing, and its choice stands.
    with budget.closed(bool(done)):
        optimizer, chosen = searched(job, budget, 0.5 if job.experiment.cross_validate else 1.0)
    if done:
        chosen = optimizer.enter(Spec.model_validate(done["spec"]), optimizer.baseline)
        optimizer.limit_reached = done["limit"]
    else:
        left = budget.limits.seconds - budget.seconds, budget.limits.calls - max(tab.requests, budget.calls)
        spec = chosen.spec.model_dump(mode="json")
        tab.put("done", done := {"spec": spec, "limit": optimizer.limit_reached, "calls": budget.calls, "left": left})
    budget.limit(seconds=math.inf, calls=math.inf)
    return optimizer, chosen, done["calls"]


def left_over(tab: Tab) -> Limits:
    """Of the search's minutes and calls, once it is done."""
    return Limits(*tab.get("done")["left"])


def searched(job: Job, budget: Budget, share: float) -> tuple[Optimizer, Candidate]:
    """Run the experiment's optimizer on `share` of what is left of the budget."""
    experiment, settings = job.experiment, job.experiment.optimizer
    lessons = {part.path: part.lessons for part in job.parts}
    task = Task(
        program=job.program,
        gateway=job.gateway,
        metric=job.metric,
        train=job.splits.train,
        dev=job.splits.dev,
        test_rows=len(job.splits.test),
        must_pass=job.must_pass,
        seed=experiment.seed,
        objective=experiment.objective,
        # Embedded defaults are each there for their own kind of work, and are no rivals.
        tune=[each for each in experiment.tune if each != "models" or experiment.models],
        encoder=experiment.embedded_encoder,
        start=job.start,
        part_lessons=lessons,
        examiner=examiner_for(job),
    )
    with dspy.context(honed_batched=not _minds_time(job)):
        limit, assembled = None, isinstance(job.program, Assistant)
        if settings.name == "auto" and job.parts:
            together = share * (ASSEMBLED_SHARE if assembled else PARTS_SHARE)
            start, limit = compile_parts(job.parts, task, budget, together)
            task, share = replace(task, start=start), (share - together) / (1 - together)
        if settings.name == "auto" and assembled:
            task = _as_a_whole(task, job)
        if settings.name in ("auto", "none"):
            optimizer = (Search if settings.name == "auto" else Optimizer)(task, budget, share)
        else:
            optimizer = Stock(task, budget, settings.name, settings.options)
        chosen = optimizer.run()
    optimizer.limit_reached = optimizer.limit_reached or limit
    lessons |= {part.path: part.final for part in job.parts if part.final}
    return optimizer, chosen


def _as_a_whole(task: Task, job: Job) -> Task:
    """On the rows that no part has seen, turn what lies between the parts, and fit every threshold again."""
    program, settled = task.program.deepcopy(), tuple(f"{part.path}." for part in job.parts if part.lessons.rows)
    for knob in (knob for path, knob in knobs(program).items() if path.startswith(settled)):
        knob.choices = knob.choices[:1]
    return replace(
        task, program=program, train=task.dev, dev=[], proven=True, tune=[each for each in task.tune if each == "knobs"]
    )


def _minds_time(job: Job) -> bool:
    return bool(job.experiment.objective.max_latency_ms or job.experiment.objective.min_score)


def _same_models(job: Job, tab: Tab, budget: Budget) -> bool:
    """Show that each model works. If another now answers under the same name, the interrupted compile is dropped."""
    known = tab.get("models")
    with budget.under(seconds=math.inf, **({"calls": math.inf} if tab.get("done") else {})):
        try:
            identities = [model.identity() for model in job.gateway.everyone]
        except BudgetReached:
            if known is None:
                raise
            identities = known
            for model, identity in zip(job.gateway.everyone, known, strict=True):
                model.assume_identity(identity)
    if known not in (None, identities):
        tab.settle()
    elif known:
        progress.log.warning("Resuming the compile that was interrupted. Replies that it had paid for are reused.")
    tab.put("models", identities)
    return known in (None, identities)
