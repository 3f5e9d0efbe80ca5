"""What the journal holds of a run: its entries, and the things that they put on record."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal

from honed.signatures.plans import Plan, PlannedWrite

Kind = Literal[
    "started",
    "proposed",
    "held",
    "approved",
    "rejected",
    "began",
    "unknown",
    "resolved",
    "observed",
    "doubted",
    "planned",
    "refused",
    "abandoned",
    "reflected",
    "recalled",
    "passed",
    "deferred",
    "finished",
]


@dataclass(frozen=True)
class Entry:
    kind: Kind
    detail: dict[str, Any]
    time: float


@dataclass
class Hold:
    """A write that a person has to deal with."""

    approver: str
    expires: float | None
    decided: bool = False
    queued: bool = False
    """It was approved while a write before it still waited."""

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()


@dataclass
class Planned:
    """A plan that has passed its checks."""

    plan: Plan
    thought: str
    writes: list[PlannedWrite]
    start: int
    """The position of its first step."""
    edits: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The arguments that a person changed, by step."""
