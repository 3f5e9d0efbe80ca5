"""A served turn, as everything that watches a server is told of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from honed.core.run import Caller, Event, Usage

Arm = Literal["champion", "canary", "shadow"]
Ending = Literal["ok", "error", "bad_input", "cancelled"]

SHADOW, RETAKEN = "-shadow", "-canary"
"""What ends the id of a shadow's turn, and of a canary's that failed and was taken again by the champion."""


@dataclass(frozen=True)
class Served:
    id: str
    name: str
    version: str
    """`NAME/3`, or the folder of a bundle that is not registered."""
    arm: Arm
    via: str
    """The protocol: `run`, `openai`, `mcp`, `a2a` or `approvals`."""
    caller: Caller
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    """JSON data, as the inputs are. Empty if the program raised."""
    ending: Ending
    """`error` includes a turn that was answered with an apology because its model failed."""
    error: str | None
    started: float
    seconds: float
    """Without any wait in the queue."""
    usage: Usage
    events: Sequence[Event]
    decision: Literal["approve", "reject", "resolve"] | None = None
    """Set when this is no message, but a paused run going on after a person's decision."""
