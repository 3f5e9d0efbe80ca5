"""A dry run: the real search, with a stand-in for each model and made-up scores, to see what it would take."""

import random
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dspy

from honed.core.errors import BudgetReached, InputError
from honed.core.files import digest, jsonable
from honed.core.parts import predictors
from honed.core.protocols import Metric
from honed.core.run import Usage, running
from honed.evaluation.records import no_trace, outputs_of
from honed.evaluation.replies import accepted
from honed.evaluation.scoring import measure
from honed.evaluation.statistics import detectable_gain
from honed.experiments.audit import Finding, audit_rows
from honed.experiments.corpora import indexing_notes
from honed.experiments.experiment import Experiment, read_experiment
from honed.experiments.preparing import Job, prepare
from honed.experiments.searching import budgeted, optimize
from honed.models.mimic import REMOTE_SECONDS, Mimic
from honed.models.tab import open_tab
from honed.programs.interface import example_for

_TEST_SAMPLE = 8
_LOGGING_SECONDS = 5


@dataclass(frozen=True)
class Quote:
    name: str
    metric: str
    rows: dict[str, int]
    lm_calls: int
    """The search's, if no reply is stored yet."""
    test_calls: int
    input_tokens: int
    output_tokens: int
    usd: float
    """As with the tokens, for the search and the test together."""
    seconds: float | None
    """None for a program that prompts no model. Its search is not rehearsed, and ends within the budget's minutes."""
    limit_reached: str | None
    detectable_gain: float
    """The smallest gain, in points, that the test rows would probably call better."""
    audit: list[Finding]
    notes: list[str]


def quote(experiment: str | Path | Mapping[str, Any] | Experiment) -> Quote:
    """What a compile would take. No remote model and no tool is called, and nothing is registered."""
    written, folder = read_experiment(experiment)
    with tempfile.TemporaryDirectory(prefix="honed-") as scratch:
        job = prepare(written, folder, Path(scratch))
        try:
            measured = _rehearse(job) if predictors(job.program) or job.gateway.judge else _NO_CALLS
        except BudgetReached as reached:
            raise InputError(f"{reached} That is too little to score the program. Raise it.") from None
    remote = any(not model.entry.embedded for model in job.gateway.everyone)
    return Quote(
        name=written.name,
        metric=job.labelling.metric,
        rows={name: len(rows) for name, rows in job.splits.named().items()},
        detectable_gain=detectable_gain(job.splits.test),
        audit=audit_rows(job),
        notes=job.notes
        + indexing_notes(job.library)
        + [f"A remote call is taken to last {REMOTE_SECONDS:g} s, and its reply to be as long as a label."] * remote,
        **measured,
    )


_NO_CALLS: dict[str, Any] = dict.fromkeys(
    ["lm_calls", "test_calls", "input_tokens", "output_tokens", "usd"], 0
) | dict.fromkeys(["seconds", "limit_reached"])


def _rehearse(job: Job) -> dict[str, Any]:
    outputs = (name for each in predictors(job.program).values() for name in each.signature.output_fields)
    labels = {name: [str(row.labels[name]) for row in job.splits.train if row.labels.get(name)] for name in outputs}
    for model in job.gateway.everyone:
        model.mimic({name: values for name, values in labels.items() if values})
    cases = {digest(example_for(job.program, row).inputs().toDict()) for row in job.must_pass}
    parts = [replace(each, metric=each.metric and _made_up(each.metric, set())) for each in job.parts]
    job = replace(job, metric=_made_up(job.metric, cases), parts=parts)
    mimics = [model.engine for model in job.gateway.everyone if isinstance(model.engine, Mimic)]

    def used() -> Usage:
        return sum((each.used for each in mimics), Usage())

    with open_tab(None) as tab, dspy.context(honed_dry_run=True), budgeted(job, tab) as budget:
        optimizer, chosen, calls = optimize(job, tab, budget)
        searched, spent, seconds = used(), budget.usd, budget.seconds
        # Rows like the test's stand in for them, and the baseline is taken to be scored too.
        sample = (job.splits.dev or job.splits.train)[:_TEST_SAMPLE]
        with running(memo=None), budget.under(usd=float("inf")):
            for candidate in [chosen] if job.experiment.optimizer.name == "none" else [chosen, optimizer.baseline]:
                measure(optimizer.final(candidate), sample, job.metric, "Sizing the test")
        scale = len(job.splits.test) / len(sample)

        def in_all(field: str) -> int:
            return round(getattr(searched, field) + scale * (getattr(used(), field) - getattr(searched, field)))

        return {
            "lm_calls": calls,
            "test_calls": in_all("calls") - searched.calls,
            "input_tokens": in_all("input_tokens"),
            "output_tokens": in_all("output_tokens"),
            "usd": spent + scale * (budget.usd - spent),
            "seconds": seconds + scale * (budget.seconds - seconds) + _LOGGING_SECONDS,
            "limit_reached": optimizer.limit_reached,
        }


def _made_up(metric: Metric, cases: set[str]) -> Metric:
    """Right six times in ten, with a change of prediction changing the verdict on about a fifth of the rows.

    The baseline does worse than the rest. If by chance nothing beat it, the quote would leave out the confirmation.
    """
    first: dict[str, str] = {}

    def score(example: dspy.Example, prediction: dspy.Prediction) -> float:
        # A metric that asks a model costs calls too.
        with suppress(Exception):
            metric(example, _answered(example, prediction), *no_trace(metric))
        asked = jsonable(example.inputs().toDict())
        said = {key: value for key, value in outputs_of(prediction).items() if key != "run_id"}
        row, unsettled = digest(asked), random.Random(digest(asked)).random() < 0.4
        chance = 0.3 if unsettled and first.setdefault(row, digest(said)) == digest(said) else 0.6
        return float(row in cases or random.Random(digest([row, said if unsettled else None])).random() < chance)

    return score


def _answered(example: dspy.Example, prediction: dspy.Prediction) -> dspy.Prediction:
    """A stand-in's words are seldom borne out, so the program abstains, and a judge would be quoted as never asked."""
    if not (prediction.get("abstained") or prediction.get("withheld")) or not (answers := accepted(example)):
        return prediction
    return prediction.copy(answer=answers[0], abstained=False, withheld=False, route="rag")
