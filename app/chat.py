"""`honed chat`: a conversation on standard input and output."""

import secrets
import shlex
from contextlib import closing, suppress
from typing import Any

import dspy

from honed.app import agent_views, assistant_views, views
from honed.app.options import edit_in
from honed.app.terminal import Output
from honed.core.errors import HonedError, InputError, describe
from honed.core.run import Event, caller, current_run
from honed.evaluation.records import outputs_of
from honed.experiments import resuming
from honed.experiments.references import load
from honed.memory.user_data import UserData
from honed.programs.assistant import Assistant
from honed.programs.assisting.releasing import RESTART
from honed.programs.interface import interface
from honed.signatures.actions import Approval, Call, Step, Turn
from honed.tools.policy import APPROVER, CALLER

HELP = """/approve [JSON]   run the write that waits, with any arguments changed
/reject [WHY]     refuse it
/memory           show what is kept about you
/new              begin another conversation
/quit             leave, as Ctrl-D does"""
_KEPT_TURNS = 20


class Chat:
    def __init__(self, ref: str, conversation: str | None, trust: bool, out: Output) -> None:
        self._program, self._ref, self._trust, self._out = load(ref, trust=trust), ref, trust, out
        takes = interface(self._program)
        self._inputs = takes.required
        self._stored, self._takes_history = isinstance(self._program, Assistant), "history" in takes.inputs
        if len(self._inputs) != 1:
            raise InputError(f"This program takes {', '.join(self._inputs)}, and a chat has only a text to give it.")
        if conversation and not self._stored:
            raise InputError("Only an assistant keeps conversations. Leave out --conversation.")
        self._conversation = conversation or secrets.token_hex(4)
        self._history: list[Turn] = []
        self._waiting: list[Approval] = []

    def run(self) -> None:
        self._out.show(f"Talking to {self._ref} as {current_run().caller.user}. /help lists the commands.")
        with suppress(EOFError, KeyboardInterrupt):
            while (line := self._out.ask("\n> ").strip()) not in ("/quit", "/exit"):
                try:
                    self._take(line)
                except KeyboardInterrupt:
                    self._out.show("\n(Stopped.)")
                except (HonedError, dspy.AdapterParseError) as error:
                    self._out.result({"error": describe(error)}, f"Error: {describe(error)}")
        if self._stored and self._history:
            me = current_run().caller
            given = {"conversation": self._conversation, "user": me.user, "tenant": me.tenant}
            flags = [word for name, value in given.items() if value for word in (f"--{name}", value)]
            self._out.show(f"\nTo go on with it: {shlex.join(['honed', 'chat', self._ref, *flags])}")

    def _take(self, line: str) -> None:
        command, _, rest = line.partition(" ")
        if command in ("/approve", "/reject"):
            self._decide(command, rest.strip())
        elif line == "/new":
            self._conversation, self._history, self._waiting = secrets.token_hex(4), [], []
            self._out.show("A new conversation.")
        elif line == "/memory":
            data, user = UserData(), current_run().caller.user or ""
            self._out.show(assistant_views.remembered(user, data.facts(), data.conversations()))
        elif command.startswith("/") and command[1:].isalpha():
            self._out.show(HELP)
        elif line:
            outputs = self._streamed(line) if self._stored else self._whole(line)
            said = [Turn(role="user", content=line), Turn(role="assistant", content=str(outputs.get("answer", "")))]
            self._history = [*self._history, *said][-_KEPT_TURNS:]
            self._offer(outputs)

    def _streamed(self, text: str) -> dict[str, Any]:
        with closing(self._program.stream(text, self._conversation)) as events:
            for event in events:
                if isinstance(event, Event):
                    self._tell(event)
        outputs = outputs_of(event)
        self._out.result(outputs, "", *assistant_views.details(outputs, approvals=False))
        return outputs

    def _tell(self, event: Event) -> None:
        if event.kind == "tool":
            step = Step(turn=0, action=Call(name=event.name, arguments=event.inputs), observation=event.outputs)
            self._out.show(f"  {agent_views.step_line(step)}")
        elif event.kind == "text":
            self._out.write("\n(That was withdrawn.)\n" if event.name == RESTART else event.outputs)

    def _whole(self, text: str) -> dict[str, Any]:
        earlier = {"history": self._history} if self._takes_history else {}
        outputs = outputs_of(self._program(**{self._inputs[0]: text}, **earlier))
        self._out.result(outputs, views.prediction(outputs | ({"approvals": []} if "run_id" in outputs else {})))
        return outputs

    def _offer(self, outputs: dict[str, Any]) -> None:
        if "run_id" not in outputs:
            return
        self._waiting = [each for each in map(Approval.model_validate, outputs["approvals"]) if each.state == "pending"]
        for each in self._waiting[:1]:
            own = "Say yes or no." if each.approver == CALLER and self._stored else None
            self._out.show(
                f"  {own or f'As an operator: /approve or /reject. From elsewhere: honed approve {each.id}'}"
            )

    def _decide(self, command: str, rest: str) -> None:
        if not self._waiting:
            raise InputError("Nothing is waiting in this chat. See honed approvals.")
        me, waiting = current_run().caller, self._waiting[0]
        # As with honed approve, whoever has a shell in the project is an operator.
        with caller(me.user, roles=[*me.roles, APPROVER], tenant=me.tenant):
            if command == "/reject":
                outcome = resuming.reject(waiting.id, rest, trust=self._trust)
            else:
                outcome = resuming.approve(waiting.id, edit_in(rest or None), trust=self._trust)
        outputs = outputs_of(self._program.tell(self._conversation, outcome) if self._stored else outcome)
        self._out.result(outputs, outputs["answer"])
        self._offer(outputs)
