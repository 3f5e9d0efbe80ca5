"""The sentences of a corpus that best answer a question."""

from dataclasses import dataclass

from honed.models.embedded.encoders import Reranker
from honed.retrieval.sentences import sentences
from honed.retrieval.terms import terms
from honed.signatures.values import Citation, Hit

PASSAGE_WEIGHT = 4.0
"""How much a passage's own score, from 0 to 1, adds to the log-odds of each sentence in it."""


@dataclass(frozen=True)
class Evidence:
    source: Citation
    relevance: float
    """The reranker's log-odds that this sentence answers the question."""


def best_sentences(question: str, hits: list[Hit], reranker: Reranker, count: int) -> list[Evidence]:
    """The sentences to read, in the order of their passages."""
    quotes = [(hit, hit.text[start:end]) for hit in hits for start, end in sentences(hit.text)]
    # A bare title or a table's ruled line can look relevant, and never holds an answer.
    quotes = [(hit, quote) for hit, quote in quotes if terms(quote) and quote != f"# {hit.title}"]
    scores = reranker.scores(question, [f"{hit.title}: {quote}" for hit, quote in quotes])
    ranked = sorted(range(len(quotes)), key=lambda i: -(scores[i] + PASSAGE_WEIGHT * quotes[i][0].score))
    return [
        Evidence(Citation(doc_id=hit.doc_id, quote=quote, title=hit.title, url=hit.url), scores[i])
        for i in sorted(ranked[:count])
        for hit, quote in [quotes[i]]
    ]
