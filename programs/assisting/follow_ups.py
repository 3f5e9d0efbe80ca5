"""Reading a message in the light of the conversation."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import dspy

from honed.core.knob import Knob
from honed.memory import slots
from honed.memory.filling import stated
from honed.memory.state import Conversation
from honed.memory.words import AUXILIARIES, PREPOSITIONS, QUESTION_WORDS, content
from honed.models.embedded.encoders import Encoder
from honed.programs.querying import rewritten
from honed.signatures.actions import Turn
from honed.signatures.prompts import RewriteFollowUp

LONGEST_TOPIC = 400

_LEAD = re.compile(r"\W*(?:(?:ok|okay|thanks|great|right|so|oh)\W+)*", re.IGNORECASE)
_ELLIPSIS = re.compile(r"(?:(?:and |but )?(?:what|how) about|and also|and|same(?: thing)?(?= for )) (.+?)\W*$", re.I)
_POINTER = re.compile(
    r"\b(?:[Ii]t|[Ii]ts|[Tt]hey|them|their|those|s?he|him|his|her|(?<!no )(?<!any )ones?(?= *(?:[?.!]|$)))\b(?!')"
    r"|\b(?:that|this|there|these)\b(?= *(?:[?.!,]|$)| (?:one|for|to|on|in|with|is|please)\b)"
    r"|(?:(?<=\b[Ii]s )|(?<=\b[Dd]oes )|(?<=\b[Ww]ill ))(?:that|this)\b"
)
_EMPTY_IT = re.compile(r"\bit (?:\w+ ){1,2}(?:to|if|that)\b|\bit take for\b|\btime is it\b", re.IGNORECASE)
_OWN_SUBJECT = re.compile(r"\b(?:my|our|the|an?) \w+|[,.;?]\s+\w|\w (?:but|and) ", re.IGNORECASE)
_PART_OF = re.compile(r"\b(?:the|an?) \w+ (?:of |for |on )?$", re.IGNORECASE)
"""As in "the status of it" and "a new one", where the noun is no subject of the message's own."""
_NEGATED = re.compile(r"\b(?:not|no|never|except)\b|n['’]t", re.IGNORECASE)
_REQUEST = re.compile(r"\W*(?:please|(?:can|could|will|would) you)\b", re.IGNORECASE)
_ALIKE, _PLAINLY_ALIKE = 0.3, 0.6


@dataclass(frozen=True)
class Message:
    text: str
    whole: str
    """The request as it would read on its own, as far as that can be worked out."""
    topic: str = ""
    """The earlier request, if the message still cannot be understood without it."""

    @property
    def follows(self) -> bool:
        return bool(self.topic) or self.whole != self.text


