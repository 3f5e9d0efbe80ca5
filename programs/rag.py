"""The answering program."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import dspy

from honed.core.knob import Knob, Threshold
from honed.core.run import Event, listening
from honed.memory.context import assemble
from honed.models.embedded.encoders import Encoder, Reranker
from honed.models.window import window_of
from honed.programs.base import Stage, checked, checked_list
from honed.programs.citing import support, verified
from honed.programs.evidence import Evidence, Order, best_sentences, laid_out, relevance
from honed.programs.hopping import FIRST_HOP, hop
from honed.programs.picturing import shown, with_photos
from honed.programs.querying import FollowUps, Querying, Strategy, in_turns
from honed.programs.search import Search, report_private
from honed.retrieval.index import Index
from honed.retrieval.sentences import sentences
from honed.signatures.actions import Turn
from honed.signatures.conversing import Background
from honed.signatures.programs import AnswerWithCitations
from honed.signatures.prompts import UNANSWERABLE, WORDINGS, AnswerFromEvidence
from honed.signatures.values import Citation, Hit


class Rag(Stage):
    """Answer from the best sentences of the best passages, and cite them. Abstain if none is relevant enough."""

    signature = AnswerWithCitations

    def __init__(self, index: Index, *, screen: Callable[[str], str] | None = None) -> None:
        """`screen` gives a retrieved sentence as a model may read it, or nothing if it is to be dropped."""
        self.screen = screen
        self.hops = Knob(1, choices=(2,))
        self.titles = Knob(False, choices=(True,))
        self.sentences: Knob[int | None] = Knob(5, choices=(None, 8, 3, 12, 2))
        self.passages = Knob(3, choices=(5, 2, 1, 8))
        self.picker: Knob[Literal["reranker", "encoder"]] = Knob("reranker", choices=("encoder",))
        self.quotes = Knob(0, choices=(1, 2, 3), lengthens=True)
        self.order: Knob[Order] = Knob("passages", choices=("best last", "best outside"))
        self.follow_ups: Knob[FollowUps] = Knob("join", choices=("rewrite", "ignore"))
        self.strategy: Knob[Strategy] = Knob("plain", choices=("hyde", "decompose", "expand"))
        self.retry = Knob(False, choices=(True,))
        self.pictures = Knob(0, choices=(1, 3) if getattr(index.source, "pictured", True) else (0,))
        self.summaries = Knob(False, choices=(index.starts_with("tree"),))
        self.min_relevance = Threshold(-10.0)
        self.min_confidence = Threshold(0.0)
        self.search = Search(index, passages=True)
        self.reranker = Reranker()
        self.answer = dspy.Predict(AnswerFromEvidence)
        self.answer.wordings = WORDINGS
        self.ask = Querying()

    def forward(
        self,
        question: str,
        history: Sequence[Turn] = (),
        where: dict[str, Any] | None = None,
        background: Background | None = None,
    ) -> dspy.Prediction:
        question = checked("question", question)
        earlier = checked_list("history", history, Turn) if question.strip() else []
        turns = [Turn(role=each.role, content=checked("history", each.content)) for each in earlier]
        question, query = self.ask.standalone(question, turns, self.follow_ups.value)
        evidence = self._gather(query, where, self.strategy.value, 1)
        if evidence and self.retry.value and not self.ask.suffices(self._context(evidence), question):
            evidence = self._gather(query, where, "hyde", 2)
        if evidence and self.min_relevance.passes(max(item.relevance for item in evidence)):
            told = checked_list("background", [background or {}], Background)[0]
            with shown(evidence, self.pictures.value, self.search.index.snapshot, self.answer, question):
                answer, cited = self._quote(evidence) if self.quotes.value else self._write(question, evidence, told)
            if citations := verified(cited, self.search.index.snapshot):
                return dspy.Prediction(answer=answer, citations=citations, abstained=False)
        return dspy.Prediction(answer="", citations=[], abstained=True)

    def retrieve(self, query: str, where: Any, strategy: Strategy, passages: int) -> list[Hit]:
        def find(text: str, k: int, ids: Sequence[str] = ()) -> list[Hit]:
            narrowed = {**(where or {}), "id": ids} if ids else where
            # The caller's own choice of documents is not widened.
            return [] if ids and "id" in (where or {}) else self.search(query=text, k=k, where=narrowed).hits

        catalog, hops = self.search.index.snapshot.catalog, self.hops.value > 1
        depth = max(passages, FIRST_HOP) if hops else passages
        if not (hits := find(query, depth)):
            return []
        others = [find(each, depth) for each in self.ask.other_queries(query, strategy)]
        hits = in_turns(hits, *others)[: depth + len(others)]
        if hops:
            hits = hop(query, hits, find, lambda texts: relevance(query, texts, self._judge()), catalog)[:passages]
        return hits

    def _judge(self) -> Reranker | Encoder:
        return self.reranker if self.picker.value == "reranker" else self.search.index.snapshot.encoder

    def _gather(self, query: str, where: Any, strategy: Strategy, width: int) -> list[Evidence]:
        """`width` multiplies the numbers of passages and sentences."""
        if not (hits := self.retrieve(query, where, strategy, width * self.passages.value)):
            return []
        count = self.sentences.value and width * self.sentences.value
        found = best_sentences(query, hits, self._judge(), count)
        found = with_photos(found, hits, self.pictures.value, self.search.index.snapshot, self.answer)
        return (
            [replace(each, text=text) for each in found if (text := self.screen(each.text))] if self.screen else found
        )

    def _context(self, evidence: Sequence[Evidence]) -> str:
        return laid_out(evidence, self.order.value, self.titles.value)

    def _write(self, question: str, evidence: Sequence[Evidence], told: Background) -> tuple[str, list[Citation]]:
        overview = self._overview(question, evidence)
        told, evidence = self._fitted(question, evidence, told, overview)
        with listening() as heard:
            context = "\n".join(filter(None, [told.text, overview, self._context(evidence)]))
            answer = self.answer(context=context, question=question).answer.strip()
        sure = [_confidence(each, answer) for each in heard if each.kind == "lm"][-1:]
        declined = answer.casefold().strip('."') in ("", UNANSWERABLE)
        if declined or not all(each is None or self.min_confidence.passes(each) for each in sure):
            return "", []
        return answer, support(answer, evidence)

    def _overview(self, question: str, evidence: Sequence[Evidence]) -> str:
        """The summary that led to the best of the evidence, if it leaves most of the room to that."""
        text = next((each.summary for each in evidence if each.summary and self.summaries.value), "")
        text = " ".join(filter(None, map(self.screen or str, (text[slice(*span)] for span in sentences(text)))))
        if not text or 2 * (window := window_of(self.answer)).count(text) > window.room(context="-", question=question):
            return ""
        # A demo that held it would outlive the documents that it is made of.
        report_private()
        return " ".join(text.split())

    def _fitted(
        self, question: str, evidence: Sequence[Evidence], told: Background, overview: str
    ) -> tuple[Background, Sequence[Evidence]]:
        """Within the model's limit. If not even the best sentence fits, the model's refusal is left to say so."""
        window, best = window_of(self.answer), sorted(evidence, key=lambda item: -item.relevance)
        titles = " ".join({f"{item.source.title}:" for item in evidence if self.titles.value})
        room = window.room(context=f"{overview} {titles}".strip() or "-", question=question)
        told, kept = assemble(told, [item.text for item in best], room, window.count)
        chosen = {id(best[at]) for at in kept or [0]}
        return told, [item for item in evidence if id(item) in chosen]

    def _quote(self, evidence: Sequence[Evidence]) -> tuple[str, list[Citation]]:
        best = sorted(evidence, key=lambda item: -item.relevance)[: self.quotes.value]
        chosen = [item for item in evidence if item in best]
        return " ".join(" ".join(item.text for item in chosen).split()), [item.source for item in chosen]


def _confidence(call: Event, answer: str) -> float | None:
    """A model that nearly declined is far more often wrong than one that only wavered between two answers."""
    if not call.openings:
        return call.confidence
    starts = ((token.strip().casefold(), chance) for token, chance in call.openings.items())
    declining = (each for each in starts if len(each[0]) > 1 and UNANSWERABLE.startswith(each[0]))
    return max(1 - sum(chance for start, chance in declining if not answer.casefold().startswith(start)), 0.0)
