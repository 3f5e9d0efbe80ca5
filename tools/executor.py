"""The executor. A model only proposes calls; here they are validated, permitted, approved, journalled and run."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from datetime import timedelta
from functools import partial

from honed.core.errors import suggest
from honed.core.run import Caller, Event, current_run, running
from honed.core.threads import in_background
from honed.signatures.actions import Call, Observation, Outcome, Step
from honed.signatures.plans import WHOLE_PLAN, Do, Plan, PlannedWrite
from honed.tools.calling import Permitted, explained, typed_for
from honed.tools.errors import InvalidArguments, OutcomeUnknown, Waiting
from honed.tools.grants import is_covered, may_repeat
from honed.tools.policy import AUTOMATIC, CALLER
from honed.tools.rehearsal import current_rehearsal
from honed.tools.schemas import checked_arguments
from honed.tools.tool import Tool
from honed.tools.toolbox import Toolbox
from honed.tools.transcript import Transcript

PARALLEL_READS = 8


class Refusal(Exception):
    def __init__(self, status: Outcome, text: str, private: bool = False) -> None:
        super().__init__(text)
        self.observation = Observation(status=status, text=text, private=private)


class Executor:
    """Works on one run, as the caller who started it."""

    def __init__(self, toolbox: Toolbox, transcript: Transcript, switched_off: Callable[[], bool]) -> None:
        self._toolbox, self._transcript, self.switched_off = toolbox, transcript, switched_off
        self._rehearsal = current_rehearsal()

    @property
    def caller(self) -> Caller:
        return self._transcript.caller

    def adopt(self, plan: Plan, thought: str, writes: Sequence[PlannedWrite], spent: dict[str, float]) -> None:
        """Put a checked plan on record, with a step for each approver's say on it. A lone call needs none."""
        transcript = self._transcript
        transcript.add(
            "planned", plan=plan.model_dump(exclude_defaults=True), thought=thought, writes=writes, spent=spent
        )
        lone = len(plan.steps) == 1 and isinstance(plan.steps[0], Do)
        approvers = sorted({who for each in writes for who in each.approvers or ()})
        if approvers and not (lone or self._rehearsal):
            action = Call(name=WHOLE_PLAN, arguments={"writes": list(map(str, writes))})
            asked = {"turn": transcript.next_turn, "thought": thought, "action": action, "effect": "plan"}
            transcript.add("proposed", steps=[asked | {"place": who} for who in approvers])

    def propose(self, steps: Sequence[Step], spent: dict[str, float]) -> None:
        """Put the calls on record, as they would be run."""
        recorded = []
        for step in steps:
            tool, arguments = self._toolbox.tools.get(step.action.name), step.action.arguments
            with suppress(InvalidArguments):
                arguments = checked_arguments(tool.spec, arguments) if tool else arguments
            action = Call(name=step.action.name, arguments=arguments)
            changed = {"action": action, "effect": tool.policy.effect if tool else "read"}
            unshown = {"provider_state": step.provider_state, "place": step.place, "undoes": step.undoes}
            recorded.append(step.model_dump() | changed | unshown)
        self._transcript.add("proposed", steps=recorded, spent=spent)

    def advance(self) -> None:
        """Take each open step as far as it can go. Reads run together, and nothing passes a write before it."""
        transcript, waiting = self._transcript, False
        reads: dict[int, Permitted] = {}
        for at in transcript.open:
            hold = transcript.holds.get(at)
            if at in transcript.began or (hold and not hold.decided):
                waiting = True
            elif transcript.steps[at].effect == "plan":
                waiting |= not self._put_to_approver(at)
            elif (hold or current_run().seconds_left) and not (
                waiting and (hold or transcript.steps[at].effect == "read")
            ):
                try:
                    if transcript.steps[at].effect == "read":
                        reads[at] = self._permit_step(at)
                    else:
                        self._read(reads)
                        # What a person has approved is not lost to the run's time limit.
                        with running(deadline=None) if hold else nullcontext():
                            waiting |= not self._write(at, waiting)
                except Refusal as refusal:
                    call, seen = transcript.steps[at].action, refusal.observation
                    self._observe(at, seen, Event("tool", call.name, time.time(), 0.0, call.arguments, seen))
        self._read(reads)

    def tool(self, name: str) -> Tool:
        """Raises `Refusal` unless there is one, and the run's caller has a role for it."""
        if (tool := self._toolbox.tools.get(name)) is None:
            known = [each.name for each in self._toolbox.open_to(self.caller)][:50]
            raise Refusal("invalid", f'There is no tool "{name[:100]}". {suggest(name[:100], known)}')
        if not tool.policy.admits(self.caller):
            raise Refusal("denied", "The user's role does not permit this tool.", private=True)
        return tool

    def permit(self, call: Call) -> Permitted:
        """Raises `Refusal` unless the run's caller may make this very call now."""
        caller, tool = self.caller, self.tool(call.name)
        try:
            arguments = checked_arguments(tool.spec, call.arguments)
            typed = typed_for(tool, arguments)
        except Exception as error:
            raise Refusal("invalid", explained(error), tool.restricted) from None
        permitted = Permitted(tool, Call(name=call.name, arguments=arguments), typed, caller, self._toolbox.hooks)
        # While scoring, the tools were listed a moment ago, and asking again for every row would hammer the server.
        if tool.offered_now and not self._rehearsal:
            try:
                now = permitted.retried(tool.offered_now)
            except Exception as error:
                raise Refusal("failed", explained(error)) from None
            if now is None or now.model_copy(update={"name": tool.name}) != tool.spec:
                raise Refusal("denied", "The tool has changed since the agent was compiled. Compile it again.")
        try:
            if tool.policy.allow:
                tool.policy.require(permitted.consult(tool.policy.allow))
        except Exception as error:
            raise Refusal("denied", explained(error), tool.restricted) from None
        return permitted

    def approver(self, permitted: Permitted) -> str:
        """Who has to approve the write: a role, `caller` or `auto`."""
        policy = permitted.tool.policy.approval
        try:
            approver = permitted.consult(policy) if callable(policy) else policy
        except Exception as error:
            raise Refusal("denied", f"Its approval policy failed: {explained(error)}") from None
        if not isinstance(approver, str) or not approver:
            raise Refusal("denied", 'Its approval policy gave no role, "caller" or "auto".')
        return approver

    def tried(self, permitted: Permitted) -> Step | None:
        """The step that already made this write, or tried to."""
        return next((step for at, step in enumerate(self._transcript.steps) if self._repeats(at, permitted)), None)

    def _put_to_approver(self, at: int) -> bool:
        """Whether they have approved the plan. It waits as long as the least patient of its writes would."""
        transcript = self._transcript
        if at in transcript.holds:
            transcript.add("observed", step=at, observation=Observation(status="ok", text="It was approved."))
            return True
        tools = (self._toolbox.tools.get(each.call.name) for each in transcript.plans[-1].writes)
        lasts = min((each.policy.expires for each in tools if each and each.policy.expires), default=None)
        self._hold(at, transcript.steps[at].place, lasts)
        return False

    def _hold(self, at: int, approver: str, lasts: timedelta | None) -> None:
        # An agent behind an earlier call may have spent more since this one was proposed.
        spent, expires = current_run().meter.spent(), lasts and time.time() + lasts.total_seconds()
        self._transcript.add("held", step=at, approver=approver, expires=expires, spent=spent)

    def _permit_step(self, at: int) -> Permitted:
        transcript = self._transcript
        step, earlier = transcript.steps[at], transcript.steps[:at]
        # One that was approved only after the failure was approved in the knowledge of it.
        if at not in transcript.holds or transcript.holds[at].queued:
            together = (each for each in earlier if each.turn == step.turn and each.effect == "write")
            if failed := next((each for each in together if each.observation and not each.succeeded), None):
                raise Refusal("skipped", f"It was not run, because {failed.action.name} before it was not done.")
        if step.member and step.action.name in self._toolbox.tools.keys() - self._toolbox.shares[step.member]:
            raise Refusal("denied", f"It is not one of the tools that {step.member} may use.")
        permitted = self.permit(step.action)
        if permitted.tool.policy.effect != step.effect:
            raise Refusal("denied", "The tool's declared effect has changed since the call was proposed.")
        if step.effect == "write" and any(self._repeats(before, permitted) for before in range(at)):
            raise Refusal("skipped", "The same call was made earlier in this run, and is not made again.")
        return permitted

    def _repeats(self, at: int, permitted: Permitted) -> bool:
        """Whether it is the write of step `at`. Typed arguments are compared, which include defaults."""
        step = self._transcript.steps[at]
        if step.action.name != permitted.call.name or (step.observation and step.observation.status in _UNTRIED):
            return False
        calls = (step.action, self._transcript.proposed[at])
        return any(typed_for(permitted.tool, call.arguments) == permitted.typed for call in calls)

    def _write(self, at: int, waiting: bool) -> bool:
        """Whether the step now has a result."""
        transcript, permitted = self._transcript, self._permit_step(at)
        if at not in transcript.holds:
            approver = self.approver(permitted)
            if self._rehearsal:
                self._observe(at, *_timed(permitted, partial(permitted.simulate, self._rehearsal)))
                return True
            if approver == AUTOMATIC and may_repeat(transcript, at):
                approver = CALLER
            elif is_covered(transcript, at, approver):
                approver = AUTOMATIC
            if approver != AUTOMATIC:
                self._hold(at, approver, permitted.tool.policy.expires)
            if approver != AUTOMATIC or waiting:
                return False
        if self.switched_off() or not current_run().seconds_left:
            return False
        if vetoed := permitted.veto():
            raise Refusal(vetoed.status, vetoed.text, vetoed.private)
        with running(deadline=None) as run:
            run.check()
        transcript.add("began", step=at)
        try:
            self._observe(at, *_timed(permitted, permitted.write))
        except OutcomeUnknown as silence:
            transcript.add("unknown", step=at, why=str(silence))
        except Waiting as inner:
            transcript.add("deferred", step=at, approval=inner.approval, spent=current_run().meter.spent())
        return transcript.steps[at].observation is not None

    def _read(self, reads: dict[int, Permitted]) -> None:
        """Run the reads that have gathered, and clear them."""
        while reads and not self.switched_off():
            works = {
                at: partial(_timed, reads[at], partial(reads.pop(at).read, self._rehearsal))
                for at in list(reads)[:PARALLEL_READS]
            }
            if len(works) > 1:
                works = {at: partial(in_background(work).result) for at, work in works.items()}
            for at, work in works.items():
                self._observe(at, *work())

    def _observe(self, at: int, observation: Observation, event: Event) -> None:
        observation = observation.model_copy(update={"text": self._transcript.edit_note(at) + observation.text})
        self._transcript.add("observed", step=at, observation=observation)
        current_run().emit(event)


Decision = Callable[[Transcript, int, Executor], None]
"""Records what a person decided about a step."""

_UNTRIED = ("invalid", "skipped", "denied")


def _timed(permitted: Permitted, work: Callable[[], Observation]) -> tuple[Observation, Event]:
    call, started, clock = permitted.call, time.time(), time.perf_counter()
    observation = work()
    return observation, Event("tool", call.name, started, time.perf_counter() - clock, call.arguments, observation)
