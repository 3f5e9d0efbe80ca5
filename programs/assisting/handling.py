"""Giving a message, and what fits of its conversation, to each kind of program."""

import dspy

from honed.core.run import current_run
from honed.memory.context import assemble
from honed.models.errors import ModelError
from honed.models.window import window_of
from honed.programs.acting.planner import is_embedded
from honed.programs.agent import Agent
from honed.programs.assisting.cache import AnswerCache
from honed.programs.assisting.confirming import confirming
from honed.programs.assisting.directing import Direction
from honed.programs.assisting.follow_ups import Message, earlier, spelt_out
from honed.programs.assisting.releasing import Release
from honed.programs.assisting.small_talk import SmallTalk
from honed.programs.assisting.summarising import Summariser
from honed.programs.assisting.templates import filled
from honed.programs.assisting.thread import Thread
from honed.programs.interface import interface
from honed.programs.rag import Rag
from honed.signatures.values import Hit

NOT_FOUND = "I could not find that in my documents."
ESCALATED = "I have passed this to a person, with a summary."
_LISTED_HITS = 3


def answered(
    rag: Rag, cache: AnswerCache | None, message: Message, thread: Thread, release: Release
) -> dspy.Prediction:
    background = thread.background(message, sparing=is_embedded(rag.answer))

    def work() -> dspy.Prediction:
        with release.following_rag(rag):
            found = rag(question=message.whole, history=earlier(message), background=background)
        return found if found.abstained else release.guarded(found, grounded=True)

    # With no background, the prompt is the one that anyone else's question would get.
    if cache and thread.live and not (background or message.follows):
        return cache.answer(message.text, rag.search.index.snapshot, work)
    return work()


def acted(agent: Agent, message: Message, continues: bool, thread: Thread, release: Release) -> dspy.Prediction:
    if agent.decide.planner.guides(agent.decide.act):
        request = message.text if continues else spelt_out(message, thread.past, thread.known)
        history = list(thread.past.turns[-4:]) if continues else []
    else:
        request, window = message.text, window_of(agent.decide.act)
        tools = sorted((each.spec for each in agent.tools().tools.values()), key=lambda each: -len(str(each)))
        room = window.room(request=request, tools=tools[: agent.decide.planner.shortlist.value + 1])
        # The other half is for what the tools return, which outranks old turns.
        history = assemble(thread.background(message, sparing=False), (), room // 2, window.count)[0].history
    # The journal keeps the request, so a card number goes along only if some tool could take it.
    if not any("card" in name.lower() for each in agent.tools().tools.values() for name in each.spec.properties):
        request = release.guards.stored(request, kinds={"card"})
    outputs = agent(request=request, history=history)
    if confirming(outputs.approvals):
        # One question at a time: a yes must not leave an older write to be confirmed as well.
        thread.displace(agent.reject)
    return release.guarded(outputs, grounded=outputs.reason == "answered")


def talked(talk: SmallTalk, written: bool, message: Message, thread: Thread, release: Release) -> dspy.Prediction:
    try:
        with release.following(talk.write):
            outputs = talk(message=message.text, background=thread.background(message, sparing=False), written=written)
    except ModelError:
        if written or not thread.live:
            raise
        outputs = talk.listed(message.text)
    return release.guarded(outputs, grounded=False)


def escalated(
    summariser: Summariser, direction: Direction, message: Message, thread: Thread, release: Release
) -> dspy.Prediction:
    summary = release.guards.stored(summariser.handover(thread.past, message.text, thread.notes(message.text)))
    kept = None
    if thread.live:
        from honed.memory.escalations import escalate

        kept = escalate(thread.assistant, current_run().caller, thread.id, direction.intent, summary).id
    return filled(direction.route.template or ESCALATED, thread.known).copy(summary=summary, escalation=kept)


def delegated(program: dspy.Module, message: Message, thread: Thread, release: Release) -> dspy.Prediction:
    """For any program with one text to give it. If it takes a `history`, it reads the conversation for itself."""
    takes = interface(program)
    first = takes.required[0]
    if "history" in takes.inputs:
        given = program(**{first: message.text, "history": thread.background(message, sparing=False).history})
    else:
        given = program(**{first: spelt_out(message, thread.past, thread.known)})
    outputs = dict(given.items()) if hasattr(given, "items") else {"answer": given}
    if not isinstance(outputs.get("answer"), str):
        hits = [each for each in outputs.get("hits", ()) if isinstance(each, Hit)][:_LISTED_HITS]
        lines = [f"{each.title or each.doc_id} {each.url}".strip() for each in hits]
        fields = [f"{name}: {value}" for name, value in outputs.items() if name not in ("reasoning", "hits")]
        outputs["answer"] = "\n".join(lines or fields) or NOT_FOUND
    return release.guarded(dspy.Prediction(**outputs), grounded=False)
