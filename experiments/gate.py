"""The promotion gate, and the way back from it."""

import getpass
import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import dspy
import numpy as np

from honed.bundles.bundle import Bundle
from honed.bundles.code import is_own
from honed.bundles.manifest import CODE
from honed.core import progress
from honed.core.errors import HonedError, InputError
from honed.core.protocols import Metric
from honed.core.run import Usage
from honed.data.rows import Row
from honed.evaluation.records import Record, predict
from honed.evaluation.statistics import ALPHA, Gain, compare, interval
from honed.experiments import evidence, tracking
from honed.experiments.evidence import Evidence
from honed.experiments.labels import find_metric
from honed.experiments.references import registered
from honed.experiments.registry import CANDIDATE, CHAMPION, Registry, Version
from honed.experiments.scoring import measure, scoring
from honed.programs.interface import INPUTS
from honed.tools.declare import refuse_writes

SAVING = 0.10
"""How much cheaper or faster a candidate has to be, if it is only no worse."""
TIMED_ROWS = 40
FEWEST_ROWS = 10


@dataclass(frozen=True)
class Decision:
    name: str
    version: int
    promoted: bool
    reason: str
    previous: int | None
    """The champion before this decision."""
    gain: Gain | None = None
    forced: bool = False


@dataclass(frozen=True)
class _Contender:
    version: Version
    bundle: Bundle
    program: dspy.Module
    evidence: Evidence


def promote(ref: str, *, force: str | None = None, trust: bool = False) -> Decision:
    """Move the champion if the evidence allows. `force` is a reason for moving it whatever the comparison says."""
    if force is not None and not force.strip():
        raise InputError('--force needs a reason, which is recorded: --force --reason "why".')
    name, selector = _parse(ref, CANDIDATE)
    registry = Registry(name)
    version, holder = registry.find(selector), registry.lookup(CHAMPION)
    number, previous = int(version.version), int(holder.version) if holder else None
    if number == previous:
        return Decision(name, number, False, "it is the champion already", previous)

    candidate = _open(registry, version, trust)
    manifest = candidate.bundle.manifest
    metric = find_metric(
        manifest.labelling.metric, manifest.program, candidate.bundle.code(trust, manifest.labelling.metric)
    )
    with scoring():
        cases = [case.row() for case in candidate.evidence.must_pass]
        for record in measure(candidate.program, cases, metric, "Checking must_pass") if cases else []:
            if record.score < 1:
                return Decision(name, number, False, f"it fails the must_pass case in {record.row.origin}", previous)
        if force:
            decision = Decision(name, number, True, force, previous, forced=True)
        else:
            passed, reason, gain = _judge(registry, candidate, holder, metric, trust)
            decision = Decision(name, number, passed, reason, previous, gain)
    if decision.promoted:
        _move(
            registry,
            previous,
            [*_history(registry, previous), number],
            "forced" if force else "promoted",
            decision.reason,
        )
    return decision


def rollback(name: str, *, trust: bool = False) -> Decision:
    """Return to the champion before this one, if it still loads. Repeating it goes further back."""
    name, selector = _parse(name, CHAMPION)
    if selector != CHAMPION:
        raise InputError(f"rollback takes a name alone. To choose a version, run honed promote {name}/N --force.")
    registry = Registry(name)
    current = int(registry.find(CHAMPION).version)
    history = [number for number in _history(registry, current)[:-1] if registry.lookup(str(number))]
    if not history:
        raise InputError(f"{name}/{current} is the first champion, so there is none to go back to.")
    _load(registry.bundle(registry.find(str(history[-1]))), trust)
    reason = f"rolled back from version {current}"
    _move(registry, current, history, "restored", reason)
    return Decision(name, history[-1], True, reason, current)


def _parse(ref: str, default: str) -> tuple[str, str]:
    if (parsed := registered(ref, default)) is None:
        raise InputError(f'"{ref}" is not a registered version. Give NAME, NAME@alias or NAME/3.')
    return parsed


