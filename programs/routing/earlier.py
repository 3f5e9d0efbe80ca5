"""Running the weights of a router that was saved before classifiers had a model of being out of scope."""

import dspy
import numpy as np

from honed.core.protocols import Weights
from honed.data.shapes import OUT_OF_SCOPE
from honed.programs.routing.kernel import Kernel


def is_earlier(weights: Weights) -> bool:
    return "scope" not in weights


def earlier_guess(weights: Weights, text: str, cosines: np.ndarray) -> dspy.Prediction:
    """The label and confidence that it was scored with. What is left of the probability goes to `oos`."""
    if "classes" in weights:
        best, sure = weights["classes"][cosines.argmax()], float(cosines.max().clip(0, 1))
    else:
        scores = weights.derived(Kernel.load).given([text], cosines)[0] @ weights["coefficients"]
        best, sure = scores.argmax(), float(1 / np.exp(weights["scale"] * (scores - scores.max())).sum())
    label = str(weights["labels"][best])
    chances = dict.fromkeys(weights["labels"].tolist(), 0.0) | {OUT_OF_SCOPE: 1 - sure, label: sure}
    return dspy.Prediction(label=label, belonging=round(sure, 4), chances=chances)
