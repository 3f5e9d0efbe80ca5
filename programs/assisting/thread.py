"""One turn's hold on the conversation: what is known at its start, and what is kept at its end."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import dspy

from honed.core.errors import InputError
from honed.core.run import current_run
from honed.memory import slots
from honed.memory.state import Conversation, State
from honed.memory.words import content
from honed.programs.assisting.confirming import confirming, news
from honed.programs.assisting.follow_ups import LONGEST_TOPIC, Message
from honed.programs.assisting.remembering import Remembering
from honed.programs.base import checked, checked_list
from honed.signatures.actions import Turn
from honed.signatures.conversing import Background, Fact
from honed.tools.rehearsal import current_rehearsal

if TYPE_CHECKING:
    from honed.memory.conversations import Kept
    from honed.memory.facts import Facts

LONGEST_ID = 200
_ASIDES = ("small_talk", "memory", "decline")


class Thread:
    """While a program is scored, nothing is written and no facts are recalled."""

    def __init__(self, assistant: str, conversation: Any, memory: Remembering | None) -> None:
        self.assistant, self._memory = assistant, memory
        self.live = not current_rehearsal() and current_run().mode == "live"
        self.id: str | None = None
        self._kept: Kept | None = None
        if isinstance(conversation, str | int) and conversation != "":
            from honed.memory import conversations

            self.id = checked("conversation", str(conversation))
            if len(self.id) > LONGEST_ID:
                raise InputError(f'"conversation" is an id of up to {LONGEST_ID} characters, or a list of turns.')
            self._kept = conversations.Kept(assistant, current_run().caller, self.id)
            self.past = self._kept.load()
        else:
            turns = checked_list("conversation", conversation or [], Turn)
            self.past = Conversation.of([Turn(role=t.role, content=checked("conversation", t.content)) for t in turns])
        self.ended, self._waiting = news(self.past.state.waiting)

    @cached_property
    def store(self) -> "Facts | None":
        return self._memory.facts(self.assistant) if self._memory and self.live else None

    def stated(self, text: str) -> slots.Slots:
        return slots.stated(text, self.past.question)

    def known(self, text: str) -> slots.Slots:
        return slots.merged(self.past.state.slots, self.stated(text))

    def notes(self, text: str) -> list[str]:
        """The state of the task, the latest slot first. What the message itself says is not repeated."""
        # The first person keeps the cue by which a name or a birthday is known to be personal.
        earlier = [f"my {name}: {value}" for name, value in reversed(self.known(text).items()) if value not in text]
        return [*(f"Waiting for approval: {call}" for call in self._waiting.values()), *earlier]

    def facts(self, text: str) -> Sequence[Fact]:
        return self.store.recall(text, self._memory.settings.recall) if self.store and self._memory else []

    def background(self, message: Message, *, sparing: bool) -> Background:
        """With `sparing`, only what the message points to, since a small model is led astray by the rest."""
        facts = (f"{'my ' * (each.kind == 'profile')}{each}" for each in self.facts(message.whole))
        notes, past = [*self.notes(message.text), *facts], self.past
        if not sparing:
            return Background(notes=tuple(notes), turns=tuple(past.turns), summary=past.state.summary)
        asked = set(content(message.whole))
        notes = [each for each in notes if asked.intersection(content(each))]
        return Background(notes=tuple(notes), turns=tuple(past.turns[-2:]) if message.topic else ())

    def said(self, text: str) -> str:
        """What the user has been told or has said, which an answer may repeat."""
        facts = self.store.current() if self.store else []
        earlier = [self.past.state.summary, *(each.content for each in self.past.turns), *map(str, facts)]
        return "\n".join([*earlier, *self.notes(text), text])

    def keep(self, message: Message, text: str, answer: str, outputs: dspy.Prediction, past: Conversation) -> None:
        """`text` and `answer` are as they may be stored, and `past` has any new summary."""
        if self.store and self._memory:
            self._memory.learn(self.store, text, self.id)
        if not (self._kept and self.live):
            return
        aside = outputs.route in _ASIDES or message.topic or len(content(message.whole)) < 2
        topic = (message.whole if text == message.text else text)[:LONGEST_TOPIC]

        def change(state: State) -> State:
            newer = past.state if past.state.summarised > state.summarised else state
            changes = {"route": outputs.route, "summary": newer.summary, "summarised": newer.summarised}
            state = state.model_copy(update=changes | ({} if aside else {"topic": topic, "focus": ""}))
            ended = {*self.past.state.waiting} - self._waiting.keys()
            return _after(state, outputs, self.stated(text), f"{text} {answer}", ended)

        self._kept.append([Turn(role="user", content=text), Turn(role="assistant", content=answer)], change)

    def told(self, answer: str, outputs: dspy.Prediction) -> None:
        if self._kept:
            self._kept.append(
                [Turn(role="assistant", content=answer)], lambda state: _after(state, outputs, {}, answer)
            )


def _after(
    state: State, outputs: dspy.Prediction, stated: slots.Slots, shown: str, ended: Collection[str] = ()
) -> State:
    """With the slots that the turn touched, of which the user has seen each, and what now waits."""
    run_id = outputs.get("run_id")
    for step in outputs.steps if run_id else ():
        made = slots.stated(step.observation.text) if step.effect == "write" and step.succeeded else {}
        named = slots.merged(slots.in_arguments(step.action.arguments), made)
        stated = slots.merged(stated, {name: value for name, value in named.items() if value.lower() in shown.lower()})
    known = slots.merged(state.slots, stated)
    waiting = [each for each in state.waiting if each != run_id and each not in ended]
    waiting += [run_id] if run_id and outputs.status == "needs_approval" else []
    changes = {
        "slots": known,
        "focus": next(reversed(known)) if stated else state.focus,
        "confirming": () if outputs.get("withheld") or not run_id else confirming(outputs),
        "waiting": tuple(waiting[-slots.MOST_SLOTS :]),
    }
    return state.model_copy(update=changes)
