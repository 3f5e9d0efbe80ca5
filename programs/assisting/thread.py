"""One turn's hold on the conversation: what is known at its start, and what is kept at its end."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any
from uuid import UUID

import dspy

from honed.core.errors import InputError
from honed.core.run import current_run, running
from honed.data.personal import find, mark
from honed.memory import slots
from honed.memory.filling import asked_about, stated
from honed.memory.state import Conversation, State
from honed.memory.words import content
from honed.programs.assisting.confirming import Approve, confirming, runs_of, shown_in, withdrawn
from honed.programs.assisting.follow_ups import LONGEST_TOPIC, Message
from honed.programs.assisting.remembering import Remembering
from honed.programs.base import checked, checked_list
from honed.programs.guards.screen import Guards
from honed.signatures.actions import Approval, Turn
from honed.signatures.conversing import Background
from honed.signatures.values import Citation
from honed.tools.rehearsal import current_rehearsal

if TYPE_CHECKING:
    from honed.memory.conversations import Kept
    from honed.memory.facts import Facts

LONGEST_ID = 200
_ASIDES = ("small_talk", "memory", "decline")


class Thread:
    """While a program is scored, nothing is written and no facts are recalled."""

    def __init__(self, assistant: str, conversation: Any, guards: Guards, memory: Remembering | None = None) -> None:
        self.assistant, self._guards, self._memory = assistant, guards, memory
        self.live = not current_rehearsal() and current_run().mode == "live"
        self.id: str | None = None
        self._kept: Kept | None = None
        self.stated: slots.Slots = {}
        """The slots that this turn's message fills."""
        if isinstance(conversation, str | int | UUID) and conversation != "":
            self.past = self._load(checked("conversation", str(conversation)))
        else:
            self.past = Conversation.of(self._screened(checked_list("conversation", conversation or [], Turn)))
        runs = runs_of(self.past.state.waiting)
        self.ended = [run.ending[1] for run in runs if run.ending]
        """The answers of the paused runs that have ended since the last turn."""
        self.paused = [run for run in runs if not run.ending]

    def hear(self, text: str) -> None:
        self.stated = stated(self._guards.stored(text), self.past.question, self.past.state.slots)

    @property
    def known(self) -> slots.Slots:
        return slots.merged(self.past.state.slots, self.stated)

    @cached_property
    def store(self) -> "Facts | None":
        return self._memory.facts(self.assistant) if self._memory and self.live else None

    def unconfirmed(self) -> tuple[list[Approval], bool]:
        """The writes that wait for the user, and whether they are what the user was last shown."""
        if not self._kept:
            return shown_in(self.past.turns, self.assistant) if self.live else [], True
        waiting = [each for run in self.paused if self.live for each in confirming(run.approvals())]
        return waiting, all(each.id in self.past.state.confirming for each in waiting)

    def withdraw(self, abandon: Approve | None = None) -> dspy.Prediction:
        """Take back the writes that wait for the user."""
        waiting, _ = self.unconfirmed()
        self.paused = [run for run in self.paused if run.run_id not in {each.run_id for each in waiting}]
        return withdrawn(waiting, abandon)

    def displace(self, abandon: Approve) -> None:
        """Take them back for a newer question. A half-done plan is undone, and the user is told."""
        ids = [*dict.fromkeys(each.run_id for each in self.unconfirmed()[0])]
        outputs = self.withdraw(abandon)
        # An undo that needs the user's yes would be a second question.
        while asked := confirming(outputs.get("approvals", ())):
            outputs = withdrawn(asked, abandon)
        for run in runs_of(ids):
            if not run.ending:
                self.paused.append(run)
            elif run.abandoned or run.deferred:
                self.ended.append(run.ending[1])

    def notes(self, text: str) -> list[str]:
        """The state of the task, the latest slot first. What the message itself says is not repeated."""
        calls = (", ".join(str(run.steps[at].action) for at in run.open) for run in self.paused)
        # The first person keeps the cue by which a name or a birthday is known to be personal.
        earlier = [f"my {name}: {value}" for name, value in reversed(self.known.items()) if value not in text]
        return [*(f"Waiting for approval: {each}" for each in calls), *earlier]

    def background(self, message: Message, *, sparing: bool) -> Background:
        """With `sparing`, only what the message points to, since a small model is led astray by the rest."""
        facts = self.store.recall(message.whole, self._memory.settings.recall) if self.store and self._memory else []
        notes = [*self.notes(message.text), *(f"{'my ' * (each.kind == 'profile')}{each}" for each in facts)]
        if not sparing:
            return Background(notes=tuple(notes), turns=tuple(self.past.turns), summary=self.past.state.summary)
        asked = set(content(message.whole))
        notes = [each for each in notes if asked.intersection(content(each))]
        return Background(notes=tuple(notes), turns=tuple(self.past.turns[-2:]) if message.topic else ())

    def said(self, text: str) -> str:
        """What the user has been told or has said, which an answer may repeat."""
        facts = self.store.current() if self.store else []
        earlier = [self.past.state.summary, *(each.content for each in self.past.turns), *map(str, facts)]
        return "\n".join([*earlier, *self.notes(text), text])

    def hold(self, message: Message, outputs: dspy.Prediction) -> str:
        """Keep the reply as a draft, and give its id."""
        from honed.memory.drafts import hold

        asks = [] if outputs.get("withheld") or "run_id" not in outputs else confirming(outputs.approvals)
        return hold(
            self.assistant,
            conversation=self.id,
            history=self.past.turns[-2:] if message.follows or self.past.question else (),
            message=self._guards.stored(message.text),
            answer=self._guards.stored(outputs.answer),
            route=outputs.route,
            intent=outputs.get("intent", outputs.route),
            citations=[each for each in outputs.get("citations") or () if isinstance(each, Citation)],
            confirming=[each.id for each in asks],
        ).id

    def keep(self, message: Message, outputs: dspy.Prediction, past: Conversation, draft: str = "") -> None:
        """`past` has any new summary. The answer of a `draft` joins the conversation only when it is sent."""
        text, answer, whole = map(self._guards.stored, (message.text, outputs.answer, message.whole))
        if self.store and self._memory:
            self._memory.learn(self.store, text, self.id)
        if not (self._kept and self.live):
            return
        aside = outputs.route in _ASIDES or message.topic or len(content(whole)) < 2
        over = {*self.past.state.waiting} - {run.run_id for run in self.paused}

        def change(state: State) -> State:
            newer = past.state if past.state.summarised > state.summarised else state
            changes = {"route": outputs.route, "intent": outputs.get("intent", ""), "draft": draft}
            changes |= {"summary": newer.summary, "summarised": newer.summarised}
            state = state.model_copy(update=changes | ({} if aside else {"topic": whole[:LONGEST_TOPIC], "focus": ""}))
            state = _after(state, outputs, self.stated, f"{text} {answer}", over)
            return state.model_copy(update={"confirming": ()}) if draft else state

        reply = [] if draft else [Turn(role="assistant", content=self._without_echoes(answer, text))]
        self._kept.append([Turn(role="user", content=text), *reply], change)

    def told(self, outputs: dspy.Prediction) -> None:
        turn = Turn(role="assistant", content=self._guards.stored(outputs.answer))
        if self._kept:
            self._kept.append([turn], lambda state: _after(state, outputs, {}, turn.content))

    def _without_echoes(self, answer: str, text: str) -> str:
        """A detail that only the user's cue shows to be personal must not outlive that cue in a reply."""
        kinds = self._guards.settings.redacted
        plain = {answer[start:end] for start, end, _ in find(answer, kinds)} | {*self.known.values()}
        for said in (*(each.content for each in self.past.turns if each.role == "user"), text):
            for start, end, kind in find(said, kinds):
                answer = answer if said[start:end] in plain else answer.replace(said[start:end], mark(kind))
        return answer

    def _load(self, name: str) -> Conversation:
        from honed.memory.conversations import Kept

        if len(name) > LONGEST_ID:
            raise InputError(f'"conversation" is an id of up to {LONGEST_ID} characters, or a list of turns.')
        self.id, self._kept = name, Kept(self.assistant, current_run().caller, name)
        past = self._kept.load()
        # Whatever becomes of this turn, it is the only one that can answer the last.
        if past.state.confirming and self.live:
            self._kept.append([], lambda state: state.model_copy(update={"confirming": ()}))
        return past

    def _screened(self, turns: Sequence[Turn]) -> list[Turn]:
        """Turns that an app has kept, as they would have been stored."""
        kept: list[Turn] = []
        with running(sink=None):
            for turn in turns:
                text = checked("conversation", turn.content)
                if turn.role != "user":
                    kept.append(Turn(role=turn.role, content=self._guards.material(text)))
                elif not (screened := self._guards.incoming(cued(text, Conversation(turns=kept[-1:])))).blocked:
                    kept.append(Turn(role="user", content=screened.text))
        return kept


