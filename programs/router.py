"""The routing program."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import dspy

from honed.core.knob import Threshold
from honed.data.shapes import OUT_OF_SCOPE
from honed.models.embedded.encoders import Encoder
from honed.programs.base import Stage, checked
from honed.programs.routing.chooser import Chooser
from honed.programs.routing.head import Head
from honed.programs.routing.intents import read_intents
from honed.programs.routing.rules import Rules
from honed.signatures.programs import RouteMessage


class Router(Stage):
    """Say which intent a message has, or that it is out of scope: by rules, a classifier, or a language model.

    `confidence` is the probability that `intent` is right, for `oos` as for any other.
    """

    signature = RouteMessage

    def __init__(
        self,
        encoder: Encoder,
        intents: Mapping[str, Any] = MappingProxyType({}),
        encoders: Sequence[str] = (),
        models_listed: bool = False,
    ) -> None:
        told = read_intents(intents)
        self.rules = Rules(told) if any(each.keywords or each.patterns for each in told.values()) else None
        self.head = Head(encoder, told, encoders, keeps_texts=models_listed)
        self.chooser = Chooser(told) if models_listed else None
        self.min_confidence = Threshold(0.0)

    def forward(self, text: str) -> dspy.Prediction:
        if not (text := checked("text", text)).strip():
            return _routed(OUT_OF_SCOPE, 1.0)
        ruled = self._ruled(text)
        if len(ruled) == 1:
            return _routed(*ruled.popitem())
        guess = self.head(text=text)
        label, chances = guess.label, guess.chances
        if ruled:
            label = max(ruled, key=lambda each: chances.get(each, 0.0))
            return _routed(label, max(chances.get(label, 0.0), ruled[label] / len(ruled)))
        if self.chooser and not self.chooser.ask_below.passes(chances[label]):
            likeliest = sorted(self.head.labels, key=chances.__getitem__, reverse=True)[: self.chooser.labels.value]
            examples = self.head.examples(text, likeliest, self.chooser.examples.value)
            if chosen := self.chooser(text=text, examples=examples).label:
                # The stage is kept only where it is right more often than the classifier, so this errs low.
                return _routed(chosen, chances[label])
        if label != OUT_OF_SCOPE and not self.min_confidence.passes(guess.belonging):
            label = OUT_OF_SCOPE
        return _routed(label, chances[label])

    def chances(self, text: str) -> dict[str, float]:
        """The classifier's probability for each label and for `oos`. They add up to 1."""
        if not (text := checked("text", text)).strip():
            return dict.fromkeys(self.labels, 0.0) | {OUT_OF_SCOPE: 1.0}
        return self.head(text=text).chances

    @property
    def labels(self) -> list[str]:
        """Without `oos`."""
        return list(self.head.labels)

    def fit(self, examples: Sequence[dspy.Example]) -> None:
        """Learn from examples with a `text` and a `label`, under the present knobs."""
        for part in filter(None, [self.rules, self.head]):
            part.fit(examples)

    def notes(self) -> list[str]:
        """What a compile's report should say about the stages."""
        notes = self.rules.notes() if self.rules else []
        if self.chooser and self.chooser.ask_below.value <= 0:
            notes.append("No language model was shown to beat the router's classifier, so the router asks none.")
        return notes

    def _ruled(self, text: str) -> dict[str, float]:
        """The labels whose rules match, spelt as the rows spell them."""
        if not self.rules or not (matches := self.rules(text=text).matches):
            return {}
        spelled = {label.casefold(): label for label in self.head.labels}
        return {spelled.get(label.casefold(), label): sure for label, sure in matches.items()}


def _routed(intent: str, confidence: float) -> dspy.Prediction:
    return dspy.Prediction(intent=intent, confidence=round(confidence, 4))
