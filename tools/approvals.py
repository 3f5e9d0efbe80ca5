"""Listing the writes that wait, and recording what a person decides about one."""

import getpass
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dspy

from honed.core.errors import HonedError, InputError
from honed.core.run import Caller, current_run
from honed.signatures.actions import Approval, Call, Observation
from honed.tools import journal as journals
from honed.tools.endings import finish, outcome, skip_open
from honed.tools.executor import Executor, Refusal
from honed.tools.journal import Journal, Lease, current_journal
from honed.tools.policy import APPROVER, AUTOMATIC, CALLER
from honed.tools.references import references
from honed.tools.transcript import Transcript

EXPIRED = "Nobody approved it in time."


class ApprovalError(HonedError):
    """The decision was not taken, and the approval is as it was."""


def approvals(*, user: str | None = None) -> list[Approval]:
    """The writes that wait for a person, the oldest first.

    Inside `honed.caller(...)`, they are those that this caller asked for or may decide.
    """
    journal, viewer, found = current_journal(create=False), current_run().caller, []
    waiting = journal.waiting()
    if any(_lapsed(run) for run, _ in waiting):
        expire(journal)
        waiting = journal.waiting()
    for run, alive in waiting:
        # An inner agent's approval is listed once, under the id that also lets the outermost run go on.
        if user in (None, run.caller.user) and not passed_up_as(run):
            found += [each for each in run.approvals(alive=alive) if _may_see(viewer, run, [each.approver])]
    return found


def passed_up_as(run: Transcript) -> str | None:
    """The id under which the outermost run waits for this one, if any does."""
    if run.within:
        outer = current_journal(create=False).transcript(run.within)
        for at in outer.open:
            if at in outer.deferred and outer.deferred[at].run_id == run.run_id:
                return passed_up_as(outer) or outer.approval_id(at)
    return None


def expire(journal: Journal) -> None:
    """End the runs whose approvals have not come in time."""
    for run, _ in journal.waiting():
        if _lapsed(run) and (lease := journal.claim(run.run_id)):
            with _continued(run.run_id, lease):
                pass


def replay(run_id: str) -> dspy.Prediction:
    """The run's outputs, worked out again from its entries, with no model and no tool."""
    run = transcript_of(run_id)
    waits: list[Any] = [*run.holds.values(), *run.deferred.values()]
    if not _may_see(current_run().caller, run, [APPROVER, *(each.approver for each in waits)]):
        raise ApprovalError(f"Only the user who started the run {run.run_id}, or who may decide it, may see it.")
    return outcome(run, alive=current_journal(create=False).is_alive(run.run_id))


def transcript_of(run_id: str) -> Transcript:
    """The run as it stands. `run_id` may also be the id of one of its approvals."""
    run_id = run_id.strip().lower().partition("-")[0]
    if not (run_id.isalnum() and (run := current_journal(create=False).transcript(run_id)).entries):
        raise InputError(f'The journal has no run "{run_id}". See honed approvals, or honed journal.')
    return run


@contextmanager
def deciding(approval_id: str) -> Iterator[tuple[Transcript, int]]:
    """Take over the run, and give its transcript and the step that the id names."""
    journal, run_id = current_journal(create=False), transcript_of(approval_id).run_id
    # If the holder has died, its lease runs out in this time.
    patience = time.monotonic() + journals.LEASE_SECONDS * 1.2
    while not (lease := journal.claim(run_id)):
        if time.monotonic() > patience:
            raise ApprovalError(f"Another process is working on the run {run_id}. Try again when it is done.")
        time.sleep(0.05)
    with _continued(run_id, lease) as transcript:
        steps = {transcript.approval_id(at): at for at in (*transcript.holds, *transcript.began)}
        if (at := steps.get(approval_id.strip().lower())) is None:
            raise InputError(f'There is no approval "{approval_id}". See honed approvals.')
        wait = transcript.deferred.get(at) or transcript.holds.get(at)
        _require_right(transcript, wait.approver if wait else APPROVER, at)
        yield transcript, at


def approve(transcript: Transcript, at: int, executor: Executor, edit: Mapping[str, Any] | None) -> None:
    """Record the approval. For one that was interrupted there is nothing to record: the run only has to go on."""
    state = _state(transcript, at, "pending", "interrupted")
    if executor.switched_off():
        raise ApprovalError(f"{transcript.agent} is switched off, so the write still waits. Run honed stop --lift.")
    if state == "interrupted":
        if edit:
            raise ApprovalError(f"{transcript.approval_id(at)} was already decided, so it cannot be edited.")
        return
    if edit is not None and not isinstance(edit, Mapping):
        raise InputError('An edit is an object of the arguments to change, such as {"amount": 20}.')
    call = transcript.steps[at].action
    if transcript.steps[at].effect == "plan":
        edits = {step: _edited(transcript, at, executor, step, changes) for step, changes in (edit or {}).items()}
        transcript.add("approved", step=at, by=_decider(), arguments=call.arguments, edits=edits)
    else:
        transcript.add("approved", step=at, by=_decider(), arguments=_allowed(transcript, at, executor, call, edit))


