"""An agent's next move: some calls, an answer or a question."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dspy

from honed.core.knob import Knob
from honed.core.run import Caller
from honed.models.embedded.encoders import Encoder
from honed.models.errors import PromptTooLong
from honed.programs.acting.claims import false_claim, may_claim_a_deed
from honed.programs.acting.picker import in_context
from honed.programs.acting.planner import Planner
from honed.programs.acting.planning import told
from honed.programs.acting.reflexion import quote
from honed.retrieval.index import Index
from honed.signatures.acting import ACTION_WORDINGS, ASK, REPLY_DEMOS, CheckAnswer, NextAction, Reply
from honed.signatures.actions import Call, Reason, Step, ToolSpec
from honed.signatures.hops import Hop
from honed.signatures.plans import Lesson, Plan
from honed.signatures.schemas import plain
from honed.tools.endings import done
from honed.tools.toolbox import Toolbox
from honed.tools.transcript import Transcript

_SHORTENED = 300
_READABLE = re.compile(r"[^\[{<\n][^\n]{0,300}")
"""A result that can be passed on as it is: one short line that is not markup."""


@dataclass(frozen=True)
class Move:
    calls: Sequence[Call] = ()
    thought: str = ""
    answer: str = ""
    asks: bool = False
    """The answer is a question for the user."""
    objection: str | None = None
    """Why the answer cannot be given."""
    provider_state: dict[str, Any] = field(default_factory=dict)
    plan: Plan | None = None
    """To be checked and then followed. With an `objection`, the model failed to write one."""
    final: bool = False
    """The plan cannot be repaired."""
    places: Sequence[str] = ()
    """The steps of the plan that the calls carry out."""
    abandons: bool = False
    rote: bool = False
    """It took no decision of the model's."""
    lesson: Lesson | None = None
    """Why another attempt should take the place of this answer."""
    member: str = ""
    hops: Sequence[Hop] = ()
    """What passed between a team's members first."""
    passes: bool = False
    """The move is only its hops."""
    stop: Reason | None = None


