"""Starting a compile from an earlier version, or from another point of its front."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import dspy

from honed.bundles.bundle import Bundle
from honed.bundles.code import Code
from honed.bundles.manifest import CODE
from honed.bundles.spec import Spec
from honed.bundles.toolfile import FOLDER as TOOLS
from honed.core.errors import BundleError, InputError
from honed.core.files import checksums
from honed.core.knob import Threshold
from honed.core.parts import knobs, predictors
from honed.core.validation import read_stored
from honed.data.audit import main_text
from honed.data.rows import Row, folded
from honed.experiments.operating.accepted import accepted_turns, is_reviewed
from honed.experiments.references import open_bundle, registered
from honed.models.gateway import Gateway, Shows
from honed.models.strategies.settings import strategy_of
from honed.optimizers import front as fronts
from honed.optimizers.front import Front
from honed.programs.interface import fingerprint


@dataclass(frozen=True)
class Ancestor:
    bundle: Bundle
    spec: Spec
    front: Front | None = None
    """The front that `spec` is a point of."""


def ancestor(ref: str) -> Ancestor:
    try:
        bundle = open_bundle(ref)
    except (InputError, BundleError) as error:
        raise InputError(f"start_from: {error}") from None
    return Ancestor(bundle, bundle.spec)


def after_review(name: str, program: str, code: Code, test: Sequence[Row], notes: list[str]) -> Ancestor | None:
    """The champion, if rows have been accepted since it was compiled and it is still a fit start."""
    if not (accepted := accepted_turns(name)):
        return None
    from honed.experiments import tracking
    from honed.experiments.registry import CHAMPION, Registry

    if not tracking.exists() or not (version := (registry := Registry(name)).lookup(CHAMPION)):
        return None
    try:
        bundle = registry.bundle(version)
    except BundleError as error:
        notes.append(f"The search does not start from the champion. {error}")
        return None
    newer = accepted[-1][1].time > datetime.fromisoformat(bundle.manifest.created).timestamp()
    if not newer or bundle.manifest.program != program or all(row.key in bundle.tuned for row in test):
        return None
    if _sources(bundle.folder / CODE) != _sources(code.folder):
        notes.append("The search does not start from the champion, whose settings would hide the changes to your code.")
        return None
    notes.append(f"The search starts from the champion, {bundle.ref}. To start afresh, add start_from: false.")
    return Ancestor(bundle, bundle.spec)


def _sources(folder: Path) -> dict[str, str]:
    """A tool has no settings in a spec."""
    return {
        name: each
        for name, each in checksums(folder).items()
        if name.endswith(".py") and not name.startswith(f"{TOOLS}/")
    }


def unlearnt(champion: Ancestor, start: Spec, fresh: Spec, seen: Sequence[Row], notes: list[str]) -> Spec:
    """Without what may quote a row that has since been corrected, dismissed or forgotten."""
    gone, kept = len(champion.bundle.tuned - {row.key for row in seen}), start
    relabelled = {folded(main_text(row)) for row in seen if is_reviewed(row)} - {""}
    for path, each in fresh.predictors.items():
        if gone:
            kept = kept.with_prompting([path], instructions=each.instructions, demos=each.demos, nearest=each.nearest)
        elif old := start.predictors[path].demos:
            demos = [demo for demo in old if relabelled.isdisjoint(folded(str(x)) for x in demo.fields.values())]
            kept = kept.with_prompting([path], demos=demos)
    if gone and kept.id != start.id:
        notes.append(f"The champion's demos and instructions are not taken over, as {gone} of its rows are gone.")
    return kept


def point_of(name: str, number: int) -> Ancestor:
    """A point of the front of the latest compile, counted from 1."""
    bundle, front = front_of(name)
    if not 1 <= number <= len(front.points):
        raise InputError(f"The front of {bundle.ref} has points 1 to {len(front.points)}. See honed front {name}.")
    points = [each.model_copy(update={"chosen": at == number}) for at, each in enumerate(front.points, start=1)]
    return Ancestor(bundle, front.points[number - 1].spec, Front(points=points))


def front_of(ref: str) -> tuple[Bundle, Front]:
    from honed.experiments.registry import CANDIDATE, Registry

    if (parsed := registered(ref, CANDIDATE)) is None:
        raise InputError(f'"{ref}" is not a registered version. Give NAME, NAME@alias or NAME/3.')
    registry = Registry(parsed[0])
    version = registry.find(parsed[1])
    front = read_stored(Front, registry.artifact(version.run_id, fronts.FILE), fronts.FORMAT)
    if front is None or not front.points:
        raise InputError(
            f"{parsed[0]}/{version.version} has no front that can be read. It takes a compile with a search."
        )
    return registry.bundle(version), front


def carried_over(earlier: Ancestor, program: dspy.Module, gateway: Gateway, shows: Shows) -> tuple[Spec, list[str]]:
    """The ancestor's settings that still fit the program and its models, and the names of those that do not."""
    spec, old = Spec.of(program, next(iter(gateway.bindings), None)), earlier.spec.quoting_only(shows)
    now, then, lost = fingerprint(program), earlier.bundle.manifest.fingerprint, []
    present = knobs(program)
    for path, value in old.knobs.items():
        if path in present and (isinstance(present[path], Threshold) or value in present[path].choices):
            spec = spec.with_knobs({path: value})
        else:
            lost.append(path)
    for path, prompting in old.predictors.items():
        if now.get(path) != then.get(path):
            lost.append(path)
            continue
        if not gateway.models.keys() >= set(prompting.binding.models):
            lost.append(f"the model of {path}")
            binding = spec.predictors[path].binding.thinking_like(prompting.binding)
            prompting = prompting.model_copy(update={"binding": binding})
        allowed = strategy_of(predictors(program)[path]).imposed_on(
            prompting.binding, (each.fields for each in prompting.demos)
        )
        lost += [f"the strategy of {path}"] * (allowed != prompting.binding)
        spec = spec.with_prompting([path], **dict(prompting) | {"binding": allowed})
    return spec, lost
