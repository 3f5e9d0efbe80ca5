"""Honed compiles assistants against labelled data, and loads the result in an app."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from honed.core.errors import HonedError
    from honed.core.knob import Knob, Threshold
    from honed.core.run import Caller, caller
    from honed.experiments.as_tool import as_tool
    from honed.experiments.compiling import compile
    from honed.experiments.experiment import Experiment
    from honed.experiments.indexing import index, open_index
    from honed.experiments.operating.forgetting import UserData
    from honed.experiments.quoting import quote
    from honed.experiments.references import load
    from honed.experiments.resuming import approve, reject, resolve
    from honed.experiments.scoring import evaluate
    from honed.memory.drafts import discard_draft, drafts, send_draft
    from honed.memory.escalations import close_escalation, escalations
    from honed.models.strategies.settings import Strategy
    from honed.optimizers.auto import Auto
    from honed.tools.approvals import approvals, replay
    from honed.tools.declare import tool
    from honed.tools.errors import ToolError
    from honed.tools.hooks import after_call, before_call
    from honed.tools.stock import simulated

__all__ = [
    "Auto",
    "Caller",
    "Experiment",
    "HonedError",
    "Knob",
    "Strategy",
    "Threshold",
    "ToolError",
    "UserData",
    "after_call",
    "approvals",
    "approve",
    "as_tool",
    "before_call",
    "caller",
    "close_escalation",
    "compile",
    "discard_draft",
    "drafts",
    "escalations",
    "evaluate",
    "index",
    "load",
    "open_index",
    "quote",
    "reject",
    "replay",
    "resolve",
    "send_draft",
    "simulated",
    "tool",
]

_HOMES = {
    "Auto": "optimizers.auto",
    "Caller": "core.run",
    "Experiment": "experiments.experiment",
    "HonedError": "core.errors",
    "Knob": "core.knob",
    "Strategy": "models.strategies.settings",
    "Threshold": "core.knob",
    "ToolError": "tools.errors",
    "UserData": "experiments.operating.forgetting",
    "after_call": "tools.hooks",
    "approvals": "tools.approvals",
    "approve": "experiments.resuming",
    "as_tool": "experiments.as_tool",
    "before_call": "tools.hooks",
    "caller": "core.run",
    "close_escalation": "memory.escalations",
    "compile": "experiments.compiling",
    "discard_draft": "memory.drafts",
    "drafts": "memory.drafts",
    "escalations": "memory.escalations",
    "evaluate": "experiments.scoring",
    "index": "experiments.indexing",
    "load": "experiments.references",
    "open_index": "experiments.indexing",
    "quote": "experiments.quoting",
    "reject": "experiments.resuming",
    "replay": "tools.approvals",
    "resolve": "experiments.resuming",
    "send_draft": "memory.drafts",
    "simulated": "tools.stock",
    "tool": "tools.declare",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'honed' has no attribute {name!r}")
    return getattr(import_module(f"honed.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
