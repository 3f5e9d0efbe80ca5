"""The served program's paused runs: seeing them, and deciding them as each tool's policy allows."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypeVar

import dspy
from pydantic import Field

from honed.app.serving.refusals import Refusal, refusal_for
from honed.app.serving.service import Service
from honed.app.serving.turning import Answer, Job, new_id, take_turn
from honed.core.errors import HonedError, InputError
from honed.core.loans import borrowing
from honed.core.parts import walk
from honed.core.progress import log
from honed.core.run import Caller, running
from honed.core.validation import Settings
from honed.evaluation.records import outputs_of
from honed.experiments import resuming
from honed.signatures.actions import Approval
from honed.tools import approvals
from honed.tools.journal import Journal
from honed.tools.secrets import scrubbed
from honed.tools.transcript import Transcript

T = TypeVar("T")


class Decision(Settings):
    action: Literal["approve", "reject", "resolve"]
    edit: dict[str, Any] | None = None
    """To approve: the arguments to change."""
    reason: str = Field(default="", max_length=2000)
    """To reject: why. The model and the user are told."""
    happened: bool | None = None
    """To resolve: whether the write took effect."""
    conversation: str | None = None
    """The decider's own conversation, if they are shown the result there, so that its next reply does not repeat it."""


async def waiting(service: Service, caller: Caller) -> list[Approval]:
    """Those that the caller asked for or may decide, the oldest first."""
    version = service.fleet.champion.version

    def shown(each: Approval) -> Approval:
        asked = (each.user, each.tenant) == (caller.user, caller.tenant)
        return version.program.show(each) if asked and version.shape.keeps_conversations else each

    def look() -> list[Approval]:
        return [shown(each) for each in approvals.approvals() if each.agent == service.name] if Journal.exists() else []

    return await as_caller(caller, look)


async def outputs_of_run(service: Service, caller: Caller, run_id: str) -> dict[str, Any]:
    """The run's outputs as it stands now, for the user who started it or anyone who may decide it."""

    def look() -> dict[str, Any]:
        run, outcome = _visible(service, run_id)
        version = service.fleet.loaded(run.origin.get("bundle")) or service.fleet.champion.version
        # The journal has the answer as the model wrote it, before any output guard.
        return outputs_of(version.program.tell(None, outcome) if version.shape.keeps_conversations else outcome)

    return await as_caller(caller, look)


async def decide(service: Service, caller: Caller, approval_id: str, decision: Decision, via: str) -> Answer:
    """It is carried through whether or not the decider stays to hear of it, even from the queue."""
    return await carried_through(_decide(service, caller, approval_id, decision, via))


async def carried_through(work: Awaitable[T]) -> T:
    """It goes on if whoever awaits it is cancelled."""
    (going := asyncio.ensure_future(work)).add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    return await asyncio.shield(going)


async def _decide(service: Service, caller: Caller, approval_id: str, decision: Decision, via: str) -> Answer:
    if decision.action == "resolve" and decision.happened is None:
        raise Refusal(422, "bad_input", 'To resolve it, say whether it took effect: "happened": true or false.')
    if decision.edit and decision.action != "approve":
        raise Refusal(422, "bad_input", "Only an approval takes an edit.")
    run, _ = await as_caller(caller, lambda: _visible(service, approval_id))
    ready = service.fleet.loaded(run.origin.get("bundle"))
    version = ready or service.fleet.champion.version
    # A run that an app began with tools or models of its own cannot go on with the server's.
    rebound = run.origin.get("tools") or run.origin.get("models")
    agent: Any = ready and not rebound and dict(walk(ready.program))[run.origin["part"]]
    by, loading = (agent, {}) if agent else (resuming, {"trust": service.trust})

    @borrowing()
    def work() -> dspy.Prediction:
        if decision.action == "approve":
            outcome = by.approve(approval_id, decision.edit, **loading)
        elif decision.action == "reject":
            outcome = by.reject(approval_id, decision.reason, **loading)
        else:
            outcome = by.resolve(approval_id, happened=bool(decision.happened), **loading)
        if not version.shape.keeps_conversations:
            return outcome
        asked = (caller.user, caller.tenant) == (run.caller.user, run.caller.tenant)
        return version.program.tell(decision.conversation if asked else None, outcome)

    job = Job(caller, via, {"approval": approval_id}, None, decision=decision.action)
    return await service.work(job, lambda: service.report(take_turn(job, version, "champion", work)))


def _visible(service: Service, run_id: str) -> tuple[Transcript, dspy.Prediction]:
    """With its outputs. Whether a run is somebody else's or does not exist is not for the caller to learn."""
    try:
        if (run := approvals.transcript_of(run_id)).agent == service.name:
            return run, approvals.replay(run.run_id)
    except (InputError, approvals.ApprovalError):
        pass
    raise Refusal(404, "not_found", "There is no such run or approval.")


async def as_caller(caller: Caller, work: Callable[[], T]) -> T:
    with running(caller=caller):
        return await apart(work)


async def apart(work: Callable[[], T]) -> T:
    """On a thread, since it waits for a store."""
    try:
        return await asyncio.to_thread(work)
    except HonedError as error:
        if (refusal := refusal_for(error, request := new_id())).status >= 500:
            log.warning("Request %s failed: %s", request, scrubbed(str(error)))
        raise refusal from None
