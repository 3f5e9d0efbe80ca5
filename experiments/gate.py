"""The promotion gate, and the way back from it."""

import getpass
import json
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from honed.bundles.bundle import Bundle
from honed.core.errors import HonedError, InputError
from honed.core.words import count
from honed.evaluation.scoring import measure, scoring
from honed.evaluation.statistics import Gain
from honed.experiments import tracking
from honed.experiments.grades import caution
from honed.experiments.judging import Contender, judge, load_for_scoring
from honed.experiments.references import registered
from honed.experiments.registry import CANDIDATE, CHAMPION, Registry
from honed.experiments.scorers import Scorer
from honed.retrieval.index import snapshot_of
from honed.retrieval.snapshot import Snapshot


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
    caution: str | None = None
    """Why the metric may not be one to go by."""
    notes: list[str] = field(default_factory=list)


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

    candidate = Contender.open(registry, version, trust)
    scorer = Scorer.of(candidate.bundle, candidate.program, trust)
    with scoring():
        if failed := _failed_case(candidate, scorer):
            decision = Decision(name, number, False, f"it fails the must_pass case in {failed}", previous)
        elif force:
            decision = Decision(name, number, True, force, previous, forced=True)
        else:
            passed, reason, gain = judge(registry, candidate, holder, scorer, trust)
            decision = Decision(name, number, passed, reason, previous, gain)
    decision = replace(decision, caution=caution(name, scorer.labelling, f"{name}/{number}"), notes=scorer.notes)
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
    target = registry.bundle(registry.find(str(history[-1])))
    searched = snapshot_of(load_for_scoring(target, trust))
    if searched and not target.shelf.pointer():
        _refuse_withdrawn(searched, registry.bundle(registry.find(CHAMPION)), f"{name}/{history[-1]}")
    reason = f"rolled back from version {current}"
    _move(registry, current, history, "restored", reason)
    return Decision(name, history[-1], True, reason, current)


def _failed_case(candidate: Contender, scorer: Scorer) -> str | None:
    if not (cases := [case.row() for case in candidate.evidence.must_pass]):
        return None
    scorer.check_judge()
    records = measure(candidate.program, cases, scorer.metric, "Checking must_pass")
    return next((record.row.origin for record in records if record.score < 1), None)


def _refuse_withdrawn(scored: Snapshot, champion: Bundle, ref: str) -> None:
    """A version with no index of its own here would go back to the documents as they were when it was scored."""
    if pointer := champion.manifest.index and champion.shelf.pointer():
        now = champion.shelf.open(pointer.snapshot).documents
        if gone := [doc_id for doc_id, each in scored.documents.items() if now.get(doc_id) != each]:
            raise InputError(
                f"{ref} would bring back {count(len(gone), 'document that has', 'documents that have')} since been "
                f'changed or withdrawn, such as "{gone[0]}". Run honed index FOLDER --for {ref} first.'
            )


def _parse(ref: str, default: str) -> tuple[str, str]:
    if (parsed := registered(ref, default)) is None:
        raise InputError(f'"{ref}" is not a registered version. Give NAME, NAME@alias or NAME/3.')
    return parsed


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
