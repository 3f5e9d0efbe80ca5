"""What a turn knows of the conversation so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from honed.memory.slots import Slots, merged, stated
from honed.signatures.actions import Turn, Value


class State(Value):
    slots: Slots = {}
    topic: str = ""
    """The last request, as it would read on its own."""
    route: str = ""
    """Where the last request went."""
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
            slots = merged(slots, stated(each.content, last)) if each.role == "user" else slots
            last = each.content if each.role == "assistant" else ""
        summary = " ".join(each.content for each in turns if each.role == "system")
        return cls(State(slots=slots, summary=summary), [each for each in turns if each.role != "system"])

    @property
    def question(self) -> str:
        """The assistant's last message, if it asked something."""
        last = self.turns[-1] if self.turns else None
        return last.content if last and last.role == "assistant" and last.content.rstrip().endswith(("?", "？")) else ""
