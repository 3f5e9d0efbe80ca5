"""An agent's corpus, as the tool `search_knowledge`."""

import itertools

import dspy

from honed.core.knob import Knob
from honed.models.embedded.encoders import Reranker
from honed.programs.base import Stage
from honed.programs.evidence import best_sentences
from honed.programs.search import Search
from honed.retrieval.index import Index
from honed.signatures.acting import KNOWLEDGE
from honed.tools.policy import Policy
from honed.tools.tool import Tool

# Its results depend on knobs, so they cannot be recorded once for all candidates.
_POLICY = Policy(effect="read", retries=0, record=False)


class Knowledge(Stage):
    pure = True

    def __init__(self, index: Index) -> None:
        self.passages = Knob(3, choices=(5,))
        self.sentences = Knob(4, choices=(2, 8))
        self.search = Search(index, passages=True, plain=True)
        self.reranker = Reranker()

    def forward(self, question: str) -> dspy.Prediction:
        hits = self.search(query=question, k=self.passages.value).hits
        evidence = best_sentences(question, hits, self.reranker, self.sentences.value)
        lines = (
            f"[{doc_id}] {' '.join(word for each in quotes for word in each.text.split())}"
            for doc_id, quotes in itertools.groupby(evidence, key=lambda each: each.source.doc_id)
        )
        return dspy.Prediction(text="\n".join(lines), hits=hits)

    def tool(self) -> Tool:
        return Tool(KNOWLEDGE, lambda arguments, caller: self(question=arguments["question"]).text, _POLICY)
