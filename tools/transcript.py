"""A run's state, which is nothing but its entries taken in order. Running, resuming and replaying all go through it."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Self

from honed.core.files import jsonable
from honed.core.run import Caller
from honed.signatures.actions import Approval, Call, Observation, Reason, Step, Turn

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
class Transcript:
    run_id: str
    agent: str = ""
    origin: dict[str, Any] = field(default_factory=dict)
    """How to load the version that started the run."""
    caller: Caller = field(default_factory=Caller)
    request: str = ""
    history: tuple[Turn, ...] = ()
    steps: list[Step] = field(default_factory=list)
    proposed: list[Call] = field(default_factory=list)
    """Each step's call as the model made it, before any edit."""
    holds: dict[int, Hold] = field(default_factory=dict)
    began: set[int] = field(default_factory=set)
    unknown: dict[int, str] = field(default_factory=dict)
    """Why the outcome of a write is not known."""
    doubts: list[str] = field(default_factory=list)
    """What was wrong with each answer that was sent back."""
    spent: dict[str, float] = field(default_factory=lambda: {"steps": 0, "tokens": 0, "usd": 0.0, "seconds": 0.0})
    ending: tuple[Reason, str] | None = None
    entries: list[Entry] = field(default_factory=list)
    keep: Callable[[int, Entry, bool], None] | None = None
    """Stores an entry at its place, and whether the run then waits. It returns only once that is durable."""

    @classmethod
    def of(cls, run_id: str, entries: Iterable[Entry]) -> Self:
        transcript = cls(run_id)
        for entry in entries:
            transcript._apply(entry)
        return transcript

    def add(self, kind: Kind, **detail: Any) -> None:
        self._apply(entry := Entry(kind, jsonable(detail), time.time()))
        if self.keep:
            waiting = not self.ending and bool(self.holds or self.began.intersection(self.open))
            self.keep(len(self.entries) - 1, entry, waiting)

    @property
    def open(self) -> list[int]:
        """The steps that have no result yet."""
        return [at for at, step in enumerate(self.steps) if step.observation is None]

    @property
    def paused(self) -> bool:
        return any(at in self.holds or at in self.began for at in self.open)

    def approval_id(self, at: int) -> str:
        return f"{self.run_id}-{at + 1}"

    def approvals(self, *, alive: bool = False) -> list[Approval]:
        """What waits for a person. While the run is `alive` in some process, what it has in hand is left out."""
        states: dict[int, Any] = {}
        for at in self.open:
            if at in self.unknown or (at in self.began and not alive):
                states[at] = "unknown"
            elif (
                at in self.holds
                and at not in self.began
                and not (self.holds[at].decided and (alive or self._behind_another(at)))
            ):
                states[at] = "interrupted" if self.holds[at].decided else "pending"
        if self.holds and not (states or alive or self.ending):
            states[max(self.holds)] = "interrupted"
        return [self._approval(at, state) for at, state in states.items()]

    def _approval(self, at: int, state: Any) -> Approval:
        step, hold = self.steps[at], self.holds.get(at)
        expires = hold.expires if hold and state == "pending" else None
        return Approval(
            id=self.approval_id(at),
            name=step.action.name,
            arguments=step.action.arguments,
            state=state,
            approver=hold.approver if hold else "approver",
            why=self.unknown.get(at, "The process ended while it was running.") if state == "unknown" else step.thought,
            request=self.request,
            evidence=[each for each in self.steps[:at] if each.observation],
            run_id=self.run_id,
            agent=self.agent,
            user=self.caller.user,
            tenant=self.caller.tenant,
            expires=datetime.fromtimestamp(expires, UTC) if expires else None,
        )

    def _apply(self, entry: Entry) -> None:
        self.entries.append(entry)
        detail = entry.detail
        at: int = detail.get("step", -1)
        self.spent = detail.get("spent", self.spent)
        match entry.kind:
            case "started":
                self.agent, self.origin, self.request = detail["agent"], detail["origin"], detail["request"]
                self.caller = Caller(detail["user"], frozenset(detail["roles"]), detail["tenant"])
                self.history = tuple(map(Turn.model_validate, detail["history"]))
            case "proposed":
                steps = [Step.model_validate(each) for each in detail["steps"]]
                self.steps += steps
                self.proposed += [step.action for step in steps]
            case "held":
                self.holds[at] = Hold(detail["approver"], detail["expires"])
            case "approved":
                self.holds[at].decided, self.holds[at].queued = True, self._behind_another(at)
                self._change(at, action=Call(name=self.steps[at].action.name, arguments=detail["arguments"]))
            case "rejected" | "resolved":
                self.holds.setdefault(at, Hold("approver", None)).decided = True
            case "began":
                self.began.add(at)
            case "unknown":
                self.unknown[at] = detail["why"]
            case "doubted":
                self.doubts.append(detail["objection"])
            case "finished":
                self.ending = detail["reason"], detail["answer"]
        if "observation" in detail:
            self._change(at, observation=Observation.model_validate(detail["observation"]))

    def _behind_another(self, at: int) -> bool:
        undecided = (
            each for each in self.open if each in self.began or not self.holds.get(each, Hold("", None, True)).decided
        )
        return any(each < at for each in undecided)

    def _change(self, at: int, **changes: Any) -> None:
        self.steps[at] = self.steps[at].model_copy(update=changes)