def _edited(transcript: Transcript, at: int, executor: Executor, step: str, changes: Any) -> dict[str, Any]:
    """The new arguments for one write of a plan, which is then no longer covered by the plan's approval."""
    writes = [each for each in transcript.plans[-1].writes if each.step == step]
    if len(writes) != 1 or not isinstance(changes, Mapping):
        raise InputError('An edit of a plan names one write that it lists, such as {"refund": {"amount": 20}}.')
    [write] = writes
    if transcript.holds[at].approver not in (write.approvers or ()) or any(references(write.call.arguments)):
        raise ApprovalError(f'"{step}" cannot be edited here: it is not yours to approve, or it uses earlier results.')
    return _allowed(transcript, at, executor, write.call, changes)


def _allowed(
    transcript: Transcript, at: int, executor: Executor, call: Call, edit: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The call's arguments, if it can run with this edit, and the decider may approve that."""
    try:
        permitted = executor.permit(Call(name=call.name, arguments=call.arguments | dict(edit or {})))
        approver = executor.approver(permitted)
    except Refusal as refusal:
        raise ApprovalError(f"The call cannot run: {refusal} It still waits; edit or reject it.") from None
    if approver != AUTOMATIC:
        _require_right(transcript, approver, at)
    return permitted.call.arguments


def reject(transcript: Transcript, at: int, note: str) -> None:
    if _state(transcript, at, "pending", "interrupted") == "interrupted" and (done := transcript.steps[at].observation):
        if done.status == "rejected":
            return
        raise ApprovalError(f"{transcript.approval_id(at)} has already run. Approve it again to finish the run.")
    text = f"It was rejected: {note}" if note else "It was rejected."
    if at in transcript.deferred:
        from honed.tools.nesting import abandon

        text = abandon(transcript, at, note).text
    transcript.add("rejected", step=at, by=_decider(), observation=Observation(status="rejected", text=text))
    if transcript.steps[at].effect == "plan":
        skip_open(transcript)


def resolve(transcript: Transcript, at: int, happened: bool) -> None:
    """Record what a person found out about a write whose outcome was unknown."""
    _state(transcript, at, "unknown")
    observation = Observation(
        status="ok" if happened else "failed",
        text="It was done, as a person confirmed." if happened else "It was interrupted, and did not take effect.",
    )
    transcript.add("resolved", step=at, by=_decider(), observation=observation)


@contextmanager
def _continued(run_id: str, lease: Lease) -> Iterator[Transcript]:
    """The claimed run, with whatever has expired put on record."""
    with lease:
        transcript = lease.journal.transcript(run_id)
        transcript.keep = lease.append
        lapsed = _lapsed(transcript)
        for at in lapsed:
            approved = at not in transcript.deferred and transcript.holds[at].decided
            text = "It was approved, but had not run when it expired." if approved else EXPIRED
            transcript.add("observed", step=at, observation=Observation(status="expired", text=text))
        if lapsed and not transcript.paused:
            finish(transcript, "approval_expired")
        yield transcript


def _lapsed(transcript: Transcript) -> list[int]:
    holds = transcript.holds
    inner = [at for at, each in transcript.deferred.items() if each.expires and each.expires.timestamp() <= time.time()]
    own = [at for at in holds if at not in transcript.began and holds[at].expired]
    return [at for at in transcript.open if at in (*own, *inner)]


def _state(transcript: Transcript, at: int, *wanted: str) -> str:
    approval_id, observation = transcript.approval_id(at), transcript.steps[at].observation
    state = next((each.state for each in transcript.approvals() if each.id == approval_id), None)
    if state in wanted:
        return state
    if state == "unknown":
        raise ApprovalError(
            f"{approval_id} began to run, and its outcome is unknown, so it is not run again. Find out whether it "
            f"took effect, then say so: honed resolve {approval_id} --happened, or --did-not-happen."
        )
    if state:
        raise ApprovalError(f"The outcome of {approval_id} is not in doubt. Approve or reject it.")
    status = observation.status if observation else ""
    past = {"expired": "has expired", "rejected": "was already rejected"}.get(status, "was already approved")
    raise ApprovalError(f"{approval_id} {past}. Nothing was run now.")


def _may_see(viewer: Caller, run: Transcript, approvers: list[str]) -> bool:
    return viewer == Caller() or any(_may_decide(viewer, who, run.caller) for who in (*approvers, CALLER))


def _may_decide(decider: Caller, approver: str, asker: Caller) -> bool:
    if approver == CALLER:
        return (decider.user, decider.tenant) == (asker.user, asker.tenant) and (
            asker.user is not None or not decider.roles or APPROVER in decider.roles
        )
    # With no caller set, the decision comes from the app's own code, which may give a default approval.
    has_role = approver in decider.roles or (approver == APPROVER and decider == Caller())
    return has_role and decider.tenant in (None, asker.tenant)


def _require_right(transcript: Transcript, approver: str, at: int) -> None:
    decider, asker = current_run().caller, transcript.caller
    # Whether a write took effect is a matter of fact, which an operator may settle whoever approved it.
    settles = at in transcript.began and _may_decide(decider, APPROVER, asker)
    if not (_may_decide(decider, approver, asker) or (settles and at in transcript.open)):
        who = "the user who asked for it" if approver == CALLER else f'someone with the role "{approver}"'
        raise ApprovalError(f"Only {who} may decide {transcript.approval_id(at)}.")


def _decider() -> dict[str, Any]:
    decider = current_run().caller
    return {"user": decider.user, "roles": sorted(decider.roles), "tenant": decider.tenant, "login": _login()}


def _login() -> str | None:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return None
