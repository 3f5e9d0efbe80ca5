"""The agent: a loop of thought, action and observation, in which the model proposes and the executor disposes."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import dspy

from honed.core.errors import InputError, suggest
from honed.core.run import current_run, running
from honed.models.embedded.encoders import Encoder
from honed.programs.acting.deciding import Decider
from honed.programs.acting.driving import Driver
from honed.programs.acting.ladder import Ladder
from honed.programs.acting.limits import Meter, RunLimits
from honed.programs.acting.reflexion import recall
from honed.programs.acting.rungs import ReflexionSetting, RungSetting
from honed.programs.base import Stage, checked, checked_list, entered
from honed.programs.knowledge import Knowledge
from honed.programs.teams.settings import TeamSettings
from honed.programs.teams.team import Team
from honed.retrieval.index import Index
from honed.signatures.acting import ASK, KNOWLEDGE
from honed.signatures.actions import Turn
from honed.signatures.programs import HandleRequest
from honed.tools.executor import Decision, Executor
from honed.tools.rehearsal import current_rehearsal
from honed.tools.toolbox import Toolbox
from honed.tools.transcript import Transcript
from honed.tools.undoing import check_undos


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
        who |= {"within": meter.run_id} if (meter := current_run().meter) else {}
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
        from honed.tools.approvals import ApprovalError, deciding, passed_up_as
        from honed.tools.journal import current_journal
        from honed.tools.nesting import pass_down

        if current_rehearsal():
            raise ApprovalError("Nothing can be approved while a program is being scored.")
        with deciding(approval_id) as (run, at), entered(self):
            if any(run.origin.get(key) != self.origin.get(key) for key in ("bundle", "part", "tools")):
                raise ApprovalError(f"Another version started the run {run.run_id}. honed.approve(id) loads that one.")
            # Only the outer run's agent knows that run's limits and off switch.
            passed_down = (above := current_run().meter) and above.run_id == run.within
            if not passed_down and (outer_id := passed_up_as(run)):
                raise ApprovalError(f"The run {run.run_id} works for another agent. Decide {outer_id} instead.")
            switched_off = partial(current_journal().switched_off, run.agent)
            if at in run.deferred and at in run.open:
                with running(sink=(meter := Meter(self.limits, run)), meter=meter):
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
        return Driver(run, self.decide, self.tools(), self.limits, switched_off).drive()
