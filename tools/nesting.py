"""An agent that is another's tool: what it waits for is passed up, and a decision is passed down."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from honed.core.run import current_run, running
from honed.signatures.actions import Observation
from honed.tools.approvals import ApprovalError, deciding, reject, transcript_of
from honed.tools.endings import done, finish, last_write, outcome
from honed.tools.errors import Waiting
from honed.tools.executor import Decision, Executor, Refusal
from honed.tools.transcript import Transcript


@dataclass(frozen=True)
class Inner:
    """How the executor reaches the agent behind a tool. It is the attribute `inner` of the tool's function."""

    resume: Callable[[str, Decision], Any]
    result: Callable[[Any], Any]
    """The tool's result for the agent's outputs. It raises `Waiting` if the agent waits again."""


def pass_down(run: Transcript, at: int, decision: Decision, executor: Executor) -> None:
    """Make the decision on the inner run, let that go on, and record what comes of it as the step's result."""
    waiting = run.deferred[at]
    try:
        with running(caller=run.caller):
            permitted = executor.permit(run.steps[at].action)
        inner: Inner | None = getattr(permitted.tool.source, "inner", None)
        if inner is None:
            raise Refusal("denied", "The tool is no longer an agent.")
    except Refusal as refusal:
        run.add("observed", step=at, observation=abandon(run, at, str(refusal)))
        return

    def decide(inner_run: Transcript, inner_at: int, inner_executor: Executor) -> None:
        own = inner_executor.switched_off
        inner_executor.switched_off = lambda: executor.switched_off() or own()
        decision(inner_run, inner_at, inner_executor)

    try:
        outputs = inner.resume(waiting.id, decide)
    except ApprovalError:
        # It may have expired, or been decided by a process that died before it told this run.
        outputs = outcome(transcript_of(waiting.id))
        if any((each.id, each.state) == (waiting.id, waiting.state) for each in outputs.approvals):
            raise
    # As a write of its own, the result passes the hooks and is cleaned and capped.
    told = replace(permitted, tool=replace(permitted.tool, run=lambda arguments, caller: inner.result(outputs)))
    try:
        seen = told.write()
        # The outer run has to stop as it would after a rejection of its own.
        if (last := last_write(transcript_of(waiting.id).steps)) and last.status in ("rejected", "expired"):
            seen = seen.model_copy(update={"status": "rejected"})
        run.add("observed", step=at, observation=seen, spent=current_run().meter.spent())
    except Waiting as again:
        run.add("deferred", step=at, approval=again.approval, spent=current_run().meter.spent())


def abandon(run: Transcript, at: int, note: str) -> Observation:
    """Reject what the inner run waits for and end it, with no model. Returns the outer step's result."""
    with deciding(run.deferred[at].id) as (inner, inner_at):
        reject(inner, inner_at, note)
        finish(inner, "answered", "\n".join(done(inner.steps)))
        return Observation(status="rejected", text=outcome(inner).answer)
