"""The answering program."""

import dspy

from honed.core.knob import Knob, Threshold
from honed.models.embedded.encoders import Reranker
from honed.programs.base import Stage, checked
from honed.programs.evidence import Evidence, best_sentences
from honed.programs.search import Search
from honed.retrieval.index import Index
from honed.retrieval.terms import terms
from honed.signatures.programs import AnswerWithCitations
from honed.signatures.prompts import UNANSWERABLE, WORDINGS, AnswerFromEvidence
from honed.signatures.values import Citation


class Rag(Stage):
    """Answer from the best sentences of the best passages, and cite them. Abstain if none is relevant enough."""

    signature = AnswerWithCitations

    def __init__(self, index: Index) -> None:
        self.passages = Knob(3, choices=(5, 8, 2))
        self.sentences = Knob(5, choices=(8, 3, 12, 2))
        self.min_relevance = Threshold(-10.0)
        self.search = Search(index, passages=True)
        self.reranker = Reranker()
        self.answer = dspy.Predict(AnswerFromEvidence)
        self.answer.wordings = WORDINGS

    def forward(self, question: str) -> dspy.Prediction:
        question = checked("question", question)
        hits = self.search(query=question, k=self.passages.value).hits
        evidence = best_sentences(question, hits, self.reranker, self.sentences.value)
        if evidence and self.min_relevance.passes(max(item.relevance for item in evidence)):
            context = " ".join(" ".join(item.source.quote.split()) for item in evidence)
            answer = self.answer(context=context, question=question).answer.strip()
            if answer.casefold().strip('."') not in ("", UNANSWERABLE):
                return dspy.Prediction(answer=answer, citations=_support(answer, evidence), abstained=False)
        return dspy.Prediction(answer="", citations=[], abstained=True)


def _support(answer: str, evidence: list[Evidence]) -> list[Citation]:
    """The fewest sentences that cover the answer's words, or else the most relevant one."""
    missing, cited = set(terms(answer)), list[Citation]()

    def merit(item: Evidence) -> tuple[int, bool, float]:
        quote = item.source.quote
        return len(missing.intersection(terms(quote))), answer.casefold() in quote.casefold(), item.relevance

    while True:
        best = max(evidence, key=merit)
        if cited and not merit(best)[0]:
            return cited
        cited.append(best.source)
        missing -= set(terms(best.source.quote))
