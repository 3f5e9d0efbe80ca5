"""A compile from end to end: prepare, search, score on test once, save and register."""

import math
import tempfile
import time
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from honed.bundles.bundle import Bundle, save
from honed.bundles.code import is_own
from honed.bundles.manifest import IndexUsed, Manifest
from honed.bundles.spec import Spec, changes
from honed.core import progress
from honed.core.budget import Budget
from honed.core.errors import BudgetReached, InputError
from honed.core.parts import walk
from honed.core.run import running
from honed.data import splits
from honed.evaluation.conduct import conduct, tool_notes
from honed.evaluation.records import Record, require_some_success
from honed.evaluation.statistics import compare, summarise
from honed.experiments.experiment import Experiment, read_experiment
from honed.experiments.preparing import Job, ledger, prepare
from honed.experiments.results import Compiled, Measured
from honed.experiments.scoring import error_notes, measure, scoring
from honed.models.embedded.encoders import TextModel
from honed.models.gateway import BudgetGuard
from honed.optimizers.search import Search
from honed.programs.interface import fingerprint
from honed.retrieval import store


def compile(experiment: str | Path | Mapping[str, Any] | Experiment) -> Compiled:
    """Compile an experiment, and register the result as `NAME@candidate`."""
    started = time.time()
    written, folder = read_experiment(experiment)
    with tempfile.TemporaryDirectory(prefix="honed-") as scratch:
        job = prepare(written, folder, Path(scratch))
        for note in job.notes:
            progress.log.warning(note)

        # MLflow takes seconds to import, which a mistake in the files should not have to wait for.
        from honed.experiments import runlog, tracking

        tracking.check_server()
        measured = _measure(job)
        bundle = _save(job, measured, Path(scratch) / "bundle")
        with progress.task("Logging to MLflow"):
            registered = runlog.register(job, measured, bundle, started)
        splits.remember(ledger(written.name), job.splits)
        if job.index:
            store.make_current(job.index)
    return Compiled(
        name=written.name,
        version=int(registered.version),
        run_id=registered.run_id,
        metric=job.labelling.metric,
        baseline=measured.baseline,
        compiled=measured.compiled,
        gain=measured.gain,
        verdict=measured.gain.verdict,
        conduct=measured.conduct,
        baseline_models=_models_in(measured.candidates[0].spec),
        compiled_models=_models_in(measured.chosen.spec),
        changes=[
            str(each) for each in changes(measured.candidates[0].spec.settings(), measured.chosen.spec.settings())
        ],
        candidates=len(measured.candidates),
        rows={name: len(rows) for name, rows in job.splits.named().items()},
        lm_calls=measured.lm_calls,
        usd=measured.usd,
        limit_reached=measured.limit_reached,
        notes=job.notes + error_notes(measured.after) + tool_notes(measured.after) + _baseline_notes(measured),
        seconds=time.time() - started,
    )


def _measure(job: Job) -> Measured:
    experiment = job.experiment
    for model in job.gateway.models.values():
        # A first download or conversion is no part of the search's minutes.
        _ = model.engine
    budget = Budget(experiment.budget.limits())
    try:
        with scoring(BudgetGuard(), budget=budget, memo={}):
            with budget.under(seconds=math.inf):
                for model in job.gateway.models.values():
                    model.identity()
            search = Search(
                job.program, job.gateway, job.metric, budget,
                splits=job.splits, must_pass=job.must_pass, seed=experiment.seed,
            )  # fmt: skip
            chosen = search.run() if experiment.optimizer == "auto" else search.baseline
            lm_calls = budget.calls

            budget.limit(seconds=math.inf, calls=math.inf)
            _require_passing(search.failures(chosen), experiment)
            with progress.task("Fitting on train and dev"):
                program, uncompiled = search.final(chosen), search.final(search.baseline)
            with running(memo=None):
                after = measure(program, job.splits.test, job.metric, "Scoring on test")
                before = after
                if chosen is not search.baseline:
                    before = measure(uncompiled, job.splits.test, job.metric, "Scoring the baseline on test")
    except BudgetReached as reached:
        raise InputError(
            f"{reached} That was too soon to score the program, so nothing is registered. Raise it."
        ) from None
    require_some_success(after)
    return Measured(
        candidates=search.candidates,
        chosen=chosen,
        program=program,
        before=before,
        after=after,
        baseline=summarise(before),
        compiled=summarise(after),
        gain=compare(before, after),
        conduct=conduct(after),
        lm_calls=lm_calls,
        usd=budget.usd,
        limit_reached=search.limit_reached,
    )


def _require_passing(failures: list[Record], experiment: Experiment) -> None:
    if failures:
        first = failures[0]
        raise InputError(
            f"No candidate passes every case in {experiment.must_pass}, so nothing is registered. The closest fails "
            f"{len(failures)}. For {first.row.origin} it gave: {first.error or str(first.outputs())[:200]}"
        )


def _save(job: Job, measured: Measured, folder: Path) -> Bundle:
    experiment, spec = job.experiment, measured.chosen.spec
    entries = job.gateway.pinned()
    # A user's own code may call the default model directly.
    own = is_own(experiment.program) or is_own(job.labelling.metric)
    used = {*_models_in(spec), *(entry.name for entry in entries[:own])}
    manifest = Manifest(
        name=experiment.name,
        program=experiment.program,
        fingerprint=fingerprint(measured.program),
        models=[entry for entry in entries if entry.name in used],
        rules=experiment.rules,
        encoder=experiment.encoder,
        revisions={item.name: item.revision for _, item in walk(measured.program) if isinstance(item, TextModel)},
        index=IndexUsed(recipe=job.index.recipe, snapshot=job.index.snapshot) if job.index else None,
        acting=job.acting,
        labelling=job.labelling,
        scores={name: asdict(getattr(measured, name)) for name in ("baseline", "compiled", "gain")},
        created=datetime.now(UTC).isoformat(),
        honed=version("honed"),
    )
    tuned = (row.key for row in (*job.splits.train, *job.splits.dev, *job.must_pass))
    return save(folder, manifest, spec, measured.program, tuned)


def _baseline_notes(measured: Measured) -> list[str]:
    return [] if measured.before is measured.after else [f"Baseline: {note}" for note in error_notes(measured.before)]


def _models_in(spec: Spec) -> list[str]:
    return list(dict.fromkeys(each.binding.model for each in spec.predictors.values()))
