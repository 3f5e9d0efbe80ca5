"""Writing a finished compile to MLflow: the run, its candidates, tables, prompts, and the version."""

import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from honed.bundles.bundle import INDEX, Bundle
from honed.bundles.spec import brief
from honed.core import progress, settings
from honed.core.errors import HonedError, describe
from honed.core.files import digest
from honed.core.parts import spares
from honed.experiments import evidence, tracking
from honed.experiments.audit import Finding, audit_result
from honed.experiments.evidence import Case, Evidence
from honed.experiments.model_from_code import log_model
from honed.experiments.preparing import Job
from honed.experiments.privacy import files_behind
from honed.experiments.prompts import log_prompts
from honed.experiments.registry import BUNDLE_TAG, CANDIDATE, INDEX_RUN_TAG, Registry, Version
from honed.experiments.report import content
from honed.experiments.report.building import of_compile
from honed.experiments.report.masking import Masked
from honed.experiments.report.page import draw
from honed.experiments.results import Compiled, Measured
from honed.experiments.spans import as_json
from honed.experiments.traces import log_traces
from honed.optimizers import front
from honed.optimizers.optimizer import Candidate
from honed.programs.assistant import Assistant
from honed.retrieval.shelf import Shelf


def register(job: Job, measured: Measured, bundle: Bundle, audit: list[Finding], started: float) -> tuple[Version, int]:
    """Log everything, and only then make the version. If MLflow fails, the bundle is kept all the same.

    The audit is completed here, and the number of uses of the test rows is returned.
    """
    bundle.adopt(job.experiment.tools)
    try:
        with tracking.explained():
            return _register(job, measured, bundle, audit, started)
    except (HonedError, OSError) as error:
        rescued = settings.home() / "unregistered" / bundle.manifest.id
        shutil.copytree(bundle.folder, rescued)
        if measured.snapshot:
            Shelf.create(rescued / INDEX, measured.snapshot)
        raise HonedError(
            f"{describe(error).rstrip('.')}. The compiled bundle is not registered. It is kept in {rescued}."
        ) from error


def log_report(bundle: Bundle, result: Compiled, measured: Measured) -> None:
    """The version is registered by now, and a page that cannot be drawn or sent is no reason to fail its compile."""
    try:
        with tracking.explained():
            client, report = tracking.connect(), of_compile(bundle, result, measured)
            client.log_text(result.run_id, report.model_dump_json(), content.FILE)
            client.log_text(result.run_id, draw(report), content.PAGE)
    except Exception as error:
        progress.log.debug("The report failed.", exc_info=True)
        result.notes.append(f"The report could not be logged: {describe(error)}")


def _register(
    job: Job, measured: Measured, bundle: Bundle, audit: list[Finding], started: float
) -> tuple[Version, int]:
    name = job.experiment.name
    registry = Registry(name, create=True)
    client, uses = registry.client, 1 + registry.scored_on(evidence.sketch(job.splits.test))
    audit += audit_result(job, measured.chosen.spec, measured.reached, uses)
    experiment = tracking.experiment_id(client, name)
    about = {"honed.verdict": measured.gain.verdict, "honed.metric": job.labelling.metric}
    run = client.create_run(experiment, start_time=int(started * 1000), tags=about, run_name=f"compile {name}").info
    try:
        _log(client, run.run_id, _parameters(job, measured), _metrics(measured))
        for candidate in measured.candidates:
            _log_candidate(client, experiment, run.run_id, candidate, candidate is measured.chosen)
        client.log_table(run.run_id, _table(measured.shown[0]), "test_baseline.json")
        client.log_table(run.run_id, _table(measured.shown[1]), "test_compiled.json")
        if measured.conduct:
            client.log_dict(run.run_id, asdict(measured.conduct), "tool_use.json")
        if measured.routing:
            client.log_dict(run.run_id, asdict(measured.routing), "routing.json")
        if measured.diagnosis:
            client.log_dict(run.run_id, asdict(measured.diagnosis), "diagnosis.json")
        log_traces(experiment, run.run_id, name, measured.after)
        log_prompts(
            client,
            experiment,
            run.run_id,
            job.experiment,
            measured.program,
            spares(measured.program) - measured.reached,
        )

        test = [Case.of(r.row, score=r.score, usd=r.usage.usd, fault=r.fault) for r in measured.after]
        outputs = sorted({name for record in measured.after for name in record.outputs()})
        if isinstance(measured.program, Assistant):
            # The others come and go with the routes that the test rows take.
            outputs = list(measured.program.signature.output_fields)
        files = files_behind([*(row for rows in job.splits.named().values() for row in rows), *job.must_pass])
        kept = Evidence(test=test, outputs=outputs, must_pass=[Case.of(row) for row in job.must_pass], files=files)
        client.log_text(run.run_id, kept.model_dump_json(), evidence.FILE)
        client.log_text(run.run_id, measured.front.model_dump_json(), front.FILE)
        client.log_dict(run.run_id, {"findings": [asdict(each) for each in audit]}, "audit.json")
        client.log_artifacts(run.run_id, str(bundle.folder), "bundle")
        tags = {BUNDLE_TAG: bundle.manifest.id, evidence.SKETCH_TAG: evidence.sketch(job.splits.test), **about}
        tags["honed.score"] = f"{measured.compiled.score:.2f}"
        if measured.snapshot:
            tags[INDEX_RUN_TAG] = registry.index_run(measured.snapshot)
        log_model(client, run.run_id, measured.program, tags.get(INDEX_RUN_TAG))
        with tracking.locked():
            version = client.create_model_version(name, f"{run.artifact_uri}/bundle", run.run_id, tags)
            client.set_registered_model_alias(name, CANDIDATE, str(version.version))
    except BaseException:
        client.set_terminated(run.run_id, "FAILED")
        raise
    client.set_tag(run.run_id, "mlflow.runName", f"{name}/{version.version}")
    client.set_terminated(run.run_id)
    return version, uses


