"""The search program."""

import dspy

from honed.core.errors import InputError
from honed.core.knob import Knob
from honed.programs.base import Stage, checked
from honed.retrieval.fusion import Method
from honed.retrieval.index import Index
from honed.signatures.programs import FindDocuments


class Search(Stage):
    """Rank documents by their words (BM25) and by their meaning (embeddings), and fuse the two rankings.

    With `passages=True` it ranks chunks instead, so one document can give several hits.
    """

    signature = FindDocuments
    pure = True

    def __init__(self, index: Index, *, passages: bool = False) -> None:
        self.index = index
        self.passages = passages
        self.dense_weight = Knob(0.5, choices=(0.35, 0.65, 0.2, 0.8))
        self.fusion: Knob[Method] = Knob("minmax", choices=("rrf",))

    def forward(self, query: str, k: int = 10) -> dspy.Prediction:
        if not isinstance(k, int) or k < 1:
            raise InputError(f'"k" must be a whole number above 0, not {k!r}.')
        find = self.index.passages if self.passages else self.index.search
        return dspy.Prediction(hits=find(checked("query", query), k, self.dense_weight.value, self.fusion.value))
