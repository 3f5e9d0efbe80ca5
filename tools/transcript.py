"""A run's state, which is nothing but its entries taken in order. Running, resuming and replaying all go through it."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

from honed.core.files import jsonable
from honed.core.run import Caller
from honed.signatures.actions import Approval, Call, Observation, Reason, Step, Turn
from honed.signatures.hops import Hop
from honed.signatures.plans import Lesson, Plan, PlannedWrite
from honed.tools.entries import Entry, Hold, Kind, Planned


@dataclass
class Transcript:
    run_id: str
    agent: str = ""
    origin: dict[str, Any] = field(default_factory=dict)
    """How to load the version that started the run."""
    caller: Caller = field(default_factory=Caller)
    within: str = ""
    """The run of the agent that called this one as a tool."""
    request: str = ""
    history: tuple[Turn, ...] = ()
    steps: list[Step] = field(default_factory=list)
    proposed: list[Call] = field(default_factory=list)
    """Each step's call as the model made it, before any edit."""
    holds: dict[int, Hold] = field(default_factory=dict)
    began: set[int] = field(default_factory=set)
    unknown: dict[int, str] = field(default_factory=dict)
    """Why the outcome of a write is not known."""
    resolved: set[int] = field(default_factory=set)
    """The writes whose outcome a person settled, so that nobody saw their result."""
    doubts: list[str] = field(default_factory=list)
    """What was wrong with each answer that was sent back."""
    plans: list[Planned] = field(default_factory=list)
    planned: Planned | None = None
    """The plan that is being followed."""
    refusals: list[str] = field(default_factory=list)
    """What was wrong with each plan since the last that passed."""
    abandoned: Reason | None = None
    """Why the run will stop, once its writes have been undone."""
    lessons: list[Lesson] = field(default_factory=list)
    recalled: list[Lesson] = field(default_factory=list)
    """From the same user's earlier runs."""
    attempt_start: int = 0
    hops: list[Hop] = field(default_factory=list)
    deferred: dict[int, Approval] = field(default_factory=dict)
    """For a step whose tool is another agent, what that agent last waited for."""
    spent: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(("steps", "calls", "tokens", "usd", "seconds"), 0)
    )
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
    def has_paused(self) -> bool:
        """Whether it has ever waited for a person."""
        return bool(self.holds or self.deferred)

    @property
    def paused(self) -> bool:
        return any(at in self.holds or at in self.began for at in self.open)

    @property
    def calls(self) -> list[Step]:
        """The steps, without the approvals of whole plans. An undo gives its write's position among these."""
        kept = [at for at, step in enumerate(self.steps) if step.effect != "plan"]
        steps = (self.steps[at] for at in kept)
        return [s if s.undoes is None else s.model_copy(update={"undoes": kept.index(s.undoes)}) for s in steps]

    @property
    def written(self) -> list[int]:
        """The writes that this attempt has done, other than undos."""
        steps = enumerate(self.steps[self.attempt_start :], self.attempt_start)
        return [at for at, step in steps if step.effect == "write" and step.succeeded and step.undoes is None]

    @property
    def rejected(self) -> bool:
        return any(step.observation and step.observation.status in ("rejected", "expired") for step in self.steps)

    @property
    def next_turn(self) -> int:
        return self.steps[-1].turn + 1 if self.steps else 1

    def plan_of(self, at: int) -> Planned | None:
        return next((each for each in reversed(self.plans) if each.start <= at and self.steps[at].place), None)

    def edit_note(self, at: int) -> str:
        """What leads the result of a call that a person changed."""
        action, before = self.steps[at].action, self.proposed[at]
        edits = (f"{k} to {json.dumps(v)}" for k, v in action.arguments.items() if before.arguments.get(k) != v)
        return "" if action == before else f"A person changed {', '.join(edits) or 'the arguments'}. "

    def approval_id(self, at: int) -> str:
        return f"{self.run_id}-{at + 1}" + (f"-{self.deferred[at].id}" if at in self.deferred else "")

    def approvals(self, *, alive: bool = False) -> list[Approval]:
        """What waits for a person. While the run is `alive` in some process, what it has in hand is left out."""
        states: dict[int, Any] = {}
        for at in self.open:
            if at in self.deferred:
                states[at] = self.deferred[at].state
            elif at in self.unknown or (at in self.began and not alive):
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
        hops = [each for each in self.hops if each.after <= at]
        if (inner := self.deferred.get(at)) and not step.observation:
            hops += [Hop(kind="task", by=step.member or self.agent, to=step.action.name, text=inner.request, after=at)]
            outer = {"run_id": self.run_id, "agent": self.agent, "request": self.request, "hops": hops + inner.hops}
            return inner.model_copy(update={"id": self.approval_id(at), **outer})
        expires = hold.expires if hold and state == "pending" else None
        return Approval(
            id=self.approval_id(at),
            name=step.action.name,
            arguments=step.action.arguments,
            state=state,
            approver=hold.approver if hold else "approver",
            why=self.unknown.get(at, "The process ended while it was running.") if state == "unknown" else step.thought,
            request=self.request,
            evidence=[each for each in self.steps[:at] if each.observation and each.effect != "plan"],
            run_id=self.run_id,
            agent=self.agent,
            user=self.caller.user,
            tenant=self.caller.tenant,
            expires=datetime.fromtimestamp(expires, UTC) if expires else None,
            hops=hops,
        )

    def _apply(self, entry: Entry) -> None:
        self.entries.append(entry)
        detail = entry.detail
        at: int = detail.get("step", -1)
        self.spent = self.spent | detail.get("spent", {})
        match entry.kind:
            case "started":
                self.agent, self.origin, self.request = detail["agent"], detail["origin"], detail["request"]
                self.caller = Caller(detail["user"], frozenset(detail["roles"]), detail["tenant"])
                self.within = detail.get("within", "")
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
                if planned := self.plan_of(at):
                    planned.edits |= detail.get("edits", {})
            case "rejected" | "resolved":
                self.holds.setdefault(at, Hold("approver", None)).decided = True
                self.resolved |= {at} if entry.kind == "resolved" else set()
            case "began":
                self.began.add(at)
            case "unknown":
                self.unknown[at] = detail["why"]
            case "passed":
                self.hops += map(Hop.model_validate, detail["hops"])
            case "deferred":
                self.deferred[at] = Approval.model_validate(detail["approval"])
            case "doubted":
                self.doubts.append(detail["objection"])
            case "planned":
                writes = [PlannedWrite.model_validate(each) for each in detail["writes"]]
                self.planned = Planned(Plan.model_validate(detail["plan"]), detail["thought"], writes, len(self.steps))
                self.plans, self.refusals = [*self.plans, self.planned], []
            case "refused":
                self.refusals.append(detail["why"])
            case "abandoned":
                self.abandoned = detail["reason"]
            case "reflected":
                self.lessons.append(Lesson.model_validate(detail["lesson"]))
                self.planned, self.attempt_start = None, len(self.steps)
            case "recalled":
                self.recalled = [Lesson.model_validate(each) for each in detail["lessons"]]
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
