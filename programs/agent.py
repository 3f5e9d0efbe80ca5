"""The agent: a loop of thought, action and observation, in which the model proposes and the executor disposes."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import nullcontext
from functools import partial
from typing import Any

import dspy

from honed.core.errors import Cancelled, InputError, OutOfTime, describe, suggest
from honed.core.progress import log
from honed.core.run import Event, current_run, running
from honed.core.threads import in_background
from honed.models.embedded.encoders import Encoder
from honed.models.errors import PromptTooLong
from honed.programs.acting.deciding import Decider, Move, question_for
from honed.programs.acting.ladder import Ladder
from honed.programs.acting.limits import Meter, RunLimits, is_loop, unrepaired
from honed.programs.acting.planner import is_embedded
from honed.programs.acting.reflexion import recall
from honed.programs.acting.rungs import ReflexionSetting, RungSetting
from honed.programs.base import Stage, checked, checked_list, entered
from honed.programs.knowledge import Knowledge
from honed.programs.teams.settings import TeamSettings
from honed.programs.teams.team import Team
from honed.retrieval.index import Index
from honed.signatures.acting import ASK, KNOWLEDGE
from honed.signatures.actions import Step, Turn
from honed.signatures.plans import Plan
from honed.signatures.programs import HandleRequest
from honed.tools.course import Course
from honed.tools.endings import finish, outcome
from honed.tools.executor import Decision, Executor
from honed.tools.rehearsal import current_rehearsal
from honed.tools.toolbox import Toolbox
from honed.tools.transcript import Transcript
from honed.tools.undoing import check_undos, next_undo, stop
from honed.tools.vetting import Vetting

_ATTEMPT = 2
"""The fewest decisions that are worth giving up an answer for: a call, and a new answer."""


class Agent(Stage):
    """`tools` are functions, toolsets and hooks. With an index, it also has the tool `search_knowledge`."""

    signature = HandleRequest
    resumes = True

    def __init__(
        self,
        tools: Toolbox | Iterable[Any] = (),
        index: Index | None = None,
        encoder: Encoder | None = None,
        *,
        limits: RunLimits | Mapping[str, float] | None = None,
        first_tool: str | None = None,
        rung: RungSetting = "loop",
        chain: Sequence[str] = (),
        reflexion: ReflexionSetting = False,
        team: TeamSettings | Mapping[str, Any] | None = None,
    ) -> None:
        self.toolbox = tools if isinstance(tools, Toolbox) else Toolbox(tools)
        self.knowledge = Knowledge(index) if index else None
        self.limits = RunLimits.model_validate(limits or {})
        self.origin: dict[str, Any] = {"name": "agent"}
        """Its name and where it was loaded from, which a paused run needs in order to go on elsewhere."""
        known = self.tools().tools
        if not known:
            raise InputError("An agent needs tools or a corpus. Add tools: tools.py, or corpus: FOLDER.")
        if ASK.name in known:
            raise InputError(f'The agent has a tool "{ASK.name}" of its own. Rename yours.')
        if first_tool and first_tool not in known:
            raise InputError(f'first_tool: there is no tool "{first_tool}". {suggest(first_tool, known)}')
        check_undos(self.toolbox)
        parts = self.tools(), encoder or Encoder(), index, first_tool
        way: dict[str, Any] = {"rung": rung, "chain": chain, "reflexion": reflexion}
        self.decide: Decider = Ladder(*parts, **way) if team is None else Team(*parts, TeamSettings.of(team), **way)
        if isinstance(self.decide, Team):
            self.toolbox = self.toolbox.shared(self.decide.team.shares)

    def forward(self, request: str, history: list[Turn] | None = None) -> dspy.Prediction:
        request, history = checked("request", request), checked_list("history", history or [], Turn)
        caller, name = current_run().caller, self.origin["name"]
        errand = None if current_rehearsal() else current_run().errand
        run = Transcript(next(errand.run_ids) if errand else secrets.token_hex(6))
        who: dict[str, Any] = {"user": caller.user, "roles": sorted(caller.roles), "tenant": caller.tenant}
        who |= {"task": errand.id, "conversation": errand.conversation} if errand else {}
        run.add("started", agent=name, origin=self.origin, request=request, history=history, **who)
        if current_rehearsal():
            return self._drive(run, lambda: False)
        from honed.tools.approvals import expire
        from honed.tools.journal import current_journal

        (journal := current_journal()).tidy(expire)
        with journal.begin(run.run_id, name, caller, run.entries[0]) as lease:
            run.keep = lease.append
            reflects = isinstance(self.decide, Ladder) and self.decide.reflexion.value
            if reflects and (lessons := recall(run, self.decide.planner.picker.encoder)):
                run.add("recalled", lessons=lessons)
            return self._drive(run, partial(journal.switched_off, name))

    def approve(self, approval_id: str, edit: Mapping[str, Any] | None = None) -> dspy.Prediction:
        """Run the write, with the arguments in `edit` changed, and go on with its run."""
        from honed.tools import approvals

        return self.resume(approval_id, lambda run, at, executor: approvals.approve(run, at, executor, edit))

    def reject(self, approval_id: str, note: str = "") -> dspy.Prediction:
        from honed.tools import approvals

        return self.resume(approval_id, lambda run, at, _: approvals.reject(run, at, note))

    def resolve(self, approval_id: str, *, happened: bool) -> dspy.Prediction:
        """Say whether a write whose outcome is unknown took effect. It is not run again."""
        from honed.tools import approvals

        return self.resume(approval_id, lambda run, at, _: approvals.resolve(run, at, happened))

    def resume(self, approval_id: str, decision: Decision) -> dspy.Prediction:
        """Take over the approval's run, record the decision, and go on."""
        from honed.tools.approvals import ApprovalError, deciding
        from honed.tools.journal import current_journal
        from honed.tools.nesting import pass_down

        if current_rehearsal():
            raise ApprovalError("Nothing can be approved while a program is being scored.")
        with deciding(approval_id) as (run, at), entered(self):
            if any(run.origin.get(key) != self.origin.get(key) for key in ("bundle", "part", "tools")):
                raise ApprovalError(f"Another version started the run {run.run_id}. honed.approve(id) loads that one.")
            switched_off = partial(current_journal().switched_off, run.agent)
            if at in run.deferred and at in run.open:
                with running(sink=(meter := Meter(self.limits, run.spent)), meter=meter):
                    pass_down(run, at, decision, Executor(self.tools(), run, switched_off))
            else:
                decision(run, at, Executor(self.tools(), run, switched_off))
            with running(caller=run.caller):
                return self._drive(run, switched_off)

    def tools(self) -> Toolbox:
        # Made afresh, so that a copy of the agent searches with its own knobs.
        return self.toolbox.plus(self.knowledge.tool()) if self.knowledge else self.toolbox

    def drop(self, name: str) -> None:
        """Do without a tool. Copies of the agent keep it."""
        self.knowledge = None if name == KNOWLEDGE.name else self.knowledge
        self.toolbox = self.toolbox.minus(name)

    def _drive(self, run: Transcript, switched_off: Callable[[], bool]) -> dspy.Prediction:
        """Go on until the run ends, or has to wait for a person. A plan that is cancelled halfway is undone first."""
        try:
            return self._loop(run, switched_off)
        except Cancelled:
            if run.written and not (run.paused or Course(run, self.tools()).finished):
                with running(cancelled=threading.Event()):
                    if not run.abandoned:
                        stop(run, self.tools(), "abandoned")
                    self._loop(run, switched_off)
            raise

    def _loop(self, run: Transcript, switched_off: Callable[[], bool]) -> dspy.Prediction:
        toolbox, meter = self.tools(), Meter(self.limits, run.spent)
        executor = Executor(toolbox, run, switched_off)
        with running(sink=meter, deadline=meter.deadline, meter=meter):
            while not run.ending:
                # No limit may leave a plan half undone.
                with running(deadline=None) if run.abandoned else nullcontext():
                    executor.advance()
                if run.paused:
                    break
                if switched_off():
                    finish(run, "switched_off", spent=meter.spent())
                elif run.abandoned and (undo := next_undo(run, toolbox)):
                    executor.propose([undo], meter.spent())
                elif run.abandoned:
                    finish(run, run.abandoned, spent=meter.spent())
                elif reason := meter.exhausted():
                    stop(run, toolbox, reason, spent=meter.spent())
                elif not run.plans and (slip := unrepaired(run.steps)):
                    _give_up(run, slip, toolbox, meter)
                elif move := self._next_move(run, toolbox, meter):
                    self._make(move, run, executor, meter)
        return outcome(run)

    def _next_move(self, run: Transcript, toolbox: Toolbox, meter: Meter) -> Move | None:
        """None if the model failed, in which case the run has ended."""
        meter.count_step()
        try:
            if is_embedded(self.decide.act):
                return self.decide.move(run, toolbox)
            # A request to a server cannot be interrupted, only left behind.
            if not wait(
                [move := in_background(lambda: self.decide.move(run, toolbox))], current_run().seconds_left
            ).done:
                raise OutOfTime
            return move.result()
        except OutOfTime:
            stop(run, toolbox, "max_seconds", spent=meter.spent())
        except Exception as error:
            # A run that has begun has to end on the record, or its approvals would hang.
            if current_rehearsal():
                raise
            log.warning("The model failed: %s", describe(error)[:500])
            reason: Any = "max_tokens" if isinstance(error, PromptTooLong) else "model_error"
            stop(run, toolbox, reason, spent=meter.spent(), error=describe(error)[:500])
        return None

    def _make(self, move: Move, run: Transcript, executor: Executor, meter: Meter) -> None:
        # A request that was cancelled while the model thought must not put a write before an approver.
        if (move.calls or move.plan is not None) and current_run().cancelled.is_set() and not run.has_paused:
            current_run().check()
        meter.count_step(-int(move.rote))
        if move.hops:
            run.add("passed", hops=move.hops, spent=meter.spent())
        if move.stop:
            finish(run, move.stop, spent=meter.spent())
        elif move.plan is not None:
            self._adopt(move, move.plan, run, executor, meter)
        elif move.abandons:
            run.add("abandoned", reason="abandoned", spent=meter.spent())
        elif move.calls and not move.places and is_loop(move.calls, run.steps):
            finish(run, "loop", spent=meter.spent())
        elif move.calls and len(move.calls) > meter.room[0]:
            stop(run, self.tools(), "max_calls", spent=meter.spent())
        elif move.calls:
            meter.count_calls(len(move.calls))
            placed = zip(move.calls, move.places or [""] * len(move.calls), strict=True)
            shared: dict[str, Any] = {"turn": run.next_turn, "thought": move.thought, "member": move.member}
            steps = [Step(action=call, place=at, **shared) for call, at in placed]
            steps[0] = steps[0].model_copy(update={"provider_state": move.provider_state})
            executor.propose(steps, meter.spent())
        elif move.lesson and meter.room[1] >= _ATTEMPT and not meter.exhausted():
            run.add("reflected", answer=move.answer, lesson=move.lesson, spent=meter.spent())
        elif move.passes:
            return
        elif not move.objection:
            finish(run, "asked" if move.asks else "answered", move.answer, spent=meter.spent())
        else:
            run.add("doubted", answer=move.answer, objection=move.objection, spent=meter.spent())
            if len(run.doubts) > 1:
                stop(run, self.tools(), "unverified")

    def _adopt(self, move: Move, plan: Plan, run: Transcript, executor: Executor, meter: Meter) -> None:
        """Nothing of a plan runs unless all of it passes. One that does not has one repair."""
        toolbox = self.tools()
        vetting = Vetting(plan, executor, meter.room, self.decide.required_first(run, toolbox))
        if not (why := move.objection or " ".join(vetting.problems[:5])):
            executor.adopt(plan, move.thought, vetting.writes, meter.spent())
            return
        if vetting.private:
            current_run().emit(Event("private", "plan", time.time(), 0.0, None, None))
        run.add("refused", plan=plan.model_dump(exclude_defaults=True), why=why, spent=meter.spent())
        if move.final or len(run.refusals) > 1:
            stop(run, toolbox, "invalid_plan")


def _give_up(run: Transcript, slip: Step, toolbox: Toolbox, meter: Meter) -> None:
    """After a failed repair: ask the user for what the model could not supply, or else stop."""
    tool = toolbox.tools.get(slip.action.name)
    if tool and (missing := [name for name in tool.spec.required if slip.action.arguments.get(name) is None]):
        finish(run, "asked", question_for(tool.spec, missing), spent=meter.spent())
    else:
        finish(run, "invalid_call", spent=meter.spent())
