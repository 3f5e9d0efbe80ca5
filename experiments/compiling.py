"""A compile from end to end: prepare, search, score on test once, save and register."""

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
from honed.core import progress
from honed.core.cluster import joined
from honed.core.errors import BudgetReached, InputError
from honed.core.parts import walk
from honed.core.run import running
from honed.data import splits
from honed.evaluation.assisting import by_route
from honed.evaluation.conduct import conduct
from honed.evaluation.diagnosis import diagnose
from honed.evaluation.records import Record, require_some_success
from honed.evaluation.routing import routing
from honed.evaluation.scoring import measure
from honed.evaluation.statistics import Gain, compare, detectable_gain, summarise
from honed.experiments import tracking
from honed.experiments.audit import SMALL_TEST, audit_rows
from honed.experiments.blocks import OptimizerSettings
from honed.experiments.crossing import Outcome, cross_validate
from honed.experiments.experiment import Experiment, read_experiment
from honed.experiments.operating.accepted import way_out
from honed.experiments.operating.familiarity import keep_familiar
from honed.experiments.preparing import Job, prepare, rows_seen
from honed.experiments.reading import ledger
from honed.experiments.reporting import report
from honed.experiments.results import Compiled, Measured
from honed.experiments.scorers import with_judge_pinned
from honed.experiments.searching import budgeted, left_over, optimize, tab_name
from honed.experiments.warm import point_of
from honed.models.embedded.encoders import Encoder, TextModel
from honed.models.errors import ModelUnavailable
from honed.models.tab import Tab, open_tab
from honed.optimizers.front import front
from honed.programs.interface import fingerprint
from honed.retrieval.index import snapshot_of


def compile(
    experiment: str | Path | Mapping[str, Any] | Experiment, *, point: int | None = None, cluster: str | None = None
) -> Compiled:
    """Compile an experiment, and register the result as `NAME@candidate`. After an interruption, it resumes.

    With `point`, that point of the last compile's front is scored and registered, with no search. `cluster` is the
    address of a Ray cluster that shares the work.
    """
    started = time.time()
    written, folder = read_experiment(experiment)
    earlier = None if point is None else point_of(written.name, point)
    written = written.model_copy(update={"optimizer": OptimizerSettings(name="none")}) if earlier else written
    with joined(cluster), tempfile.TemporaryDirectory(prefix="honed-") as scratch:
        job = prepare(written, folder, Path(scratch), earlier)
        audit = audit_rows(job)
        for note in job.notes:
            progress.log.warning(note)

        # MLflow takes seconds to import, which a mistake in the files should not have to wait for.
        from honed.experiments import runlog

        tracking.check_server()
        with open_tab(tab_name(job)) as tab:
            measured = _measure(job, tab, Path(scratch) / "index")
            bundle = _save(job, measured, Path(scratch) / "bundle")
            with progress.task("Logging to MLflow"):
                registered, uses = runlog.register(job, measured, bundle, audit, started)
            tab.settle()
        splits.remember(ledger(written.name), job.splits)
        if job.library and measured.snapshot:
            job.notes.extend(job.library.publish(measured.snapshot))
        result = report(job, measured, bundle.manifest, registered, audit, uses, time.time() - started)
        runlog.log_report(bundle, result, measured)
    return result


