"""A cross-encoder that says whether one text bears out another. It is converted and run as a reranker is."""

from typing import NamedTuple

import numpy as np

from honed.models.embedded.encoders import TextModel
from honed.models.engine import log_softmax


class Inference(NamedTuple):
    """Probabilities. What is left of 1 is that of neither."""

    entailment: float
    contradiction: float


class Entailer(TextModel):
    role = "reranker"
    default = "cross-encoder/nli-MiniLM2-L6-H768"

    def infer(self, premise: str, claim: str) -> Inference:
        """It was trained on single sentences, so each side is cut to half of its context."""
        room = (self.context - self._tokenizer.num_special_tokens_to_add(True)) // 2
        first, second = (self._windows(each, room)[0] for each in (premise, claim))
        chances = np.exp(log_softmax(self._network.run(self._tokenizer.post_process(first, second))))
        return Inference(*(float(chances[self._facts["labels"].index(name)]) for name in Inference._fields))