def _parameters(job: Job, measured: Measured) -> dict[str, Any]:
    experiment = job.experiment
    given = {
        "program": experiment.program,
        "metric": job.labelling.metric,
        "optimizer": experiment.optimizer.name,
        "teacher": experiment.teacher and experiment.teacher.name,
        "start_from": job.ancestor and (job.ancestor.bundle.ref or job.ancestor.bundle.manifest.id),
        **{f"objective.{limit}": value for limit, value in experiment.objective},
        "models": ", ".join(job.gateway.models),
        "seed": experiment.seed,
        "index": measured.snapshot and measured.snapshot.id,
        **{f"budget.{limit}": value for limit, value in experiment.budget},
    }
    for name, rows in job.splits.named().items():
        given[f"data.{name}.rows"] = len(rows)
        given[f"data.{name}.hash"] = digest(sorted(row.content for row in rows))
    return {name: value for name, value in given.items() if value not in (None, "")} | measured.chosen.spec.settings()


def _metrics(measured: Measured) -> dict[str, float]:
    values = {"lm_calls": measured.lm_calls, "usd": measured.usd}
    for part in ("baseline", "compiled", "gain"):
        numbers = asdict(getattr(measured, part)).items()
        values |= {f"{part}.{name}": value for name, value in numbers if isinstance(value, int | float)}
    if crossed := measured.crossed:
        values |= {f"cross_validated.{name}": getattr(crossed.gain, name) for name in ("points", "low", "high")}
    if measured.diagnosis:
        values |= {f"compiled.{name}": value for name, value in measured.diagnosis.scores.items()}
    for route, each in (measured.routes or {}).items():
        values |= {tracking.safe_name(f"compiled.{route}.{name}"): getattr(each, name) for name in ("reached", "score")}
    if used := measured.conduct:
        scores = {name: value for name, value in vars(used).items() if isinstance(value, int | float)}
        scores |= {f"failures.{kind}": count for kind, count in used.failures.items()}
        values |= {f"compiled.{name}": value for name, value in scores.items()}
    return values


def _log(client: MlflowClient, run_id: str, parameters: Mapping[str, Any], metrics: Mapping[str, float]) -> None:
    now = int(time.time() * 1000)
    client.log_batch(
        run_id,
        metrics=[Metric(name, value, now, 0) for name, value in metrics.items()],
        params=[Param(tracking.safe_name(name), brief(value)[:6000]) for name, value in parameters.items()],
        synchronous=True,
    )


def _log_candidate(client: MlflowClient, experiment: str, parent: str, candidate: Candidate, chosen: bool) -> None:
    tags = {"mlflow.parentRunId": parent, "honed.outcome": "chosen" if chosen else candidate.outcome}
    run_id = client.create_run(experiment, tags=tags, run_name=candidate.label[:200]).info.run_id
    metrics: dict[str, float] = {}
    for phase, records in (("race", candidate.raced), ("confirm", candidate.confirmed)):
        if records:
            metrics[f"{phase}.score"] = 100 * float(np.mean([record.score for record in records]))
            metrics[f"{phase}.tokens"] = float(np.mean([record.usage.tokens for record in records]))
            metrics[f"{phase}.errors"] = sum(record.error is not None for record in records)
            metrics[f"{phase}.rows"] = len(records)
    _log(client, run_id, candidate.spec.settings(), metrics)
    client.log_text(run_id, candidate.spec.model_dump_json(indent=1), "program.json")
    client.set_terminated(run_id)


def _table(shown: Sequence[Masked]) -> dict[str, list[Any]]:
    records = [each.record for each in shown]
    return {
        "row": [record.row.origin for record in records],
        "inputs": [as_json(each.inputs) for each in shown],
        "labels": [as_json(each.labels) for each in shown],
        "prediction": [as_json(each.outputs) for each in shown],
        "score": [record.score for record in records],
        "error": [each.error for each in shown],
        "seconds": [record.seconds for record in records],
        "tokens": [record.usage.tokens for record in records],
        "usd": [record.usage.usd for record in records],
    }
