"""A report's content, from a compile, from a file that was scored afresh, or from a bundle alone."""

from dataclasses import fields
from datetime import UTC, datetime
from typing import Any

from honed.bundles.bundle import Bundle
from honed.bundles.spec import Change, brief, changes
from honed.core.words import shortened
from honed.evaluation.statistics import Summary
from honed.experiments.report.content import Fields, Report, Trial
from honed.experiments.report.masking import masked
from honed.experiments.report.rows import rows_of
from honed.experiments.results import Compiled, Measured
from honed.experiments.scoring import Evaluation
from honed.experiments.spans import redacted
from honed.optimizers.front import estimates
from honed.retrieval.snapshot import Snapshot


def of_bundle(bundle: Bundle, **more: Any) -> Report:
    """What its manifest holds."""
    manifest = bundle.manifest
    held = {
        "ref": bundle.ref or manifest.name,
        "program": manifest.program,
        "metric": manifest.labelling.metric,
        "about": f"Scored on {manifest.scores['compiled']['rows']:,} test rows",
        "created": manifest.created,
        "settings": redacted({name: brief(value) for name, value in bundle.spec.settings().items()}),
    }
    return Report.model_validate(
        held | {name: manifest.scores[name] for name in ("baseline", "compiled", "gain")} | more
    )


def of_compile(bundle: Bundle, result: Compiled, measured: Measured) -> Report:
    before, after = measured.shown
    rows, told = result.rows, result.verdict != "cannot tell"
    found = changes(measured.candidates[0].spec.settings(), measured.chosen.spec.settings())
    doubted = [f"{each.origin} ({each.label}, likelier {each.likelier})" for each in result.suspects[:5]]
    limits = [f"The search stopped at the budget's {result.limit_reached} limit."] if result.limit_reached else []
    was, now = (", ".join(each) for each in (result.baseline_models, result.compiled_models))
    remarks = {
        "Caution": [result.caution] if result.caution else [],
        "Audit": [each.message for each in result.audit if each.check != "small test set" or not told],
        "Label next": result.advice,
        "Check labels": [f"{'; '.join(doubted)}."] if doubted else [],
        "Note": limits + result.notes,
        "Models": [now if was == now else f"{was} → {now}"] if now else [],
    }
    tried = f"{result.candidates} candidates, {result.lm_calls:,} LM calls, " if result.candidates > 1 else ""
    return of_bundle(
        bundle,
        ref=result.ref,
        about=f"Tuned on {rows['train']:,} train and {rows['dev']:,} dev rows, scored on {rows['test']:,} test rows",
        crossed=result.cross_validated,
        spent=f"{tried}{result.seconds:.0f} s" + (f", ${result.usd:.2g}" if result.usd else ""),
        remarks=redacted([(kind, text) for kind, texts in remarks.items() for text in texts]),
        trials=_trials(measured),
        changes=[
            Change(each.setting, *redacted([each.before, each.after])) for each in found if str(each) in result.changes
        ],
        rows=rows_of(after, None if before is after else before, result.diagnosis, measured.snapshot),
        **_measures(result),
    )


def of_evaluation(bundle: Bundle, result: Evaluation, file: str, snapshot: Snapshot | None) -> Report:
    remarks = [("Caution", result.caution)] * bool(result.caution) + [("Note", each) for each in result.notes]
    return of_bundle(
        bundle,
        about=f"Scored on the {result.rows:,} rows of {file}",
        created=datetime.now(UTC).isoformat(),
        compiled={each.name: getattr(result, each.name) for each in fields(Summary)},
        baseline=None,
        gain=None,
        remarks=redacted(remarks),
        rows=rows_of(masked(result.records), None, result.diagnosis, snapshot),
        **_measures(result),
    )


def _measures(result: Compiled | Evaluation) -> dict[str, Any]:
    points: dict[str, float | None] = {**result.diagnosis.scores} if result.diagnosis else {}
    others: Fields = {}
    if routing := result.routing:
        points |= {"in scope": routing.in_scope, "out-of-scope recall": routing.out_of_scope_recall}
        shares = {"turned away": routing.turned_away, "sent to a model": routing.asked_a_model}
        others |= {name: f"{share:.1f}%" for name, share in shares.items() if share}
        others["calibration error"] = f"{routing.calibration_error:.3f}"
    if used := result.conduct:
        points |= {"tool choice": used.tool_choice, "argument values": used.argument_values}
        others |= {"calls a row": f"{used.steps:.1f}", "invalid calls": str(used.invalid_calls)}
    points.pop(result.metric, None)
    scores = {name.replace("_", " "): f"{value:.1f}" for name, value in points.items() if value is not None}
    return {"figures": scores | others, "routes": result.routes, "conduct": result.conduct}


def _trials(measured: Measured) -> list[Trial]:
    """The front's own figures where it has them. With `--point`, it is that of an earlier compile."""
    found = {
        each.spec.id: (each.spec, mine.score, mine.usd, 1000 * mine.seconds, len(each.raced))
        for each, mine in estimates(measured.candidates).items()
    }
    on_front = {
        each.spec.id: (each.spec, each.score, each.usd, each.latency_ms, each.rows) for each in measured.front.points
    }
    baseline, trials = measured.candidates[0].spec, []
    for key, (spec, score, usd, latency_ms, rows) in (found | on_front).items():
        differences = redacted(
            [[each.setting, brief(each.after)] for each in changes(baseline.settings(), spec.settings())]
        )
        trials.append(
            Trial(
                label=", ".join(f"{name} = {shortened(value, 60)}" for name, value in differences) or "the baseline",
                score=score,
                usd=usd,
                latency_ms=latency_ms,
                rows=rows,
                standing="chosen" if key == measured.chosen.spec.id else "front" if key in on_front else "beaten",
                is_baseline=key == baseline.id,
            )
        )
    return trials
