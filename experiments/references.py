"""From a reference to a bundle, and on to a running program. A folder needs no MLflow."""

import re
from pathlib import Path

import dspy

from honed.bundles.bundle import SPEC, Bundle
from honed.bundles.databases import Whereabouts
from honed.bundles.manifest import FILE
from honed.bundles.rebinding import Rebinding
from honed.bundles.toolfile import Tools
from honed.core.errors import InputError
from honed.experiments.experiment import NAME
from honed.experiments.registry import Registry
from honed.programs.assistant import Assistant

_REGISTERED = re.compile(rf"(?P<name>{NAME})(?:@(?P<alias>[\w-]+)|/(?P<version>\d{{1,9}}))?")


def load(
    ref: str | Path,
    *,
    models: Rebinding | None = None,
    tools: Tools | None = None,
    database: Whereabouts | None = None,
    trust: bool = False,
) -> dspy.Module:
    """The compiled program, safe to call from many threads.

    `ref` is `NAME` (the champion), `NAME@alias`, `NAME/3` or a bundle folder. `models` stands in for the models that
    it was compiled with, `tools` for an agent's tools, and `database` says where its database is now. `trust` lets a
    bundle from another project run its code and reach its servers and files.
    """
    return served(open_bundle(ref), models, trust, tools, database)


def open_bundle(ref: str | Path) -> Bundle:
    if not (parsed := in_registry(ref)):
        return Bundle(Path(ref).expanduser())
    registry = Registry(parsed[0])
    return registry.bundle(registry.find(parsed[1]))


def in_registry(ref: str | Path) -> tuple[str, str] | None:
    """As `registered`, but a bundle folder of the same name comes first."""
    parsed = registered(ref, "champion") if isinstance(ref, str) else None
    return None if not parsed or any((Path(ref) / name).exists() for name in (FILE, SPEC)) else parsed


def registered(ref: str, default: str) -> tuple[str, str] | None:
    """A reference's name, and its version number or alias. None if it is not written like one."""
    parts = _REGISTERED.fullmatch(ref)
    return (parts["name"], parts["version"] or parts["alias"] or default) if parts else None


def served(
    bundle: Bundle,
    models: Rebinding | None,
    trust: bool,
    tools: Tools | None = None,
    database: Whereabouts | None = None,
) -> dspy.Module:
    program = bundle.load(models=models, tools=tools, database=database, trust=trust)
    program._origin = _Origin(bundle, trust)
    if isinstance(program, Assistant):
        program.consent.elsewhere = lambda approval_id: _approve(approval_id, trust)
    return program


def _approve(approval_id: str, trust: bool) -> dspy.Prediction:
    from honed.experiments.resuming import approve

    return approve(approval_id, trust=trust)


def bundle_behind(program: dspy.Module) -> tuple[Bundle, bool]:
    """The bundle that a program was loaded from, and whether it was trusted."""
    if not isinstance(origin := getattr(program, "_origin", None), _Origin):
        raise InputError("This module did not come from honed.load. Compile it first, or score it with dspy.Evaluate.")
    return origin.bundle, origin.trust


class _Origin:
    def __init__(self, bundle: Bundle, trust: bool) -> None:
        self.bundle, self.trust = bundle, trust

    def __deepcopy__(self, memo: object) -> "_Origin":
        return self
