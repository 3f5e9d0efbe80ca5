"""The second stage: a classifier, with a probability for each label and for being out of scope."""

import json
from collections.abc import Mapping, Sequence

import dspy
import numpy as np

from honed.core.knob import Knob
from honed.core.protocols import Weights
from honed.core.run import current_run
from honed.data.rows import folded
from honed.data.shapes import OUT_OF_SCOPE
from honed.models.embedded.batching import Lanes
from honed.models.embedded.encoders import Encoder
from honed.programs.base import Stage
from honed.programs.routing.calibration import Calibration, belonging, calibrate
from honed.programs.routing.doubts import Doubt, doubt_in, doubts
from honed.programs.routing.embedding import Candidates
from honed.programs.routing.intents import Intent
from honed.programs.routing.kernel import Kernel, Ridge
from honed.programs.routing.material import Material
from honed.programs.routing.nearest import Nearest, by_class
from honed.programs.routing.odds import shares
from honed.programs.routing.products import threads_for, times

SHOWN = 200
"""The characters of an example that are kept for a prompt."""

Scored = tuple[np.ndarray, np.ndarray]
"""A text's cosine with each anchor, and its score for each class."""

_SHARPNESS = 2.0
_UNTUNED = 5
"""One row in so many is kept from an encoder's tuning, since those that it has seen cannot calibrate it."""


class Head(Stage):
    """Label a text like its nearest example, or with a classifier trained on all of them."""

    def __init__(
        self, encoder: Encoder, intents: Mapping[str, Intent], listed: Sequence[str], *, keeps_texts: bool
    ) -> None:
        self.candidates = Candidates(encoder, tuple(listed))
        self.method = Knob("nearest", choices=("trained",))
        self.encoder = Knob(encoder.name, choices=self.candidates.choices, dear=True)
        self.tuned = Knob(False, choices=(True,), dear=True)
        self.characters = Knob(0.15, choices=(0.4, 0.0))
        self.ridge = Knob(0.1, choices=(0.5,))
        self.names = Knob(True, choices=(False,))
        self.intents, self.keeps_texts = dict(intents), keeps_texts
        self.weights = Weights()

    @property
    def weights(self) -> Weights:
        return self.__dict__["weights"]

    @weights.setter
    def weights(self, weights: Weights) -> None:
        """The weights say which encoders are needed. Those, and no others, become parts of the program."""
        self.embedder = weights.derived(self.candidates.open)
        self.encoders = self.embedder.encoders
        self.__dict__["weights"] = weights

    def fit(self, examples: Sequence[dspy.Example]) -> None:
        trained = self.method.value == "trained"
        material = Material.of(examples, self.intents, names=trained and self.names.value)
        texts, classes = material.texts, material.classes
        tuned_on = self.tuned.value & ((np.cumsum(material.real) % _UNTUNED > 0) | ~material.real)
        settings = self.characters.value, _SHARPNESS, self.ridge.value
        share = self.intents.get(OUT_OF_SCOPE, Intent()).share
        with threads_for(len(texts)):
            arrays, vectors = self.candidates.learn(self.encoder.value, texts, classes, tuned_on)
            model = Ridge(texts, vectors, classes, *settings) if trained else Nearest(vectors, classes)
            calibration, left_out = calibrate(model, material, vectors, ~tuned_on, share)
        arrays |= model.arrays() | calibration.arrays() | doubts(material, shares(left_out, calibration.shape))
        if self.keeps_texts:
            # A model is shown these whoever the caller is.
            private = {folded(each.text) for each in examples if each.get("private")}
            public = material.real & [folded(text) not in private for text in texts]
            shown = [" ".join(texts[at].split())[:SHOWN] if public[at] else "" for at in model.anchors]
            arrays["texts"] = np.frombuffer(json.dumps(shown).encode(), dtype=np.uint8)
        self.weights = Weights(labels=material.labels, **arrays)

    def quote(self, examples: Sequence[dspy.Example], fits: int) -> tuple[float, float]:
        """The seconds that its dear knobs would add to so many fits, and the least budget that they are meant for."""
        return self.candidates.quote(self.encoder.value, [each.text for each in examples], fits * self.tuned.value)

    def forward(self, text: str) -> dspy.Prediction:
        """`chances` has every label and `oos`, and adds up to 1."""
        weights, run = self._learned(), current_run()
        calibration = weights.derived(Calibration.load)
        # A compile reuses vectors through its own run, which another thread's batch would not see.
        alone = run.memo is not None
        cosines, scores = self._scored([text])[0] if alone else weights.derived(_batcher)((self, text), self, run)
        inside, outside = calibration.chances(scores, cosines)
        chances = dict(zip(self.labels, inside.tolist(), strict=True)) | {OUT_OF_SCOPE: outside}
        belongs = float(belonging(inside.max(), outside))
        # The baseline is the nearest example and nothing more, wherever there are examples of being out of scope.
        plain = "coefficients" not in weights and not calibration.inside.all()
        out = not calibration.inside[scores.argmax()] if plain else belongs < calibration.floor
        label = OUT_OF_SCOPE if out else self.labels[scores[calibration.inside].argmax()]
        return dspy.Prediction(label=label, belonging=belongs, chances=chances)

    @property
    def labels(self) -> list[str]:
        return self._learned().derived(_in_scope)

    def examples(self, text: str, labels: Sequence[str], count: int) -> dict[str, list[str]]:
        """Each label's messages that are most like the text."""
        weights, cosines, found = self._learned(), self._cosines([text])[0], {}
        texts = weights.derived(_texts)
        for label in labels:
            start, end = weights["starts"][np.searchsorted(weights["labels"], label) :][:2]
            found[label] = [*filter(None, (texts[start + at] for at in np.argsort(-cosines[start:end])))][:count]
        return found

    def doubt(self, text: str, label: str) -> Doubt | None:
        """For a row that it was fitted on, the label that the other rows make much likelier."""
        return doubt_in(self._learned(), text, label)

    def _learned(self) -> Weights:
        if not self.weights:
            self.fit([])
        return self.weights

    def _cosines(self, texts: Sequence[str]) -> np.ndarray:
        return times(np.vstack([self.embedder([text]) for text in texts]), self.weights["vectors"])

    def _scored(self, texts: Sequence[str]) -> list[Scored]:
        """Each text gets the very numbers that it would get alone."""
        weights, cosines = self.weights, self._cosines(texts)
        if "coefficients" in weights:
            scores = times(weights.derived(Kernel.load).given(texts, cosines), weights.derived(_by_label))
        else:
            scores = by_class(cosines, weights.derived(Calibration.load).starts)
        return list(zip(cosines, scores, strict=True))


def _batcher(weights: Weights) -> Lanes[tuple[Head, str], Scored]:
    """Messages that arrive together share one pass over the weights, which take longer to read than to multiply."""
    return Lanes(lambda asked: asked[0][0]._scored([text for _, text in asked]))


def _by_label(weights: Weights) -> np.ndarray:
    return np.ascontiguousarray(weights["coefficients"].T)


def _in_scope(weights: Weights) -> list[str]:
    return [label for label in weights["labels"].tolist() if label != OUT_OF_SCOPE]


def _texts(weights: Weights) -> list[str]:
    return json.loads(weights["texts"].tobytes())
