"""Whether a candidate has earned the champion's place."""

from dataclasses import dataclass, replace
from typing import Self

import dspy
import numpy as np

from honed.bundles.bundle import Bundle
from honed.bundles.code import is_own
from honed.core import progress
from honed.core.errors import HonedError
from honed.core.run import Usage
from honed.data.rows import Row
from honed.evaluation.records import Record, predict
from honed.evaluation.scoring import measure
from honed.evaluation.statistics import ALPHA, Gain, compare, interval
from honed.experiments import evidence
from honed.experiments.evidence import Evidence
from honed.experiments.privacy import Recovery
from honed.experiments.registry import Registry, Version
from honed.experiments.scorers import Scorer, standard
from honed.programs.base import gateway_of
from honed.programs.interface import INPUTS
from honed.tools.stock import mark_tools

SAVING = 0.10
"""How much cheaper or faster a candidate has to be, if it is only no worse."""
TIMED_ROWS = 40
FEWEST_ROWS = 30
"""For "no worse". Two versions that agree on a few rows give an interval of no width, which proves nothing."""


@dataclass(frozen=True)
class Contender:
    version: Version
    bundle: Bundle
    program: dspy.Module
    evidence: Evidence

    @classmethod
    def open(cls, registry: Registry, version: Version, trust: bool) -> Self:
        # What others will load is the registry's copy, so that is the one to check.
        registry.forget_downloads(version)
        bundle = registry.bundle(version)
        program = load_for_scoring(bundle, trust)
        return cls(version, bundle, program, evidence_of(registry, version, bundle, program))

    @property
    def priced(self) -> bool:
        gateway = gateway_of(self.program)
        return not gateway or all(gateway.models[name].price for name in self.bundle.spec.models)


def evidence_of(registry: Registry, version: Version, bundle: Bundle, program: dspy.Module) -> Evidence:
    """With rows that can be run again: tools and access lists get what their placeholders stand for."""
    kept = Evidence.read(registry.artifact(version.run_id, evidence.FILE))
    return kept.recovering(Recovery(kept.files, bundle.manifest, program))


def load_for_scoring(bundle: Bundle, trust: bool) -> dspy.Module:
    program = bundle.load(trust=trust)
    mark_tools(program)
    return program


def judge(
    registry: Registry, candidate: Contender, holder: Version | None, scorer: Scorer, trust: bool
) -> tuple[bool, str, Gain | None]:
    """Whether to promote, the reason, and the paired gain if it came to a comparison."""
    manifest = candidate.bundle.manifest
    if holder is None:
        gain = Gain(**manifest.scores["gain"])
        standing = "not shown to be worse" if gain.verdict == "cannot tell" else gain.verdict
        return gain.verdict != "worse", f"there was no champion, and it is {standing} than its baseline", gain
    scorer.check_judge()
    try:
        champion = Contender.open(registry, holder, trust)
        if change := _breaking_change(champion, candidate):
            return False, f"its signature has changed ({change}), which would break callers", None
        seen = candidate.bundle.tuned | champion.bundle.tuned
        rows = [row for case in candidate.evidence.test if (row := case.row()).key not in seen]
        if not rows:
            return False, "the champion was compiled on all of its test rows, so there is nothing to compare on", None
        before = _records(champion, rows, scorer, candidate.bundle)
        for record in (each for each in before if each.fault in ("outage", "metric")):
            raise HonedError(f"For {record.row.origin}: {record.error}")
    except HonedError as error:
        raise HonedError(f"The champion cannot be scored. {error} To replace it anyway, use --force.") from error
    after = _records(candidate, rows, scorer, candidate.bundle)

    alpha = ALPHA / _tries(registry, candidate.version)
    gain = compare(before, after, alpha)
    bounds = f"{100 * (1 - alpha):.3g}% interval {gain.low:+.1f} to {gain.high:+.1f}"
    errors = [sum(record.fault is not None for record in records) for records in (after, before)]
    failed = f"; {errors[0]} errors against {errors[1]}" if any(errors) else ""
    rival = f"version {holder.version} ({gain.points:+.1f} points on {len(rows)} rows, {bounds}{failed})"
    if gain.verdict != "cannot tell":
        return gain.verdict == "better", f"it is {gain.verdict} than {rival}", gain
    if gain.low < 0 and gain.low <= -manifest.labelling.margin:
        return False, f"it is not shown to be better than {rival}, or even no worse", gain
    if len(rows) < FEWEST_ROWS:
        return (
            False,
            f"it is not shown to be better than {rival}, and it takes {FEWEST_ROWS} rows to show no worse",
            gain,
        )
    if mended := _mended(champion, candidate, scorer):
        cases = f"{mended} must_pass case{'s' * (mended > 1)}"
        return True, f"it is no worse than {rival} and passes {cases} that version {holder.version} fails", gain
    cheaper = _cheaper(before, after) if champion.priced and candidate.priced else None
    if saving := cheaper or _faster(champion, candidate, rows):
        return True, f"it is no worse than {rival} and {saving}", gain
    return False, f"it is no worse than {rival}, but not better, cheaper or faster", gain