class Decider(dspy.Module):
    def __init__(self, toolbox: Toolbox, encoder: Encoder, index: Index | None, first: str | None) -> None:
        self.first = first
        self.planner = Planner(encoder, toolbox.specs, index)
        self.wordings = {
            name: Knob(tool.spec.description, choices=tool.policy.wordings)
            for name, tool in toolbox.tools.items()
            if tool.policy.wordings
        }
        self.check_every_answer = Knob(False, choices=(True,))
        self.act = dspy.Predict(NextAction)
        self.act.wordings = ACTION_WORDINGS
        self.check = dspy.Predict(CheckAnswer)
        self.reply = dspy.Predict(Reply)
        self.act.spare = self.check.spare = self.reply.spare = True
        self.reply.demos = [dspy.Example(demo) for demo in REPLY_DEMOS]

    def move(self, run: Transcript, toolbox: Toolbox) -> Move:
        return self._stepped(run, toolbox, calling=True)

    def _stepped(self, run: Transcript, toolbox: Toolbox, *, calling: bool, instead: Sequence[ToolSpec] = ()) -> Move:
        """Unless it is `calling`, it can only answer, or stop the run by calling one of `instead`."""
        first = self.required_first(run, toolbox) if calling else None
        guided = self.planner.guides(self.act)
        move = (
            self._guided(run, toolbox, first, calling) if guided else self._free(run, toolbox, first, calling, instead)
        )
        if move.calls or move.objection or move.stop:
            return move
        if first and not (guided or move.asks):
            return replace(move, objection=f"{first} has to be called first.")
        return self._vetted(run, toolbox, move, guided)

    @property
    def _reworded(self) -> dict[str, str]:
        return {name: knob.value for name, knob in self.wordings.items()}

    def _vetted(self, run: Transcript, toolbox: Toolbox, move: Move, guided: bool) -> Move:
        writes = toolbox.writes
        objection = false_claim(move.answer, run.steps, writes, earlier=bool(run.history) and not guided)
        # A small model is no judge of its own answers.
        if not (objection or guided) and (self.check_every_answer.value or may_claim_a_deed(move.answer, writes)):
            objection = self._second_look(run, move.answer)
        return replace(move, objection=objection)

    def required_first(self, run: Transcript, toolbox: Toolbox) -> str | None:
        tried = any(
            s.action.name == self.first and s.observation and s.observation.status != "invalid" for s in run.steps
        )
        return self.first if not tried and self.first in _specs(toolbox, run.caller) else None

    def _free(
        self, run: Transcript, toolbox: Toolbox, first: str | None, calling: bool, instead: Sequence[ToolSpec]
    ) -> Move:
        specs, reworded = _specs(toolbox, run.caller), self._reworded
        if not calling:
            tools = [*instead]
        elif first:
            tools = [self.planner.worded(specs[first], reworded)]
        else:
            about = " ".join([in_context(run.request, run.history), *(step.thought for step in run.steps[-1:])])
            used = [step.action.name for step in run.steps]
            tools = [*self.planner.offered(about, [*specs.values()], reworded, used), ASK]
        given: dict[str, Any] = {"request": run.request, "tools": tools}
        given["config"] = {"tool_choice": "required"} if first else {}
        given["correction"] = "\n".join(advice(run)) or None
        # The lists are copies, so a trace of this step never comes to show a later one.
        try:
            said = self.act(history=list(run.history), steps=list(run.steps), **given)
        except PromptTooLong:
            # The state of the task leads the history.
            state = [each for each in run.history[:-2][:1] if each.role == "system"]
            said = self.act(
                history=[*state, *run.history[-2:]], steps=[_shortened(step) for step in run.steps], **given
            )
        if question := next((each for each in said.calls if each.name == ASK.name), None):
            return Move(answer=question_in(question), asks=True)
        if said.calls and not calling:
            return Move(stop="beyond_rung") if instead else Move(objection="No tool can be called now.")
        if first and any(each.name != first for each in said.calls):
            kept = [each for each in said.calls if each.name == first]
            return Move(kept, said.thought, objection=None if kept else f"{first} has to be called first.")
        objection = None if said.calls or said.answer.strip() else "It was empty."
        return Move(said.calls, said.thought, said.answer.strip(), False, objection, said.get("provider_state", {}))

    def _guided(self, run: Transcript, toolbox: Toolbox, first: str | None, calling: bool) -> Move:
        request, made = in_context(run.request, run.history), list(run.proposed[run.attempt_start :])
        quoting = any(each.fault == "unbacked" for each in run.lessons)
        if calling and not quoting and all(step.succeeded for step in run.steps[run.attempt_start :]):
            # Among all tools, so that a request for a forbidden one is refused, not given to the next best.
            reading = self.planner.picker.read(request, toolbox.specs)
            chosen = [call for call in made if call.name != self.first]
            spent = self._avoided(run, toolbox)
            picked = (toolbox.tools[first].spec, math.inf) if first else self.planner.pick(reading, chosen, spent)
            if picked and not first and picked[0].name == self.first:
                picked = self.planner.pick(reading, made, spent)
            if picked and (move := self._filled(run, toolbox, request, *picked)):
                return move
        return Move(answer=self._reply(run, request))

    def _avoided(self, run: Transcript, toolbox: Toolbox) -> set[str]:
        """On a further attempt: the tools that failed, and every write, since a second choice is only a guess."""
        return {name for each in run.lessons for name in (*each.tools, *toolbox.writes)}

    def _filled(self, run: Transcript, toolbox: Toolbox, request: str, tool: ToolSpec, odds: float) -> Move | None:
        thought = f"The request fits this tool ({1 / (1 + math.exp(-odds)):.0%} likely)."
        thought = "This tool is required first." if math.isinf(odds) else thought
        if tool.name not in _specs(toolbox, run.caller):
            return Move([Call(name=tool.name)], thought)
        filled = self._fill(run, request, tool)
        if filled.missing:
            return Move(answer=question_for(tool, filled.missing), asks=True)
        return None if filled.call in run.proposed else Move([filled.call], thought)

    def _fill(self, run: Transcript, request: str, tool: ToolSpec, part: str | None = None) -> dspy.Prediction:
        found = [step.observation.text for step in run.steps[-2:] if step.observation]
        context = "\n".join([*(turn.content for turn in run.history[-4:] if turn.content not in request), *found])
        given = {"request": request, "context": context[-2000:], "earlier": list(run.proposed), "part": part}
        return self.planner.filler(tool=self.planner.worded(tool, self._reworded), **given)

    def _reply(self, run: Transcript, request: str) -> str:
        """A model words only what reads found. What a write did is told from the record."""
        said, findings = [], []
        for step in (each for each in run.steps if each.observation and each.succeeded):
            text = step.observation.text if step.observation else ""
            if step.effect == "write":
                said += [text] if " " in text and _READABLE.fullmatch(text) else done([step])
            elif _READABLE.fullmatch(text):
                said.append(text)
            else:
                findings.append(text)
        if findings and any(each.fault == "unbacked" for each in (*run.recalled, *run.lessons)):
            said.insert(0, quote(request, findings, self.planner.picker.reranker))
        elif findings or not run.steps:
            given = {"findings": "\n".join(findings) or None, "request": request}
            said.insert(0, self.reply(**given, config={"stop": ["\n"]}).answer.strip())
        return "\n".join(said)

    def _second_look(self, run: Transcript, answer: str) -> str | None:
        earlier = "".join(f"{turn.role}: {turn.content}\n" for turn in run.history[-4:])
        try:
            verdict = self.check(request=earlier + run.request, calls=told(run.steps) or "none", answer=answer)
        except (dspy.AdapterParseError, PromptTooLong):
            backed = run.history or any(step.succeeded for step in run.steps)
            return None if backed else "No call shows what it says."
        return None if verdict.is_true else verdict.problem or "It does not match what was done."


def advice(run: Transcript) -> list[str]:
    """What the model is told of its earlier attempts and answers."""
    unsent = (f"Your answer was not sent. {each} Put that right." for each in run.doubts[-1:])
    return [*map(str, (*run.recalled, *run.lessons)), *unsent]


def question_in(call: Call) -> str:
    return str(call.arguments.get("question") or "Can you tell me more?")


def question_for(tool: ToolSpec, missing: Sequence[str]) -> str:
    wanted = []
    for name in missing:
        meaning = plain(tool.properties.get(name)).get("description", "").split(". ")[0].rstrip(".")
        wanted.append(name.replace("_", " ") + (f" ({meaning[0].lower()}{meaning[1:]})" if meaning else ""))
    return f"Can you give me the {' and the '.join(wanted)}?"


def _specs(toolbox: Toolbox, caller: Caller) -> dict[str, ToolSpec]:
    return {each.name: each.spec for each in toolbox.open_to(caller)}


def _shortened(step: Step) -> Step:
    seen = step.observation
    if seen is None or len(seen.text) <= _SHORTENED:
        return step
    text = f"{seen.text[:_SHORTENED]}\n[the rest was cut, to fit the model]"
    return step.model_copy(update={"observation": seen.model_copy(update={"text": text})})
