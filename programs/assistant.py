"""The assistant: guards, then the router, then whichever program suits the message."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import dspy

from honed.core.errors import InputError, describe
from honed.core.progress import log
from honed.core.run import Event, listening
from honed.data.personal import find
from honed.models.embedded.encoders import Encoder
from honed.models.errors import ModelError
from honed.programs.acting.limits import RunLimits
from honed.programs.acting.rungs import ReflexionSetting, RungSetting
from honed.programs.agent import Agent
from honed.programs.assisting import handling
from honed.programs.assisting.cache import AnswerCache, SemanticCache
from honed.programs.assisting.consent import Consent
from honed.programs.assisting.directing import Direction, Director
from honed.programs.assisting.follow_ups import FollowUps, Message
from honed.programs.assisting.releasing import Release, turn_events
from honed.programs.assisting.remembering import Remembering, acknowledged, noted, told_back
from honed.programs.assisting.settings import BUILT_IN, UNANSWERED, Caching, MemorySettings, Route, Routes
from honed.programs.assisting.showing import DRAFTED, shown_approval, shown_outcome, unreasoned
from honed.programs.assisting.small_talk import SmallTalk
from honed.programs.assisting.summarising import Summariser
from honed.programs.assisting.templates import filled
from honed.programs.assisting.thread import Thread, cued
from honed.programs.base import Stage, checked
from honed.programs.guards.results import screened_tools
from honed.programs.guards.screen import Guards
from honed.programs.guards.settings import GuardSettings
from honed.programs.interface import interface
from honed.programs.rag import Rag
from honed.programs.router import Router
from honed.programs.routing.intents import Intent
from honed.programs.search import Search
from honed.programs.sql import Sql
from honed.programs.teams.settings import TeamSettings
from honed.retrieval.index import Index
from honed.signatures.actions import Approval, Turn
from honed.signatures.programs import Assist
from honed.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from honed.tools.sql.database import Database

DECLINED = "I cannot help with that."
OFFER = "If you would like a person to look at it, just ask."
FAILED = "I could not answer, because the language model failed. Please try again later."


class Assistant(Stage):
    """Hold a conversation: answer from documents, act with tools, or hand over to a person."""

    signature = Assist
    redacts = True

    def __init__(
        self,
        encoder: Encoder | None = None,
        index: Index | None = None,
        tools: Toolbox | Iterable[Any] | None = None,
        *,
        database: "Database | None" = None,
        routes: Mapping[str, Route] = {},
        programs: Mapping[str, dspy.Module] = {},
        guards: GuardSettings | None = None,
        memory: MemorySettings | None = None,
        cache: Caching = "exact",
        drafts: bool = False,
        intents: Mapping[str, Intent] = {},
        encoders: Sequence[str] = (),
        models_listed: bool = False,
        remote_models: bool = False,
        limits: RunLimits | None = None,
        first_tool: str | None = None,
        rung: RungSetting = "auto",
        chain: Sequence[str] = (),
        reflexion: ReflexionSetting = "auto",
        team: TeamSettings | None = None,
    ) -> None:
        """`programs` are the modules that routes name as `module:Class`."""
        encoder = encoder or Encoder()
        self.known_as = "assistant"
        self.routes = Routes(routes, corpus=index is not None, tools=tools is not None, database=database is not None)
        self.guards = screen = Guards(guards or GuardSettings())
        personal = screen.settings.kinds("redact", "hash", "block")
        self.hide = partial(find, kinds=personal) if personal else None
        self.follow_ups, self.director = FollowUps(encoder), Director(self.routes)
        self.router = Router(encoder, intents, encoders, models_listed)
        self.rag = (
            Rag(index, screen=lambda text: "" if screen.planted(text) else screen.material(text)) if index else None
        )
        self.search = Search(index) if index and self.routes.uses("search") else None
        self.sql = Sql(database, encoder, remote_models, models_listed) if database else None
        self.agent = None
        if tools is not None:
            # Too few of an assistant's rows reach its agent for a tie to show that a lower rung would do.
            way: dict[str, Any] = {"rung": "loop" if rung == "auto" else rung, "reflexion": reflexion is True}
            self.agent = Agent(
                screened_tools(tools, screen),
                index,
                encoder,
                limits=limits,
                first_tool=first_tool,
                chain=chain,
                team=team,
                **way,
            )
            self.agent.origin = {"name": self.known_as}
        self.consent, self.drafts = Consent(self.agent), drafts
        self.talk, self.summarise = SmallTalk(encoder, always_written=self.routes.uses("chat")), Summariser(personal)
        self.memory = Remembering(memory, encoder) if memory else None
        self.cache = {"exact": AnswerCache(), "semantic": SemanticCache(encoder), "off": None}[cache]
        for target, program in programs.items():
            self._adopt(Route(to=target), program)

    def forward(self, text: str, conversation: str | list[Turn] | None = None) -> dspy.Prediction:
        thread = Thread(self.known_as, conversation, self.guards, self.memory)
        with listening() as heard:
            screened = self.guards.incoming(cued(checked("text", text), thread.past))
            release = Release(self.guards, self, heard, lambda: thread.said(screened.text), early=not self.drafts)
            if screened.blocked:
                # It is not kept, so that it reaches no later prompt either.
                outputs = dspy.Prediction(answer=screened.text, route="blocked")
                release.finish(outputs.answer)
            else:
                outputs = self._replied(screened.text, thread, release)
        fired = list(dict.fromkeys(each.name for each in heard if each.kind == "guard"))
        first = {"answer": "", "route": "", "intent": outputs.route, "confidence": 1.0, "guards": fired}
        return dspy.Prediction(**first | dict(outputs.items()) | {"guards": fired})

    def stream(self, text: str, conversation: str | list[Turn] | None = None) -> Iterator[Event | dspy.Prediction]:
        """The turn's `text`, `tool` and `guard` events as they happen, and then its outputs. Closing it cancels."""
        return turn_events(lambda: self(text=text, conversation=conversation), lambda: self.disarm(conversation))

    def tell(self, conversation: str | None, outcome: dspy.Prediction) -> dspy.Prediction:
        """How a run went on, as the output guards pass it. The conversation's next reply does not repeat it.

        In draft mode it has none of the model's words. They join the conversation's next draft.
        """
        thread = Thread(self.known_as, None if self.drafts else conversation, self.guards)
        return shown_outcome(self, self.guards, thread, outcome, drafts=self.drafts)

    def show(self, waiting: Approval) -> Approval:
        """A waiting write, as the user who asked for it may see it."""
        return unreasoned(waiting) if self.drafts else shown_approval(self, self.guards, waiting)

    def disarm(self, conversation: Any) -> None:
        """For a reply that the user never saw: its question can no longer be answered with a yes."""
        Thread(self.known_as, conversation, self.guards)

    def _replied(self, text: str, thread: Thread, release: Release) -> dspy.Prediction:
        thread.hear(text)
        message = Message(text, text)
        try:
            if outputs := self.consent.decided(text, thread):
                outputs = release.guarded(outputs, grounded=False).copy(route="agent")
            elif not (outputs := self._remembered(text, thread)):
                outputs = self._routed(message := self.follow_ups.read(text, thread.past), thread, release)
        except (ModelError, dspy.AdapterParseError) as error:
            if not thread.live:
                raise
            log.warning("The model failed: %s", describe(error)[:500])
            outputs = dspy.Prediction(answer=FAILED, route="failed", error=describe(error)[:500])
        ended = (release.guarded(dspy.Prediction(answer=each), grounded=False).answer for each in thread.ended)
        outputs.answer = "\n\n".join([outputs.answer, *(f"On your earlier request: {each}" for each in ended)])
        # A template was approved when it was written.
        draft = thread.hold(message, outputs) if self.drafts and thread.live and outputs.route != "template" else ""
        shown = dspy.Prediction(answer=DRAFTED, route=outputs.route, draft=draft) if draft else outputs
        release.finish(shown.answer)
        past = self.summarise.caught_up(thread.past) if thread.id and thread.live else thread.past
        thread.keep(message, outputs, past, draft)
        if not thread.live:
            # A metric reads the steps.
            return shown
        return release.cleared(shown).copy(**({"sent": thread.past.sent} if self.drafts else {}))

    def _remembered(self, text: str, thread: Thread) -> dspy.Prediction | None:
        """A detail that is asked for again, or only given."""
        answer = told_back(text, thread.known, thread.store.current() if thread.store else [])
        if not (answer or self.director.asker(self.router, thread.past)):
            answer = noted(self.guards.stored(text), thread.stated)
        return dspy.Prediction(answer=answer, route="memory") if answer else None

    def _routed(self, message: Message, thread: Thread, release: Release) -> dspy.Prediction:
        direction = self.director.direct(self.router, message, thread.past)
        passive = direction.route.to in ("rag", "small_talk", "decline")
        if passive and thread.store and (answer := acknowledged(message.text)):
            return dspy.Prediction(answer=answer, route="memory")
        outputs = self._handled(direction, DECLINED, message, thread, release)
        if outputs.get("abstained"):
            onward = Direction(self.routes.of(UNANSWERED), direction.intent, direction.confidence)
            second = self._handled(onward, handling.NOT_FOUND, message, thread, release)
            outputs = outputs.copy(
                **dict(second.items()) | ({"route": outputs.route} if second.route == "decline" else {})
            )
        return outputs.copy(intent=direction.intent, confidence=direction.confidence)

    def _handled(
        self, direction: Direction, refusal: str, message: Message, thread: Thread, release: Release
    ) -> dspy.Prediction:
        route = direction.route
        if route.to == "rag" and self.rag:
            outputs = handling.answered(self.rag, self.cache, message, thread, release)
        elif route.to == "agent" and self.agent:
            outputs = handling.acted(self.agent, message, direction.continues, thread, release)
        elif route.to in ("small_talk", "chat"):
            outputs = handling.talked(self.talk, route.to == "chat", message, thread, release)
        elif route.to == "escalate":
            outputs = handling.escalated(self.summarise, direction, message, thread, release)
        elif route.to in ("decline", "template"):
            outputs = filled(route.template or f"{refusal} {OFFER}", thread.known)
        else:
            outputs = handling.delegated(getattr(self, route.name), message, thread, release)
        return outputs.copy(route=route.name)

    def _adopt(self, route: Route, program: dspy.Module) -> None:
        if hasattr(self, route.name) or route.name in (*BUILT_IN, "template", "blocked", "failed"):
            raise InputError(f'routes: the assistant has a "{route.name}" already. Give {route.to} another name.')
        if len(interface(program).required) != 1:
            raise InputError(f"routes: {route.to} has to take one required input, which is given the message.")
        setattr(self, route.name, program)