def _breaking_change(champion: Contender, candidate: Contender) -> str | None:
    was, now = (each.bundle.manifest.fingerprint[INPUTS] for each in (champion, candidate))
    if was != now:
        return f'it takes "{now}", not "{was}"'
    # A chain of thought is a means, and no part of what callers were promised.
    lost = sorted(set(champion.evidence.outputs) - set(candidate.evidence.outputs) - {"reasoning"})
    return f'it no longer returns "{lost[0]}"' if lost else None


def _records(contender: Contender, rows: list[Row], scorer: Scorer, judged_by: Bundle) -> list[Record]:
    """Scores stored at compile time, where the row, the metric and the index are still the same. The rest are run."""
    bundle, name = contender.bundle, judged_by.manifest.labelling.metric
    same_code = not is_own(name) or bundle.manifest.code == judged_by.manifest.code
    same_metric = same_code and standard(bundle.manifest.labelling) == standard(scorer.labelling)
    same_index = not bundle.manifest.index or bundle.snapshot_id() == bundle.manifest.index.snapshot
    known = {
        (row := case.row()).content: Record(row, score=case.score, fault=case.fault, usage=Usage(usd=case.usd))
        for case in (contender.evidence.test if same_metric and same_index else [])
        if case.fault not in ("outage", "metric")
    }
    if missing := [row for row in rows if row.content not in known]:
        fresh = measure(contender.program, missing, scorer.metric, f"Scoring version {contender.version.version}")
        known |= {record.row.content: record for record in fresh}
    return [replace(known[row.content], row=row) for row in rows]


def _tries(registry: Registry, candidate: Version) -> int:
    """How many challengers these test rows have met. Each one is another chance of a fluke."""
    return max(1, registry.scored_on(candidate.tags[evidence.SKETCH_TAG]) - 1)


def _mended(champion: Contender, candidate: Contender, scorer: Scorer) -> int:
    """The candidate has passed them all by now. A mended fault seldom shows in the test rows."""
    cases = [case.row() for case in candidate.evidence.must_pass]
    records = _records(champion, cases, scorer, candidate.bundle)
    return sum(record.score < 1 and record.fault not in ("outage", "metric") for record in records)


def _cheaper(before: list[Record], after: list[Record]) -> str | None:
    was, now = (sum(record.usage.usd for record in records) for records in (before, after))
    return f"{1 - now / was:.0%} cheaper" if was and now <= (1 - SAVING) * was else None


def _faster(champion: Contender, candidate: Contender, rows: list[Row]) -> str | None:
    """Time both here and now, in turns. Times from two compiles would compare the machine's moods."""
    rows, ratios = rows[:TIMED_ROWS], []
    with progress.task("Timing both versions", len(rows)) as advance:
        for turn, row in enumerate([rows[0], *rows]):
            order = 1 if turn % 2 else -1
            old, new = [predict(each.program, row) for each in (champion, candidate)[::order]][::order]
            # The first turn loads the models, and failing fast is no merit.
            if turn and old.seconds and new.seconds and not (old.error or new.error):
                ratios.append(np.log(new.seconds / old.seconds))
            advance(bool(turn))
    if not ratios or interval(np.array(ratios), list(map(str, range(len(ratios)))), alpha=0.01)[1] >= 0:
        return None
    ratio = float(np.exp(np.median(ratios)))
    return f"{1 - ratio:.0%} faster" if ratio <= 1 - SAVING else None
