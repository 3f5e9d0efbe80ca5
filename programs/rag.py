"""The answering program."""

import itertools

import dspy

from honed.core.knob import Knob, Threshold
from honed.data.rows import MAX_INPUT_CHARACTERS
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
        self.titles = Knob(False, choices=(True,))
        self.hops = Knob(1, choices=(2,))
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
            evidence += self._second_hop(question, evidence) if self.hops.value > 1 else []
            answer = self.answer(context=self._context(evidence), question=question).answer.strip()
            if answer.casefold().strip('."') not in ("", UNANSWERABLE):
                return dspy.Prediction(answer=answer, citations=_support(answer, evidence), abstained=False)
        return dspy.Prediction(answer="", citations=[], abstained=True)

    def _second_hop(self, question: str, first: list[Evidence]) -> list[Evidence]:
        """What the best sentence leads to, for a question whose answer is in a document that it does not name."""
        lead = max(first, key=lambda item: item.relevance).source
        query = f"{question} {lead.title}: {lead.quote}"[:MAX_INPUT_CHARACTERS]
        hits = [hit for hit in self.search(query=query, k=3).hits if hit.doc_id != lead.doc_id][:2]
        known = [item.source for item in first]
        found = best_sentences(query, hits, self.reranker, max(self.sentences.value // 2, 1))
        return [item for item in found if item.source not in known]

    def _context(self, evidence: list[Evidence]) -> str:
        """With `titles`, each document's sentences follow its title, which is often what their "it" or "he" means."""
        pieces = []
        for (_, title), items in itertools.groupby(evidence, key=lambda item: (item.source.doc_id, item.source.title)):
            pieces += [f"{title}:"] * bool(self.titles.value and title) + [item.source.quote for item in items]
        return " ".join(" ".join(pieces).split())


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