def _measure(job: Job, tab: Tab, scratch: Path) -> Measured:
    try:
        with budgeted(job, tab) as budget:
            search, chosen, lm_calls = optimize(job, tab, budget)
            requests = tab.requests
            _require_passing(search.failures(chosen), job.experiment)
            with progress.task("Fitting on train and dev"):
                program, uncompiled = search.final(chosen), search.final(search.baseline)
            with running(memo=None):
                after = measure(program, job.splits.test, job.metric, "Scoring on test")
                before = after
                if chosen is not search.baseline:
                    before = measure(uncompiled, job.splits.test, job.metric, "Scoring the baseline on test")
            gain, crossed, called = compare(before, after), Outcome(), budget.calls
            if _wants_folds(job, gain, changed=chosen is not search.baseline):
                crossed = cross_validate(job, tab, budget, left_over(tab), after)
                lm_calls += budget.calls - called
    except BudgetReached as reached:
        raise InputError(
            f"{reached} That was too soon to score the program, so nothing is registered. Raise it."
        ) from None
    except ModelUnavailable as error:
        raise ModelUnavailable(
            f"{error} Run the same command again to resume." if tab.requests else str(error)
        ) from None
    except InputError:
        # It would only fail in the same way again.
        tab.settle()
        raise
    require_some_success(after)
    searched = snapshot_of(program)
    snapshot = job.library.secured(searched, scratch) if job.library and searched else None
    return Measured(
        candidates=search.candidates,
        chosen=chosen,
        program=program,
        before=before,
        after=after,
        baseline=summarise(before),
        compiled=summarise(after),
        gain=gain,
        crossed=crossed.found,
        notes=[crossed.note] if crossed.note else [],
        conduct=conduct(after),
        routes=by_route(after),
        snapshot=snapshot,
        diagnosis=diagnose(after, snapshot),
        routing=routing(after),
        untried=search.untried,
        front=(job.ancestor and job.ancestor.front) or front(search.candidates, chosen),
        reached=search.trials.reached().union(*(each.reached for each in after)),
        lm_calls=lm_calls,
        requests=requests,
        usd=budget.usd,
        limit_reached=search.limit_reached,
    )


def _wants_folds(job: Job, gain: Gain, *, changed: bool) -> bool:
    """A version that the search started from has seen rows of every fold."""
    experiment = job.experiment
    if experiment.cross_validate is False or experiment.optimizer.name != "auto" or job.ancestor:
        return False
    small = detectable_gain(job.splits.test) > SMALL_TEST
    return experiment.cross_validate or (changed and small and gain.verdict == "cannot tell")


def _require_passing(failures: list[Record], experiment: Experiment) -> None:
    if failures:
        first = failures[0]
        raise InputError(
            f"No candidate passes every case in {experiment.must_pass or 'the regression rows'}, so nothing is "
            f"registered. The closest fails {len(failures)}. For {first.row.origin} it gave: "
            f"{first.error or str(first.outputs())[:200]}{way_out(experiment.name, first.row)}"
        )


def _save(job: Job, measured: Measured, folder: Path) -> Bundle:
    experiment, spec, searched = job.experiment, measured.chosen.spec, measured.snapshot
    entries = job.gateway.pinned()
    # A user's own code may call the default model directly.
    own = is_own(experiment.program) or is_own(job.labelling.metric) or bool(experiment.setup.programs)
    used = {*spec.models, *(entry.name for entry in entries[:own])}
    held = [item for _, item in walk(measured.program) if isinstance(item, TextModel)]
    encoder, encoders = experiment.embedded_encoder, [each.name for each in held if isinstance(each, Encoder)]
    if experiment.program == "router" and (encoder or Encoder.default) not in encoders:
        # Loading would otherwise fetch the baseline's encoder for nothing.
        encoder = encoders[0]
    manifest = Manifest(
        name=experiment.name,
        program=experiment.program,
        fingerprint=fingerprint(measured.program),
        models=[entry for entry in entries if entry.name in used],
        rules=experiment.rules,
        encoder=encoder,
        revisions={item.name: item.revision for item in held},
        index=IndexUsed(recipe=searched.recipe, snapshot=searched.id) if searched else None,
        database=job.database,
        acting=job.acting,
        setup=experiment.setup,
        labelling=with_judge_pinned(job.labelling, job.gateway),
        scores={name: asdict(getattr(measured, name)) for name in ("baseline", "compiled", "gain")},
        created=datetime.now(UTC).isoformat(),
        honed=version("honed"),
    )
    tuned = {row.key for row in rows_seen(job.splits, job.must_pass, job.parts)} | (
        job.ancestor.bundle.tuned if job.ancestor else set()
    )
    # A user's own module may put any text in a field called intent.
    tested = [] if is_own(experiment.program) else measured.after
    keep_familiar(folder, measured.program, [*job.splits.train, *job.splits.dev], tested)
    return save(folder, manifest, spec, measured.program, tuned)
