"""The values of a conversation, and the prompts that an assistant has of its own."""

from datetime import datetime
from typing import Literal

import dspy

from honed.signatures.actions import Turn, Value
from honed.signatures.values import Citation

FactKind = Literal["profile", "preference", "note"]


class Background(Value):
    """What a prompt is told of the conversation."""

    notes: tuple[str, ...] = ()
    """The state of the task, its slots and recalled facts, the most needed first."""
    turns: tuple[Turn, ...] = ()
    summary: str = ""
    """Of the turns before those."""

    def __bool__(self) -> bool:
        return bool(self.notes or self.turns or self.summary)

    @property
    def history(self) -> list[Turn]:
        """The same as turns, of which the first may be from `system`."""
        known = "\n".join([*self.notes, *filter(None, [self.summary and f"Earlier: {self.summary}"])])
        return [*[Turn(role="system", content=known)] * bool(known), *self.turns]

    @property
    def text(self) -> str:
        return "\n".join(each.content if each.role == "system" else spoken(each) for each in self.history)


def spoken(turn: Turn) -> str:
    return f"{turn.role.capitalize()}: {turn.content}"


class Statement(Value):
    """Something that a user said about themselves."""

    kind: FactKind
    subject: str
    value: str
    holds: bool = True
    """False if they said that it no longer does."""


class Fact(Statement):
    id: str
    assistant: str
    source: str
    """The sentence that it was taken from, or `app`."""
    conversation: str | None
    time: datetime
    confidence: float
    importance: float
    expires: datetime | None
    superseded_by: str | None = None

    def __str__(self) -> str:
        return self.value if self.kind == "note" else f"{self.subject}: {self.value}"


class Escalation(Value):
    """A conversation that waits for a person."""

    id: str
    assistant: str
    user: str | None
    tenant: str | None
    conversation: str | None
    intent: str
    summary: str
    time: datetime


class Draft(Value):
    """A reply that a person has to send."""

    id: str
    assistant: str
    user: str | None
    roles: tuple[str, ...]
    tenant: str | None
    conversation: str | None
    time: datetime
    history: tuple[Turn, ...]
    """The last exchange, if the message follows from it."""
    message: str
    answer: str
    route: str
    intent: str
    citations: tuple[Citation, ...] = ()
    confirming: tuple[str, ...] = ()
    sent: str | None = None
    label: str | None = None
    """The person's correction of the intent."""


class Chat(dspy.Signature):
    """You are a friendly support assistant. Reply to the user's message in one or two sentences.
    State no fact that the conversation does not give, and never say that you have done or will do something."""

    conversation: str = dspy.InputField()
    message: str = dspy.InputField()
    answer: str = dspy.OutputField()


class Summarise(dspy.Signature):
    """Summarise the conversation in at most five sentences: what the user wants, what was tried, what is still open."""

    conversation: str = dspy.InputField()
    summary: str = dspy.OutputField()


class ExtractFacts(dspy.Signature):
    """List the lasting facts that the user states about themselves, such as their name, city or preferences.
    Leave out problems, requests and anything about other people. Copy each value word for word."""

    message: str = dspy.InputField()
    known_subjects: list[str] = dspy.InputField(desc="reuse one if the fact replaces it")
    facts: list[Statement] = dspy.OutputField()