class FollowUps(dspy.Module):
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.method: Knob[Literal["cues", "short", "rewrite", "ignore"]] = Knob(
            "cues", choices=("short", "rewrite", "ignore")
        )
        self.rewrite = dspy.Predict(RewriteFollowUp)
        self.rewrite.spare = True

    def read(self, text: str, past: Conversation) -> Message:
        method, topic = self.method.value, past.state.topic or self._topic_of(past)
        if not topic or method == "ignore":
            return Message(text, text)
        if method == "rewrite" and (whole := rewritten(self.rewrite, text, past.turns)):
            return Message(text, whole)
        message = self._by_cues(text, topic)
        if method == "short" and not message.follows and len(text) < 40:
            return replace(message, topic=topic)
        return message

    def _by_cues(self, text: str, topic: str) -> Message:
        rest = text[len(lead[0]) :] if (lead := _LEAD.match(text)) else text
        if len(rest) > LONGEST_TOPIC or not rest:
            return Message(text, text)
        if (match := _ELLIPSIS.match(rest)) and (whole := self._completed(topic, match[1])):
            return Message(text, whole)
        pointer = _POINTER.search(rest)
        points = pointer and not _OWN_SUBJECT.search(_PART_OF.sub("", rest[: pointer.start()]))
        bare = len(content(rest)) <= 1 and bool(QUESTION_WORDS.intersection(re.findall(r"\w+", rest.lower())[:2]))
        bare = bare and len(rest.split()) <= 3 and not re.search(r"\b(?:you|I|my)\b", rest)
        if bare or (points and len(content(rest)) <= 4 and not _EMPTY_IT.search(rest)):
            return Message(text, text, topic)
        return Message(text, text)

    def _completed(self, topic: str, fragment: str) -> str | None:
        """A request to act is only ever repeated for another identifier, as any other change may reverse it."""
        words, old, new = fragment.lower().split(), slots.values_in(topic), slots.values_in(fragment)
        if not 0 < len(words) <= 7 or _NEGATED.search(fragment):
            return None
        if old:
            same = len(new) == 1 and set(content(fragment)) <= set(content(f"{topic} {new[0]}"))
            return new[0].join(topic.rsplit(old[-1], 1)) if same else None
        asks = topic.endswith("?") or topic.lower().split()[0] in AUXILIARIES | QUESTION_WORDS
        if not asks or _REQUEST.match(topic):
            return None
        if words[0] in ("if", "when"):
            return f"{topic.rstrip('?.! ')} {fragment}?"
        return (
            None if {*words[:2]} & (AUXILIARIES | QUESTION_WORDS | {"i", "it"}) else self._substituted(topic, fragment)
        )

    def _substituted(self, topic: str, fragment: str) -> str:
        """The earlier question with the fragment in the place of what is most like it: "on a Mac" for "on Windows"."""
        words, new = list(re.finditer(r"[\w'-]+", topic)), fragment.split()
        while len(new) > 1 and not content(new[0]):
            new.pop(0)
        runs = (words[at:end] for at in range(len(words)) for end in range(at + 1, min(at + 3, len(words)) + 1))
        spans = [(run[0].start(), run[-1].end()) for run in runs if all(content(each[0]) for each in run)][:60]
        if len(new) > 1 and (same := [s for s in spans if content(topic[s[0] : s[1]])[-1:] == content(new[-1])]):
            return f"{topic[: same[0][0]]}{' '.join(new)}{topic[same[0][1] :]}"
        vectors = self.encoder.encode([" ".join(new), *(topic[start:end] for start, end in spans)])
        alike, opening = vectors[1:] @ vectors[0], fragment.split()[0].lower()
        phrase = re.search(rf"\b{opening} (?:[\w'-]+ ?){{1,3}}(?=\W*$)", topic) if opening in PREPOSITIONS else None
        if phrase and alike.max(initial=0) < _PLAINLY_ALIKE:
            return f"{topic[: phrase.start()]}{fragment}{topic[phrase.end() :]}"
        # A request with so few words has only its subject to change.
        if spans and (alike.max() >= _ALIKE or (len(content(topic)) <= 2 and opening not in PREPOSITIONS)):
            start, end = spans[int(alike.argmax())]
            return f"{topic[:start]}{' '.join(new)}{topic[end:]}"
        return f"{topic.rstrip('?.! ')} {'' if opening in PREPOSITIONS else 'for '}{fragment}?"

    def _topic_of(self, past: Conversation) -> str:
        """For a conversation that the caller keeps, which has no stored state."""
        topic = ""
        for turn in [each for each in past.turns if each.role == "user"][-4:]:
            message = self._by_cues(turn.content, topic) if topic else Message(turn.content, turn.content)
            if not message.topic and len(content(message.whole)) > 1:
                topic = message.whole[:LONGEST_TOPIC]
        return topic


def spelt_out(message: Message, past: Conversation, known: slots.Slots) -> str:
    """The request with the values that it only points to, for a model too small to look them up."""
    named = slots.spelt_out(message.whole, known)
    focus = past.state.focus or next(reversed(stated(message.topic)), "")
    if named != message.whole or not message.topic or _NEGATED.search(named) or slots.values_in(named):
        return named
    pointer = _POINTER.search(named)
    if pointer and focus in known:
        return f"{named[: pointer.start()]}{focus.split()[0]} {known[focus]}{named[pointer.end() :]}"
    return f"{message.topic} {named}"


def earlier(message: Message) -> list[Turn]:
    return [Turn(role="user", content=message.topic)] if message.topic else []
