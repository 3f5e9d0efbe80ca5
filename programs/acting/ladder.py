"""The rungs: a prompt, a round of calls, a fixed chain, the bounded loop, a plan. Each only chooses the next move."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

from honed.core.errors import InputError, suggest
from honed.core.rungs import Rungs
from honed.models.embedded.encoders import Encoder
from honed.programs.acting.deciding import Decider, Move, advice, question_for, question_in
from honed.programs.acting.mentions import has_several_parts
from honed.programs.acting.picker import in_context
from honed.programs.acting.planning import Drafter, expanded
from honed.programs.acting.precedents import commonest
from honed.programs.acting.reflexion import MOST_LESSONS, Evaluator
from honed.programs.acting.rungs import ReflexionSetting, Rung, RungSetting, suits
from honed.programs.acting.signals import Reading
from honed.retrieval.index import Index
from honed.signatures.acting import ASK, GIVE_UP
from honed.signatures.actions import Call, ToolSpec, Turn
from honed.signatures.plans import Do, Node, Plan
from honed.tools.calling import as_text
from honed.tools.course import Course, Due
from honed.tools.endings import done
from honed.tools.references import Stuck
from honed.tools.toolbox import Toolbox
from honed.tools.transcript import Transcript

MOST_REPLANS, MOST_GUIDED_STEPS = 2, 8


class Ladder(Decider):
    """On the rung `loop`, with no reflexion, it is a plain `Decider`."""

    def __init__(
        self,
        toolbox: Toolbox,
        encoder: Encoder,
        index: Index | None,
        first: str | None,
        *,
        rung: RungSetting,
        chain: Sequence[str],
        reflexion: ReflexionSetting,
    ) -> None:
        super().__init__(toolbox, encoder, index, first)
        rungs: list[str] = [each for each in get_args(Rung) if not (first and each == "prompt")]
        if rung not in ("auto", *rungs):
            raise InputError(f"rung: {'with first_tool, ' * bool(first)}it can be auto, {', '.join(rungs)}.")
        if reflexion not in ("auto", True, False):
            raise InputError("reflexion: it can be auto, true or false.")
        if chain and rung not in ("auto", "chain"):
            raise InputError(f"chain has no effect on the rung {rung}. Remove it, or use rung: chain.")
        for name in (each for each in chain if each not in toolbox.tools):
            raise InputError(f'chain: there is no tool "{name}". {suggest(name, toolbox.tools)}')
        self.chain = tuple(chain)
        self.rung = Rungs[str](
            "loop" if rung == "auto" else rung,
            simplest_first=rungs if rung == "auto" else [rung],
            suits=partial(suits, first, self.chain),
        )
        self.reflexion = Rungs(reflexion is True, simplest_first=[False, True] if reflexion == "auto" else [reflexion])
        self.drafter, self.evaluator = Drafter(), Evaluator()

    def move(self, run: Transcript, toolbox: Toolbox) -> Move:
        move = self._on_its_rung(run, toolbox)
        is_answer = not any([move.calls, move.plan, move.abandons, move.asks, move.objection, move.rote, move.stop])
        # After a rejection, another attempt could only be a way round it.
        if is_answer and self.reflexion.value and len(run.lessons) < MOST_LESSONS and not run.rejected:
            return replace(move, lesson=self.evaluator.lesson(run, move.answer, guided=self._guiding))
        return move

    @property
    def _guiding(self) -> bool:
        return self.planner.guides(self.act)

    def _on_its_rung(self, run: Transcript, toolbox: Toolbox) -> Move:
        rung, chain = self.rung.value, self.chain or commonest(self.planner.picker.weights)
        if run.planned:
            return self._followed(run, toolbox)
        if rung == "plan":
            return self._picked(run, toolbox) if self._guiding else self._drafted(run, toolbox)
        if rung == "chain" and chain:
            return self._last_word(run, toolbox) if run.plans else self._chained(run, chain)
        rounds = any(step.action.name != self.first for step in run.steps[run.attempt_start :])
        if rung == "prompt" or (rung == "round" and rounds and not self.required_first(run, toolbox)):
            return self._last_word(run, toolbox)
        return super().move(run, toolbox)

    def _last_word(self, run: Transcript, toolbox: Toolbox) -> Move:
        """When a rung has no call left: the answer, or a stop if the request needs another."""
        if self.rung.value == "plan" or not all(step.succeeded for step in run.steps):
            return self._answer(run, toolbox)
        made = [call for call, step in zip(run.proposed, run.steps, strict=True) if step.effect != "plan"]
        seen = replace(run, steps=run.calls, proposed=made)
        if not self._guiding:
            return self._stepped(seen, toolbox, calling=False, instead=[GIVE_UP])
        move = super().move(seen, toolbox)
        return Move(stop="beyond_rung") if move.calls or move.asks else move

    def _answer(self, run: Transcript, toolbox: Toolbox) -> Move:
        return self._stepped(replace(run, steps=run.calls), toolbox, calling=False)

    def _chained(self, run: Transcript, chain: Sequence[str]) -> Move:
        names = [self.first, *chain] if self.first and self.first != chain[0] else chain
        task = in_context(run.request, run.history) or "-"
        steps: list[Node] = [Do(id=f"step{at}", tool=name, task=task) for at, name in enumerate(names, 1)]
        return Move(plan=Plan(steps=steps), thought="It is a step of the fixed chain.", final=True, rote=True)

    def _picked(self, run: Transcript, toolbox: Toolbox) -> Move:
        """A small model's plan: the picker names the tools in turn, and each is filled in from its own clause."""
        request, calls, steps = in_context(run.request, run.history), list[Call](), list[Node]()
        reading = self.planner.picker.read(request, toolbox.specs)
        spent, first = self._avoided(run, toolbox), self.required_first(run, toolbox)
        quoting = any(each.fault == "unbacked" for each in run.lessons)
        while len(steps) < MOST_GUIDED_STEPS and not quoting:
            chosen = [each for each in calls if each.name != self.first]
            picked = (toolbox.tools[first].spec, None) if first else self._next_pick(reading, chosen, spent)
            if not picked:
                break
            (tool, clause), first = picked, None
            filled = self._fill(replace(run, proposed=calls), request, tool, clause)
            if filled.missing and not steps and toolbox.tools[tool.name].policy.admits(run.caller):
                return Move(answer=question_for(tool, filled.missing), asks=True)
            spent |= {tool.name} if filled.missing or filled.call in calls or tool.name == self.first else set()
            if filled.call not in calls:
                given = {"task": clause or request} if filled.missing else {"arguments": filled.call.arguments}
                steps.append(Do(id=f"step{len(steps) + 1}", tool=tool.name, **given))
                calls.append(filled.call)
        if not steps:
            return self._answer(run, toolbox)
        return Move(plan=Plan(steps=steps), thought="The request fits these tools.", final=True)

    def _next_pick(self, reading: Reading, calls: list[Call], spent: set[str]) -> tuple[ToolSpec, str | None] | None:
        """A tool and its clause. When the whole request points to no more, each clause is read on its own."""
        if picked := self.planner.pick(reading, calls, spent):
            return picked[0], reading.part_for(picked[0].name, calls)
        several = calls and len(reading.parts) > 1 and has_several_parts(reading.request)
        for clause in reading.parts if several else ():
            picked = self.planner.pick(self.planner.picker.read(clause, [*reading.tools.values()]), [], spent)
            if picked and all(each.name != picked[0].name for each in calls):
                return picked[0], clause
        return None

    def _drafted(self, run: Transcript, toolbox: Toolbox, failure: str | None = None) -> Move:
        notes = [*advice(run), *filter(None, [failure])]
        notes += [f"The first step has to call {first}."] if (first := self.required_first(run, toolbox)) else []
        notes += [f"Your plan was refused, and none of it ran. {each} Put that right." for each in run.refusals]
        try:
            draft = self.drafter.draft(run, self._offered(run, toolbox, run.request, [first or ""]), toolbox, notes)
        except Stuck as flaw:
            return Move(plan=Plan(), objection=str(flaw))
        if draft.steps:
            plan = expanded(Plan(steps=draft.steps), partial(self._expanded, run, toolbox))
            return Move(plan=plan, thought=draft.thought)
        if failure and run.written and not draft.done:
            return Move(abandons=True)
        if draft.question.strip():
            return Move(answer="\n".join([*done(run.steps), draft.question.strip()]), asks=True)
        if first:
            return Move(objection=f"{first} has to be called first.")
        if draft.answer.strip():
            return self._vetted(replace(run, steps=run.calls), toolbox, Move(answer=draft.answer.strip()), False)
        return self._answer(run, toolbox)

    def _followed(self, run: Transcript, toolbox: Toolbox) -> Move:
        course = Course(run, toolbox)
        if run.rejected:
            return Move(abandons=bool(run.written), rote=True)
        if course.finished:
            return self._last_word(run, toolbox)
        if course.failure:
            return self._after_failure(run, toolbox, course.failure)
        if ready := [each for each in course.due if not each.node.in_words]:
            places, thought = [each.place for each in ready], run.plans[-1].thought
            return Move([each.call for each in ready], thought, places=places, rote=True)
        return self._filled_late(run, toolbox, course.due[0])

    def _after_failure(self, run: Transcript, toolbox: Toolbox, failure: str) -> Move:
        if self.rung.value == "plan" and not self._guiding and len(run.plans) - len(run.lessons) <= MOST_REPLANS:
            return self._drafted(run, toolbox, f"The plan stopped. {failure}")
        return Move(abandons=True, rote=True) if run.written else self._answer(run, toolbox)

    def _filled_late(self, run: Transcript, toolbox: Toolbox, due: Due) -> Move:
        """A step in plain words, now that the results before it are known."""
        task = " ".join([due.node.task, *(f"({name}: {as_text(item)})" for name, item in due.items.items())])
        call, question = due.call, ""
        if (tool := toolbox.tools.get(due.node.tool)) and self._guiding:
            made = [each.action for each in run.calls]
            filled = self._fill(replace(run, steps=run.calls, proposed=made), task, tool.spec)
            call, question = filled.call, filled.missing and question_for(tool.spec, filled.missing)
        elif tool and (said := self._call_for(run, task, [self.planner.worded(tool.spec, self._reworded), ASK])):
            call = said if said.name == tool.name else call
            question = question_in(said) if said.name == ASK.name else ""
        if question:
            return Move(answer="\n".join([*done(run.steps), question]), asks=True)
        return Move([call], run.plans[-1].thought, places=[due.place])

    def _expanded(self, run: Transcript, toolbox: Toolbox, node: Do, waits: bool) -> Do:
        tools = self._offered(run, toolbox, node.task, [node.tool])
        tools = [each for each in tools if node.tool in ("", each.name)]
        if not tools or not (call := self._call_for(run, node.task, tools)) or node.tool not in ("", call.name):
            return node
        filled = {} if waits else {"arguments": call.arguments, "task": ""}
        return node.model_copy(update={"tool": call.name} | filled)

    def _call_for(self, run: Transcript, task: str, tools: list[ToolSpec]) -> Call | None:
        history = [*run.history, *[Turn(role="user", content=run.request)] * (task != run.request)]
        said = self.act(request=task, history=history, tools=tools, steps=run.calls, config={"tool_choice": "required"})
        return next(iter(said.calls), None)

    def _offered(self, run: Transcript, toolbox: Toolbox, about: str, also: Sequence[str]) -> list[ToolSpec]:
        specs, used = [each.spec for each in toolbox.open_to(run.caller)], [each.action.name for each in run.calls]
        return self.planner.offered(in_context(about, run.history), specs, self._reworded, [*used, *also])
