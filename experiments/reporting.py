"""What a finished compile tells its user."""

from typing import Any

import dspy

from honed.bundles.manifest import Manifest
from honed.bundles.spec import changes
from honed.core.parts import spares
from honed.evaluation.advice import advice, rows_to_tell
from honed.evaluation.conduct import tool_notes
from honed.evaluation.routing import Suspect, routing_notes, suspects
from honed.experiments.audit import Finding
from honed.experiments.grades import caution
from honed.experiments.preparing import Job
from honed.experiments.results import Compiled, Measured
from honed.experiments.scoring import error_notes
from honed.optimizers.objective import Standing
from honed.programs.assistant import Assistant


def report(
    job: Job, measured: Measured, manifest: Manifest, registered: Any, audit: list[Finding], uses: int, seconds: float
) -> Compiled:
    """`registered` is MLflow's model version."""
    return Compiled(
        name=manifest.name,
        version=int(registered.version),
        run_id=registered.run_id,
        metric=job.labelling.metric,
        baseline=measured.baseline,
        compiled=measured.compiled,
        gain=measured.gain,
        verdict=measured.gain.verdict,
        cross_validated=measured.crossed,
        caution=caution(manifest.name, manifest.labelling, f"{manifest.name}/{registered.version}"),
        conduct=measured.conduct,
        diagnosis=measured.diagnosis,
        routes=measured.routes,
        routing=measured.routing,
        suspects=_suspects(job, measured.program),
        baseline_models=measured.candidates[0].spec.models,
        compiled_models=measured.chosen.spec.models,
        changes=_changes(measured),
        candidates=len(measured.candidates),
        rows={name: len(rows) for name, rows in job.splits.named().items()},
        lm_calls=measured.lm_calls,
        requests=measured.requests,
        usd=measured.usd,
        limit_reached=measured.limit_reached,
        front=len(measured.front.points),
        test_uses=uses,
        audit=audit,
        advice=_advice(job, measured),
        notes=job.notes
        + measured.notes
        + error_notes(measured.after)
        + tool_notes(measured.after)
        + routing_notes(measured.program)
        + [f"With more minutes, it would also try: {', '.join(measured.untried)}."] * bool(measured.untried)
        + _baseline_notes(measured)
        + _unmet(job, measured),
        seconds=seconds,
    )


def _advice(job: Job, measured: Measured) -> list[str]:
    chosen, tested = measured.chosen, len(job.splits.test)
    documents = measured.snapshot.documents if measured.snapshot else ()
    lines = advice([*chosen.raced, *chosen.confirmed], [*job.splits.train, *job.splits.dev], documents)
    if needed := rows_to_tell(measured.gain, tested):
        lines.append(f"about {needed - tested} more test rows, picked at random, to show a gain of this size.")
    return lines


def _suspects(job: Job, program: dspy.Module) -> list[Suspect]:
    """To an assistant, a label is wrong only if the likelier one leads elsewhere."""
    rows = [*job.splits.train, *job.splits.dev, *(row for part in job.own_parts for row in part.rows)]
    found = suspects(program, rows)
    if isinstance(program, Assistant):
        return [each for each in found if program.routes.of(each.label) != program.routes.of(each.likelier)]
    return found


def _changes(measured: Measured) -> list[str]:
    """Without those to a spare predictor that never ran."""
    idle = tuple(f"{path}." for path in spares(measured.program) - measured.reached)
    found = changes(measured.candidates[0].spec.settings(), measured.chosen.spec.settings())
    return [str(each) for each in found if not each.setting.startswith(idle)]


def _baseline_notes(measured: Measured) -> list[str]:
    return [] if measured.before is measured.after else [f"Baseline: {note}" for note in error_notes(measured.before)]


def _unmet(job: Job, measured: Measured) -> list[str]:
    unmet = job.experiment.objective.unmet(Standing.of(measured.after))
    return [f"On the test rows it does not meet the objective's {' or '.join(unmet)}."] if unmet else []
