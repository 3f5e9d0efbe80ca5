"""What the built-in guards share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import dspy

from honed.core.protocols import Finding, Place


@dataclass(frozen=True)
class About:
    """What is known about a text. All but `place` concern an answer."""

    place: Place = "incoming"
    prompts: Sequence[str] = ()
    evidence: Sequence[str] | None = None
    """None if the answer is not meant to rest on any."""
    said: str = ""
    """The user's own words in this conversation."""

    @property
    def known(self) -> str:
        """What the user has said or may be shown."""
        return "\n".join([*(self.evidence or ()), self.said])


class Detector(dspy.Module):
    """A guard. It is not a `Stage`, whose events would carry the very text that it is there to keep in."""

    name: str
    places: tuple[Place, ...]

    def forward(self, text: str, **about: Any) -> dspy.Prediction:
        return dspy.Prediction(findings=[Finding(self.name, *each) for each in self.detect(text, About(**about))])

    def detect(self, text: str, about: About) -> Iterable[tuple[str, int, int]]:
        """The kind, start and end of each finding."""
        raise NotImplementedError
