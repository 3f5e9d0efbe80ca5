"""Honed compiles assistants against labelled data, and loads the result in an app."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from honed.core.errors import HonedError
    from honed.core.knob import Knob
    from honed.core.run import caller
    from honed.experiments.compiling import compile
    from honed.experiments.experiment import Experiment
    from honed.experiments.references import load
    from honed.experiments.scoring import evaluate
    from honed.tools.declare import tool

__all__ = ["Experiment", "HonedError", "Knob", "caller", "compile", "evaluate", "load", "tool"]

_HOMES = {
    "Caller": "core.run",
    "ToolError": "tools.errors",
    "Experiment": "experiments.experiment",
    "HonedError": "core.errors",
    "Knob": "core.knob",
    "caller": "core.run",
    "compile": "experiments.compiling",
    "evaluate": "experiments.scoring",
    "load": "experiments.references",
    "tool": "tools.declare",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'honed' has no attribute {name!r}")
    return getattr(import_module(f"honed.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
