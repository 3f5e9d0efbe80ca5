"""The agent's loop: it asks for a move, puts it on record, and has the executor carry it out."""

import threading
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import nullcontext
from functools import partial
from typing import Any

import dspy

from honed.core.errors import Cancelled, OutOfTime, describe
from honed.core.progress import log
from honed.core.run import current_run, running
from honed.core.threads import in_background
from honed.models.errors import PromptTooLong
from honed.programs.acting.deciding import Decider, Move, question_for
from honed.programs.acting.limits import Meter, RunLimits, is_loop, unrepaired
from honed.programs.acting.planner import is_embedded
from honed.signatures.actions import Reason, Step
from honed.signatures.plans import Plan
from honed.tools.course import Course
from honed.tools.endings import finish, outcome
from honed.tools.executor import Executor
from honed.tools.rehearsal import current_rehearsal
from honed.tools.toolbox import Toolbox
from honed.tools.transcript import Transcript
from honed.tools.undoing import next_undo, stop
from honed.tools.vetting import Vetting

_ATTEMPT = 2
"""The fewest decisions that are worth giving up an answer for: a call, and a new answer."""


class Driver:
    """Has one run in hand, from its start or a person's decision to its end or its next pause."""

    def __init__(
        self, run: Transcript, decide: Decider, toolbox: Toolbox, limits: RunLimits, switched_off: Callable[[], bool]
    ) -> None:
        self._run, self._decide, self._toolbox = run, decide, toolbox
        self._meter, self._executor = Meter(limits, run), Executor(toolbox, run, switched_off)

    def drive(self) -> dspy.Prediction:
        """A plan that is cancelled halfway is undone first."""
        run, meter = self._run, self._meter
        with running(sink=meter, deadline=meter.deadline, meter=meter):
            try:
                self._loop()
            except Cancelled:
                if run.written and not (run.paused or Course(run, self._toolbox).finished):
                    with running(cancelled=threading.Event()):
                        if not run.abandoned:
                            self._stop("abandoned")
                        self._loop()
                raise
        return outcome(run)

    def _loop(self) -> None:
        run, executor = self._run, self._executor
        while not run.ending:
            # No limit may leave a plan half undone.
            with running(deadline=None) if run.abandoned else nullcontext():
                executor.advance()
            if run.paused:
                break
            if executor.switched_off():
                self._finish("switched_off")
            elif run.abandoned and (undo := next_undo(run, self._toolbox)):
                executor.propose([undo], self._meter.spent())
            elif run.abandoned:
                self._finish(run.abandoned)
            elif reason := self._meter.exhausted():
                self._stop(reason)
            elif not run.plans and (slip := unrepaired(run.steps)):
                self._give_up(slip)
            elif move := self._next_move():
                self._make(move)

    def _next_move(self) -> Move | None:
        """None if the model failed, in which case the run has been stopped."""
        self._meter.count_step()
        think = partial(self._decide.move, self._run, self._toolbox)
        try:
            if is_embedded(self._decide.act):
                return think()
            # A request to a server cannot be interrupted, only left behind.
            if not wait([move := in_background(think)], current_run().seconds_left).done:
                raise OutOfTime
            return move.result()
        except OutOfTime:
            self._stop("max_seconds")
        except Exception as error:
            # A run that has begun has to end on the record, or its approvals would hang.
            if current_rehearsal():
                raise
            log.warning("The model failed: %s", problem := describe(error)[:500])
            self._stop("max_tokens" if isinstance(error, PromptTooLong) else "model_error", error=problem)
        return None

    def _make(self, move: Move) -> None:
        run, meter = self._run, self._meter
        # A request that was cancelled while the model thought must not put a write before an approver.
        if (move.calls or move.plan is not None) and current_run().cancelled.is_set() and not run.has_paused:
            current_run().check()
        meter.count_step(-int(move.rote))
        if move.hops:
            run.add("passed", hops=move.hops, spent=meter.spent())
        if move.stop:
            self._finish(move.stop)
        elif move.plan is not None:
            self._adopt(move, move.plan)
        elif move.abandons:
            run.add("abandoned", reason="abandoned", spent=meter.spent())
        elif move.calls:
            self._propose(move)
        elif move.lesson and meter.room[1] >= _ATTEMPT and not meter.exhausted():
            run.add("reflected", answer=move.answer, lesson=move.lesson, spent=meter.spent())
        elif move.objection:
            run.add("doubted", answer=move.answer, objection=move.objection, spent=meter.spent())
            if len(run.doubts) > 1:
                self._stop("unverified")
        elif not move.passes:
            self._finish("asked" if move.asks else "answered", move.answer)

    def _propose(self, move: Move) -> None:
        if not move.places and is_loop(move.calls, self._run.steps):
            self._finish("loop")
        elif len(move.calls) > self._meter.room[0]:
            self._stop("max_calls")
        else:
            self._meter.count_calls(len(move.calls))
            placed = zip(move.calls, move.places or [""] * len(move.calls), strict=True)
            shared: dict[str, Any] = {"turn": self._run.next_turn, "thought": move.thought, "member": move.member}
            steps = [Step(action=call, place=at, **shared) for call, at in placed]
            steps[0] = steps[0].model_copy(update={"provider_state": move.provider_state})
            self._executor.propose(steps, self._meter.spent())

    def _adopt(self, move: Move, plan: Plan) -> None:
        """Nothing of a plan runs unless all of it passes. One that does not has one repair."""
        run, meter = self._run, self._meter
        vetting = Vetting(plan, self._executor, meter.room, self._decide.required_first(run, self._toolbox))
        if not (why := move.objection or " ".join(vetting.problems[:5])):
            self._executor.adopt(plan, move.thought, vetting.writes, meter.spent())
            return
        if vetting.private:
            current_run().private("plan")
        run.add("refused", plan=plan.model_dump(exclude_defaults=True), why=why, spent=meter.spent())
        if move.final or len(run.refusals) > 1:
            self._stop("invalid_plan")

    def _give_up(self, slip: Step) -> None:
        """After a failed repair: ask the user for what the model could not supply, or else stop."""
        tool = self._toolbox.tools.get(slip.action.name)
        if tool and (missing := [name for name in tool.spec.required if slip.action.arguments.get(name) is None]):
            self._finish("asked", question_for(tool.spec, missing))
        else:
            self._finish("invalid_call")

    def _finish(self, reason: Reason, answer: str = "") -> None:
        finish(self._run, reason, answer, spent=self._meter.spent())

    def _stop(self, reason: Reason, **detail: Any) -> None:
        stop(self._run, self._toolbox, reason, spent=self._meter.spent(), **detail)
