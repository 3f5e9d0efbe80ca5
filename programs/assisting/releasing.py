"""Letting an answer out: whole, or sentence by sentence as the output guards pass it."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from functools import cached_property
from typing import Any

import dspy

from honed.core.parts import predictors
from honed.core.run import Event, current_run, running
from honed.core.threads import in_background
from honed.models.streaming import streamed
from honed.programs.guards.screen import Guards, Screened
from honed.programs.rag import Rag
from honed.retrieval.sentences import sentences
from honed.signatures.actions import Approval, Observation, Step
from honed.tools.endings import done
from honed.tools.sql.results import Rows

PIECE, RESTART = "piece", "restart"
"""The names of `text` events. After a restart, what was streamed before is void."""

_EMPTIED = ("citations", "steps", "approvals")
_HARMLESS = ("answer", "withheld", "route", "intent", "confidence", "abstained", "status", "reason", "run_id")


def text_event(name: str, piece: str = "") -> Event:
    return Event("text", name, time.time(), 0.0, None, piece)


class Trickle:
    """One turn's answer, let out a sentence at a time while a model writes it."""

    def __init__(self, *, early: bool = True) -> None:
        """Without `early`, nothing goes out before `finish`."""
        self._run = current_run()
        self._streams = early and self._run.streaming
        self._written = self._released = ""
        self._checked = 0

    def following(self, predictor: dspy.Predict) -> AbstractContextManager[object]:
        return streamed(predictor, "answer", self._listen) if self._streams else nullcontext()

    def following_rag(self, rag: Rag) -> AbstractContextManager[object]:
        """An answer that the threshold may yet withdraw is not begun."""
        return nullcontext() if rag.min_confidence.value else self.following(rag.answer)

    def finish(self, answer: str) -> None:
        if not answer.startswith(self._released):
            self._released = ""
            self._run.emit(text_event(RESTART))
        self._emit(answer)

    def _listen(self, piece: str) -> None:
        """A sentence is known to be whole once the next has begun."""
        self._written += piece
        if len(whole := sentences(self._written)[:-1]) > self._checked:
            self._checked = len(whole)
            passed = self._passed(self._written[: whole[-1][1]].strip())
            if passed is not None and passed.startswith(self._released):
                self._emit(passed)

    def _passed(self, text: str) -> str | None:
        """The answer so far as it may be shown, if it may."""
        return text

    def _emit(self, text: str) -> None:
        piece, self._released = text[len(self._released) :], text
        if piece and self._run.streaming:
            self._run.emit(text_event(PIECE, piece))


class Release(Trickle):
    """With output guards. Their evidence is what the turn's own searches and tools gave."""

    def __init__(
        self, guards: Guards, program: dspy.Module, heard: Sequence[Event], said: Callable[[], str], *, early: bool
    ) -> None:
        super().__init__(early=early)
        self.guards, self._program, self._heard, self._said = guards, program, heard, said

    def guarded(self, outputs: dspy.Prediction, *, grounded: bool) -> dspy.Prediction:
        """With an answer that may be shown. One that is withheld still tells of any write that was done."""
        screened = self._screened(outputs.answer, grounded=grounded)
        if screened.text != outputs.answer and isinstance(rows := outputs.get("rows"), Rows):
            # They hold whatever a guard took out of the answer.
            rows.clear()
        if not screened.blocked:
            return outputs.copy(answer=screened.text)
        answer = "\n".join([screened.text, *done(outputs.steps if "run_id" in outputs else ())])
        uncited: dict[str, Any] = {"citations": []} if "citations" in outputs else {}
        return outputs.copy(answer=answer, withheld=screened.blocked, **uncited)

    def cleared(self, outputs: dspy.Prediction) -> dspy.Prediction:
        """What goes out beside a guarded answer. A model's thoughts may say all that the answer was not allowed to."""
        if outputs.get("withheld"):
            # The waiting calls, or the fields that the answer was made of, may be the very text that was stopped.
            emptied: dict[str, Any] = {name: [] for name in _EMPTIED if name in outputs}
            return dspy.Prediction(**{name: outputs[name] for name in _HARMLESS if name in outputs}, **emptied)
        changes: dict[str, Any] = {}
        if isinstance(outputs.get("reasoning"), str):
            changes["reasoning"] = self._aside(outputs.reasoning)
        if {"run_id", "steps", "approvals"} <= {*outputs.keys()}:
            changes["steps"] = self._steps(outputs.steps)
            changes["approvals"] = [self.approval(each) for each in outputs.approvals]
        return outputs.copy(**changes)

    def approval(self, waiting: Approval) -> Approval:
        """Its call stays exact, since a person has to decide on it."""
        why = waiting.why if waiting.state == "unknown" else self._aside(waiting.why)
        hops = [each.model_copy(update={"text": self._aside(each.text)}) for each in waiting.hops]
        return waiting.model_copy(update={"why": why, "evidence": self._steps(waiting.evidence), "hops": hops})

    def _steps(self, steps: Sequence[Step]) -> list[Step]:
        return [each.model_copy(update={"thought": self._aside(each.thought)}) for each in steps]

    def _aside(self, text: str) -> str:
        return (text and self._passed(text, grounded=False)) or ""

    def _passed(self, text: str, *, grounded: bool = True) -> str | None:
        with running(sink=None):
            screened = self._screened(text, grounded=grounded)
        return None if screened.blocked else screened.text

    def _screened(self, answer: str, *, grounded: bool) -> Screened:
        evidence = []
        for event in self._heard:
            if isinstance(event.outputs, Observation):
                evidence.append(f"{event.name} {event.inputs} {event.outputs.text}")
            elif isinstance(event.outputs, dspy.Prediction):
                evidence += [f"{hit.title} {hit.url} {hit.header} {hit.text}" for hit in event.outputs.get("hits", ())]
        said, prompts = self._about
        if grounded and evidence:
            acted = any(event.kind == "tool" for event in self._heard)
            return self.guards.outgoing(answer, prompts=prompts, evidence=evidence, said=said, reckons=acted)
        return self.guards.outgoing(answer, prompts=prompts, said="\n".join([said, *evidence]))

    @cached_property
    def _about(self) -> tuple[str, list[str]]:
        gateway = dspy.settings.get("honed_gateway")
        instructions = (each.signature.instructions for each in predictors(self._program).values())
        return self._said(), [*filter(None, [gateway and gateway.rules]), *instructions]


def turn_events(turn: Callable[[], dspy.Prediction], unseen: Callable[[], None]) -> Iterator[Event | dspy.Prediction]:
    """Run a turn in the background. If its reader leaves, it is cancelled, and `unseen` is called once it has ended."""
    outer, events, cancelled = current_run(), queue.SimpleQueue[Event | None](), threading.Event()

    def sink(event: Event) -> None:
        outer.emit(event)
        if event.kind in ("text", "tool", "guard"):
            events.put(event)

    with running(sink=sink, streaming=True, cancelled=cancelled):
        running_turn = in_background(turn)
    running_turn.add_done_callback(lambda _: events.put(None))
    context = copy_context()
    try:
        yield from iter(events.get, None)
    except BaseException:
        cancelled.set()
        running_turn.add_done_callback(lambda _: context.run(unseen))
        raise
    yield running_turn.result()