def _judge(
    registry: Registry, candidate: _Contender, holder: Version | None, metric: Metric, trust: bool
) -> tuple[bool, str, Gain | None]:
    manifest = candidate.bundle.manifest
    if holder is None:
        gain = Gain(**manifest.scores["gain"])
        return gain.verdict != "worse", f'its verdict against the baseline is "{gain.verdict}"', gain
    try:
        champion = _open(registry, holder, trust)
    except HonedError as error:
        raise HonedError(f"The champion cannot be compared with: {error} To replace it anyway, use --force.") from error
    if (was := _inputs(champion)) != (now := _inputs(candidate)):
        return False, f'its signature has changed, from "{was}" to "{now}", which would break callers', None

    seen = candidate.bundle.tuned | champion.bundle.tuned
    rows = [row for case in candidate.evidence.test if (row := case.row()).key not in seen]
    if len(rows) < min(FEWEST_ROWS, len(candidate.evidence.test)):
        return False, f"only {len(rows)} of its test rows are new to both versions, too few to compare on", None
    before, after = (_records(each, rows, metric, candidate.bundle) for each in (champion, candidate))
    alpha = ALPHA / _tries(registry, candidate.version)
    gain = compare(before, after, alpha)
    bounds = f"{100 * (1 - alpha):.3g}% interval {gain.low:+.1f} to {gain.high:+.1f}"
    span = f"{gain.points:+.1f} points on {len(rows)} rows, {bounds}"
    if gain.verdict == "better":
        return True, f"it is better than version {holder.version} ({span})", gain
    if gain.verdict == "worse":
        return False, f"it is worse than version {holder.version} ({span})", gain
    if gain.low <= -manifest.labelling.margin and gain.low < 0:
        return False, f"it is not shown to be better than version {holder.version}, or even no worse ({span})", gain
    if saving := _cheaper(before, after) or _faster(champion, candidate, rows):
        return True, f"it is no worse than version {holder.version} ({span}) and {saving}", gain
    return False, f"it is no worse than version {holder.version} ({span}), but not better, cheaper or faster", gain


def _open(registry: Registry, version: Version, trust: bool) -> _Contender:
    # What others will load is the registry's copy, so that is the one to check.
    registry.forget_downloads(version)
    bundle = registry.bundle(version)
    return _Contender(
        version, bundle, _load(bundle, trust), Evidence.read(registry.artifact(version.run_id, evidence.FILE))
    )


def _load(bundle: Bundle, trust: bool) -> dspy.Module:
    program = bundle.load(trust=trust)
    refuse_writes(program)
    return program


def _inputs(contender: _Contender) -> str:
    return contender.bundle.manifest.fingerprint[INPUTS]


def _records(contender: _Contender, rows: list[Row], metric: Metric, judged_by: Bundle) -> list[Record]:
    """Scores stored at compile time, where the row, the metric and the index are still the same. The rest are run."""
    bundle, name = contender.bundle, judged_by.manifest.labelling.metric
    same_metric = bundle.manifest.labelling.metric == name and (not is_own(name) or _code(bundle) == _code(judged_by))
    searched = bundle.index_folder()
    same_index = not (searched and bundle.manifest.index) or searched[1] == bundle.manifest.index.snapshot
    known = {
        (row := case.row()).content: Record(row, score=case.score, usage=Usage(input_tokens=case.tokens, usd=case.usd))
        for case in (contender.evidence.test if same_metric and same_index else [])
    }
    if missing := [row for row in rows if row.content not in known]:
        fresh = measure(contender.program, missing, metric, f"Scoring version {contender.version.version}")
        known |= {record.row.content: record for record in fresh}
    return [replace(known[row.content], row=row) for row in rows]


def _code(bundle: Bundle) -> dict[str, str]:
    return {name: checksum for name, checksum in bundle.manifest.files.items() if name.startswith(f"{CODE}/")}


def _tries(registry: Registry, candidate: Version) -> int:
    """How many challengers these test rows have met. Each one is another chance of a fluke."""
    rows = set(candidate.tags[evidence.SKETCH_TAG].split())
    alike = sum(not rows.isdisjoint(each.tags.get(evidence.SKETCH_TAG, "").split()) for each in registry.versions())
    return max(1, alike - 1)


def _cheaper(before: list[Record], after: list[Record]) -> str | None:
    was, now = (sum(record.usage.usd for record in records) for records in (before, after))
    return f"{1 - now / was:.0%} cheaper" if was and now <= (1 - SAVING) * was else None


def _faster(champion: _Contender, candidate: _Contender, rows: list[Row]) -> str | None:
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


def _history(registry: Registry, champion: int | None) -> list[int]:
    """The line of champions. The alias may also have been moved in MLflow's own interface."""
    history = registry.champions()
    return history if champion is None or history[-1:] == [champion] else [*history, champion]


def _move(registry: Registry, expected: int | None, history: list[int], how: str, reason: str) -> None:
    now = datetime.now(UTC)
    note = json.dumps(
        {"how": how, "reason": reason[:4000], "by": getpass.getuser(), "replaced": expected}, ensure_ascii=False
    )
    with tracking.locked(), tracking.explained():
        holder = registry.lookup(CHAMPION)
        if (int(holder.version) if holder else None) != expected:
            raise HonedError(f"The champion of {registry.name} changed while this was being checked. Run it again.")
        registry.client.set_model_version_tag(
            registry.name, str(history[-1]), f"honed.champion.{now:%Y%m%dT%H%M%S.%f}", note
        )
        registry.crown(history)
