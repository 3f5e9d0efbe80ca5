import dspy
import numpy as np
import pytest

from honed import HonedError
from honed.core.protocols import Weights
from honed.models.embedded.encoders import Encoder
from honed.programs import kernel
from honed.programs.router import Router

EXAMPLES = {
    "printing": ["the printer is jammed", "out of toner again", "I can't print", "my print job is stuck"],
    "network": ["wifi keeps dropping", "no internet at my desk", "the vpn won't connect", "the network is slow"],
}


@pytest.fixture(params=["nearest", "trained"])
def router(request):
    made = Router(Encoder())
    made.head.method.value = request.param
    made.head.fit([dspy.Example(text=text, label=label) for label, texts in EXAMPLES.items() for text in texts])
    return made


def test_a_message_goes_to_its_label_and_an_unrelated_one_is_less_sure(router):
    near, far = router(text="paper jam in the printer"), router(text="a recipe for leek soup")
    assert near.intent == "printing"
    assert 0 <= far.confidence < near.confidence <= 1

    router.min_confidence.value = (far.confidence + near.confidence) / 2
    assert router(text="a recipe for leek soup").intent == "oos"


@pytest.mark.parametrize("text", ["", " \n"])
def test_a_blank_message_is_out_of_scope(router, text):
    assert router(text=text).intent == "oos"


@pytest.mark.parametrize("text", ["?", "印刷", "\u200b", "\ud83d"])
def test_odd_text_still_gets_a_confidence(router, text):
    assert 0 <= router(text=text).confidence <= 1


def test_an_untrained_router_says_so():
    with pytest.raises(HonedError, match="not been trained"):
        Router(Encoder())(text="hi")


@pytest.mark.parametrize("exact_rows", [10_000, 100], ids=["exact", "anchored"])
def test_the_classifier_is_accurate_and_calibrated_with_or_without_anchors(monkeypatch, exact_rows):
    monkeypatch.setattr(kernel, "EXACT_ROWS", exact_rows)
    monkeypatch.setattr(kernel, "ANCHORS", 100)
    random = np.random.default_rng(0)
    classes = random.integers(5, size=1600)
    vectors = (np.eye(16)[classes] + random.normal(0, 0.35, (1600, 16))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    texts = [f"message {number}" for number in random.integers(50, size=1600)]

    weights = Weights(**kernel.train(texts[:800], vectors[:800], classes[:800], 0.3, 2.0, 0.1))
    scores = kernel.Kernel.load(weights)(texts[800:], vectors[800:]) @ weights["coefficients"]
    accuracy = (scores.argmax(axis=1) == classes[800:]).mean()
    assert len(weights["vectors"]) == min(800, exact_rows)
    assert accuracy > 0.85
    assert kernel.probabilities(scores, weights["scale"]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)
