"""What a turn knows of the conversation so far."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from honed.memory.filling import stated
from honed.memory.slots import Slots, merged
from honed.signatures.actions import Turn, Value

_ASKS = re.compile(r"[?？]\s*$|\b(?:please (?:give|provide|send|tell|enter|share)|I need your)\b[^.!]*\W*$", re.I)


class State(Value):
    slots: Slots = {}
    topic: str = ""
    """The last request, as it would read on its own."""
    route: str = ""
    """Where the last request went."""
    intent: str = ""
    draft: str = ""
    """The draft of the reply to the last message."""
    focus: str = ""
    """The slot that the last turn was about, which "it" would mean."""
    confirming: tuple[str, ...] = ()
    """The approvals that the last answer asked the user to confirm."""
    waiting: tuple[str, ...] = ()
    """The agent's runs that were paused when they were last heard of."""
    summary: str = ""
    summarised: int = 0
    """How many messages the summary covers."""


@dataclass(frozen=True)
class Conversation:
    state: State = field(default_factory=State)
    turns: Sequence[Turn] = ()
    """The messages after those that the summary covers."""

    @classmethod
    def of(cls, turns: Sequence[Turn]) -> Self:
        """From messages that the caller keeps. Those from `system` are taken as a summary, not as rules."""
        slots, last = Slots(), ""
        for each in turns:
            slots = merged(slots, stated(each.content, last, slots)) if each.role == "user" else slots
            last = _question(each)
        summary = " ".join(each.content for each in turns if each.role == "system")
        return cls(State(slots=slots, summary=summary), [each for each in turns if each.role != "system"])

    @property
    def sent(self) -> list[str]:
        """The drafts that a person has sent since the user's last message."""
        latest = itertools.takewhile(lambda turn: turn.role == "assistant", reversed(self.turns))
        return [turn.content for turn in latest if self.state.draft][::-1]

    @property
    def question(self) -> str:
        """The assistant's last message, if it asked something."""
        return _question(self.turns[-1]) if self.turns else ""


def _question(turn: Turn) -> str:
    return turn.content if turn.role == "assistant" and _ASKS.search(turn.content[-300:]) else ""
