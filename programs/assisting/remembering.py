"""What the assistant takes from a user's messages for later, and what it can tell back with no model."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import dspy

from honed.core.run import current_run
from honed.memory import slots
from honed.memory.filling import outright
from honed.memory.statements import FORGET, LONGEST_VALUE, statements
from honed.memory.words import content
from honed.models.embedded.encoders import Encoder
from honed.models.errors import ModelError
from honed.programs.acting.planner import is_embedded
from honed.programs.assisting.settings import MemorySettings
from honed.retrieval.sentences import sentences
from honed.signatures.conversing import ExtractFacts, Fact, Statement

if TYPE_CHECKING:
    from honed.memory.facts import Facts

_EVERYTHING = re.compile(r"\bwhat (?:all )?do you (?:know|remember) (?:about|of) me\b", re.IGNORECASE)
_ASKED_AS = {
    "home": r"where do i live",
    "workplace": r"where do i work",
    "job": r"what do i do for",
    "name": r"who am i",
    "allergy": r"what am i allergic",
    "prefers": r"what do i prefer",
    "likes": r"what do i like",
    "uses": r"(?:what|which)(?: \w+)? do i use\W*$",
}
_TELLING = frozenset(
    content("hi hello hey way btw fyi sorry actually correction wrong meant mean typo oops case need call name")
)
_STATING = frozenset(
    content("live moved based work speak allergic use switched prefer love enjoy hate longer remember keep mind forget")
)
_DENIES = re.compile(r"\bnot?\b", re.IGNORECASE)
_MOST_EXTRACTED = 5


class Remembering(dspy.Module):
    """Facts come from a user's own words only, never from a document, a tool or a reply."""

    def __init__(self, settings: MemorySettings, encoder: Encoder) -> None:
        self.settings, self.encoder = settings, encoder
        self.extract = dspy.Predict(ExtractFacts)
        self.extract.spare = True

    def facts(self, assistant: str) -> "Facts | None":
        """The current caller's. Nothing is remembered of a caller with no user."""
        from honed.memory.facts import Facts

        caller = current_run().caller
        return Facts(assistant, caller, self.encoder) if caller.user else None

    def learn(self, facts: "Facts", text: str, conversation: str | None) -> None:
        found = list(statements(text)) or [
            (each, text[: 5 * LONGEST_VALUE], 0.7) for each in self._extracted(facts, text)
        ]
        for said, source, confidence in found[: 2 * _MOST_EXTRACTED]:
            if FORGET.match(source):
                facts.erase(said.model_copy(update={"holds": False}))
            else:
                days = self.settings.keep_days
                facts.learn(said, source=source, conversation=conversation, confidence=confidence, days=days)

    def _extracted(self, facts: "Facts", text: str) -> Iterator[Statement]:
        """What a capable model finds where the patterns find nothing. A value has to stand in the message."""
        only_asks = all(text[start:end].endswith("?") for start, end in sentences(text))
        if is_embedded(self.extract) or only_asks or len(content(text)) < 2:
            return
        subjects = list(dict.fromkeys(each.subject for each in facts.current()))[-30:]
        with suppress(ModelError, dspy.AdapterParseError):
            for each in self.extract(message=text, known_subjects=subjects).facts[:_MOST_EXTRACTED]:
                if 0 < len(each.value.strip()) <= LONGEST_VALUE and each.value.casefold() in text.casefold():
                    yield each.model_copy(update={"subject": each.subject.lower()[:60] or "note"})


def told_back(text: str, known: slots.Slots, facts: Sequence[Fact]) -> str | None:
    """The answer to a message that only asks what the user has said before."""
    both = slots.merged(*({each.subject: each.value} for each in facts if each.kind != "note"), known, most=None)
    if _EVERYTHING.search(text):
        lines = dict.fromkeys([*map(str, facts), *(f"{name}: {value}" for name, value in known.items())])
        return "\n".join(["You have told me:", *(f"- {each}" for each in lines)]) if lines else "Nothing so far."
    for subject, pattern in _ASKED_AS.items():
        if re.search(rf"\b{pattern}", text, re.IGNORECASE) and (found := [f for f in facts if f.subject == subject]):
            return " ".join(f'You told me: "{each.source}"' if each.conversation else str(each) for each in found[-3:])
    return f"Your {name} is {both[name]}." if (name := slots.asked_for(text, both)) else None


def noted(text: str, stated: slots.Slots) -> str | None:
    """The answer to a message that only gives or corrects details. "Order 48213" alone may be a request."""
    left = set(content(text)) - set(content(" ".join([*stated, *stated.values(), *slots.values_in(text)]))) - _TELLING
    telling = any(outright(text)) or "name" in stated or not _TELLING.isdisjoint(content(text)) or _DENIES.search(text)
    if "?" in text or left or not (stated and telling):
        return None
    return f"Noted: {', and '.join(f'your {name} is {value}' for name, value in stated.items())}."


def acknowledged(text: str) -> str | None:
    """The answer to a message that says nothing but something to remember or to forget."""
    said = [each for each, _, _ in statements(text)]
    covered = set(content(" ".join(f"{each.subject} {each.value}" for each in said)))
    if "?" in text or not said or set(content(text)) - covered - _TELLING - _STATING:
        return None
    return "I have forgotten that." if FORGET.match(text) else "I'll remember that."