def cued(text: str, past: Conversation) -> str:
    """A bare answer to "What is your password?" as a sentence, since it is by its cue that the guards know it."""
    if len(text.split()) > 6 or find(text) or not (name := asked_about(past.question)):
        return text
    # A cue may take more words than a slot's name has, as "date of birth" does.
    rest = past.question.rstrip("?.! ").rpartition(" your ")[2].split()
    bare = text.strip().removeprefix("it's ").removeprefix("It's ").removeprefix("it is ").removeprefix("It is ")
    names = [name, *(" ".join(rest[:words]) for words in (1, 2, 3))]
    return next((whole for each in names if find(whole := f"My {each} is {bare}")), text)


def _after(state: State, outputs: dspy.Prediction, given: slots.Slots, shown: str, over: Collection[str] = ()) -> State:
    """With the slots that the turn touched, of which the user has seen each, and what now waits."""
    run_id = outputs.get("run_id")
    for step in outputs.steps if run_id else ():
        made = stated(step.observation.text) if step.effect == "write" and step.succeeded else {}
        named = slots.merged(slots.in_arguments(step.action.arguments), made)
        given = slots.merged(given, {name: value for name, value in named.items() if value.lower() in shown.lower()})
    known = slots.merged(state.slots, given)
    waiting = [each for each in state.waiting if each != run_id and each not in over]
    waiting += [run_id] if run_id and outputs.status == "needs_approval" else []
    seen = run_id and not (outputs.get("withheld") or current_run().cancelled.is_set())
    changes = {
        "slots": known,
        "focus": next(reversed(known)) if given else state.focus,
        "confirming": tuple(each.id for each in confirming(outputs.approvals)) if seen else (),
        "waiting": tuple(waiting[-slots.MOST_SLOTS :]),
    }
    return state.model_copy(update=changes)
