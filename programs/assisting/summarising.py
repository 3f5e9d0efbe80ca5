"""Summaries: of a conversation's older turns, and for the person who takes it over."""

from collections.abc import Sequence

import dspy

from honed.core.errors import describe
from honed.core.progress import log
from honed.core.words import one_line
from honed.data.personal import masked
from honed.memory.context import assemble
from honed.memory.state import Conversation
from honed.memory.words import content
from honed.models.errors import ModelError
from honed.models.window import window_of
from honed.programs.acting.planner import is_embedded
from honed.signatures.actions import Turn
from honed.signatures.conversing import Background, Summarise

RECENT, BATCH = 12, 8
"""Messages. The latest are kept whole, and older ones are summarised a batch at a time."""
LONGEST = 1000
_EACH, _JOINT = 160, " | "


class Summariser(dspy.Module):
    """A small model's summaries invent things, so for one the user's requests are quoted instead."""

    def __init__(self, hidden: frozenset[str]) -> None:
        """Those kinds of personal data are left out of a written summary, where they would have lost their cues."""
        self.hidden = hidden
        self.write = dspy.Predict(Summarise)
        self.write.spare = True

    def caught_up(self, past: Conversation) -> Conversation:
        """The conversation with no more than a batch of messages beyond the recent ones."""
        if len(past.turns) < RECENT + BATCH:
            return past
        older, state = past.turns[:-RECENT], past.state
        summary = self._summary(state.summary, older)
        changes = {"summary": summary, "summarised": state.summarised + len(older)}
        return Conversation(state.model_copy(update=changes), past.turns[-RECENT:])

    def handover(self, past: Conversation, text: str, notes: Sequence[str]) -> str:
        """What was asked and known stands in the user's own words, whatever a model makes of the rest."""
        before = self._summary(past.state.summary, past.turns) if past.turns or past.state.summary else ""
        last = [Turn(role="assistant", content=one_line(each.content, 2 * _EACH)) for each in past.turns[-1:]]
        lines = [
            f"Request: {one_line(text, LONGEST)}",
            *(each.removeprefix("my ") for each in notes),
            before and f"Before that: {before}",
        ]
        return "\n".join(filter(None, [*lines, *(f"Last reply: {each.content}" for each in last)]))

    def _summary(self, so_far: str, turns: Sequence[Turn]) -> str:
        if turns and not is_embedded(self.write):
            window = window_of(self.write)
            whole = Background(notes=(f"Earlier: {so_far}",) * bool(so_far), turns=tuple(turns))
            told, _ = assemble(whole, (), window.room(conversation="-"), window.count)
            try:
                if summary := self.write(conversation=masked(told.text, self.hidden)).summary.strip():
                    return one_line(summary, LONGEST)
            except (ModelError, dspy.AdapterParseError) as error:
                log.warning("The summary could not be written, so the requests are quoted: %s", describe(error)[:200])
        return _quoted(so_far, turns)


def _quoted(so_far: str, turns: Sequence[Turn]) -> str:
    """The first request, which is mostly why the user came, and as many of the latest as fit."""
    asked = (one_line(each.content, _EACH) for each in turns if each.role == "user" and len(content(each.content)) > 1)
    first, *rest = dict.fromkeys([*filter(None, so_far.split(_JOINT)), *asked]) or [""]
    while rest and len(_JOINT.join([first, *rest])) > LONGEST:
        rest.pop(0)
    return one_line(_JOINT.join([first, *rest]), LONGEST)
