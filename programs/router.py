"""The routing program."""

from collections.abc import Sequence

import dspy
import numpy as np

from honed.core.errors import InputError
from honed.core.knob import Knob, Threshold
from honed.core.protocols import Weights
from honed.data.shapes import OUT_OF_SCOPE
from honed.models.embedded.encoders import Encoder
from honed.programs import kernel
from honed.programs.base import Stage, checked
from honed.signatures.programs import RouteMessage


class Head(Stage):
    """Label a text like its nearest example, or with a classifier trained on all of them."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.method = Knob("nearest", choices=("trained",))
        self.characters = Knob(0.3, choices=(0.15, 0.0, 0.5))
        self.sharpness = Knob(2.0, choices=(3.0, 1.0))
        self.ridge = Knob(0.1, choices=(0.03, 0.3))
        self.weights = Weights()

    def fit(self, examples: Sequence[dspy.Example]) -> None:
        texts = [example.text for example in examples]
        labels, classes = np.unique([example.label for example in examples], return_inverse=True)
        vectors = self.encoder.encode(texts)
        if self.method.value == "nearest":
            self.weights = Weights(labels=labels, vectors=vectors, classes=classes)
        else:
            settings = self.characters.value, self.sharpness.value, self.ridge.value
            self.weights = Weights(labels=labels, **kernel.train(texts, vectors, classes, *settings))

    def forward(self, text: str) -> dspy.Prediction:
        weights = self.weights
        if not weights:
            raise InputError("The router has not been trained. Compile it, or call router.head.fit(examples).")
        vectors = self.encoder.encode([text])
        if "classes" in weights:
            alike = weights["vectors"] @ vectors[0]
            best, confidence = weights["classes"][alike.argmax()], alike.max().clip(0, 1)
        else:
            scores = kernel.Kernel.load(weights)([text], vectors)[0] @ weights["coefficients"]
            best, confidence = scores.argmax(), kernel.probabilities(scores, float(weights["scale"])).max()
        return dspy.Prediction(label=str(weights["labels"][best]), confidence=round(float(confidence), 4))


class Router(Stage):
    """Say which of the labelled intents a message has, or that it is out of scope."""

    signature = RouteMessage

    def __init__(
        self, encoder: Encoder, intents: object = None, encoders: object = (), models_listed: bool = False
    ) -> None:
        self.head = Head(encoder)
        self.min_confidence = Threshold(0.0)

    @property
    def labels(self) -> list[str]:
        return self.head.weights["labels"].tolist()

    def chances(self, text: str) -> dict[str, float]:
        weights, vectors = self.head.weights, self.head.encoder.encode([text])
        if "classes" in weights:
            guess = self.head(text=text)
            return {guess.label: guess.confidence}
        scores = kernel.Kernel.load(weights)([text], vectors)[0] @ weights["coefficients"]
        return dict(
            zip(weights["labels"].tolist(), kernel.probabilities(scores, float(weights["scale"])).tolist(), strict=True)
        )

    def forward(self, text: str) -> dspy.Prediction:
        text = checked("text", text)
        if not text.strip():
            return dspy.Prediction(intent=OUT_OF_SCOPE, confidence=0.0)
        guess = self.head(text=text)
        intent = guess.label if self.min_confidence.passes(guess.confidence) else OUT_OF_SCOPE
        return dspy.Prediction(intent=intent, confidence=guess.confidence)
