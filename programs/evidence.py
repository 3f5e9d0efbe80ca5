"""The sentences of a corpus that best answer a question, and how they are laid before a model."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from honed.models.embedded.encoders import Encoder, Reranker
from honed.retrieval.sentences import sentences
from honed.retrieval.terms import stems
from honed.signatures.values import Citation, Hit, Passage

PASSAGE_WEIGHT = 4.0
"""How much a passage's own score, from 0 to 1, adds to the log-odds of each sentence in it."""

Order = Literal["passages", "best last", "best outside"]


@dataclass(frozen=True)
class Evidence:
    source: Citation
    text: str
    """The quote as a model reads it. A table's row has its headings."""
    passage: int
    """The rank of the hit that it comes from."""
    relevance: float
    """Log-odds that this sentence answers the question."""
    summary: str = ""
    """That of the index's tree which led to its hit."""


def best_sentences(question: str, hits: Sequence[Hit], judge: Reranker | Encoder, count: int | None) -> list[Evidence]:
    """The sentences to read, or with no `count` all of them, in the order of their passages."""
    found: dict[tuple[str, int, int], tuple[Citation, str, int]] = {}
    for rank, hit in enumerate(hits):
        for source, text in _readable(hit):
            # Chunks may overlap.
            found.setdefault((source.doc_id, source.start, source.end), (source, text, rank))
    quotes = list(found.values())
    scores = relevance(question, [f"{source.title}: {text}" for source, text, _ in quotes], judge)
    ranked = sorted(range(len(quotes)), key=lambda i: -(scores[i] + PASSAGE_WEIGHT * hits[quotes[i][2]].score))
    summaries = ["".join(step.summary for step in hit.path) for hit in hits]
    return [Evidence(*quotes[i], scores[i], summaries[quotes[i][2]]) for i in sorted(ranked[:count])]


def relevance(question: str, texts: Sequence[str], judge: Reranker | Encoder) -> list[float]:
    """An encoder's cosines are spread over about the range of a reranker's log-odds."""
    if isinstance(judge, Reranker):
        return judge.scores(question, texts)
    if not texts:
        return []
    asked = set(stems(question))
    cosines = (judge.encode(texts, "document") @ judge.encode([question])[0]).tolist()
    shared = (len(asked.intersection(stems(text))) / max(len(asked), 1) for text in texts)
    return [16 * cosine + 8 * share - 11 for cosine, share in zip(cosines, shared, strict=True)]


def laid_out(evidence: Sequence[Evidence], order: Order, titles: bool) -> str:
    """With `titles`, each passage follows its title, which is often what its "it" or "he" means."""
    passages = [list(items) for _, items in itertools.groupby(evidence, key=lambda item: item.passage)]
    if order != "passages":
        passages = passages[::-1] if order == "best last" else passages[::2] + passages[1::2][::-1]
    pieces, last = [], None
    for items in passages:
        source = items[0].source
        named = titles and source.title and source.doc_id != last
        pieces += [f"{source.title}:"] * bool(named) + [item.text for item in items]
        last = source.doc_id
    return " ".join(" ".join(pieces).split())


def _readable(hit: Hit) -> Iterator[tuple[Citation, str]]:
    place, header, after = hit.model_dump(include=set(Passage.model_fields)), _cells(hit.header), 0
    spans = sentences(hit.text)
    for at, (start, end) in enumerate(spans):
        text = quote = hit.text[start:end]
        cells, apart, after = _cells(quote), hit.text[after:start].count("\n") > 1, end
        header = [] if apart or not cells else header
        if cells and not header and at + 1 < len(spans) and hit.text.startswith("\n|", end):
            header = cells
            continue
        if cells and len(cells) == len(header):
            text = (
                "; ".join(f"{name}: {cell}" if name else cell for name, cell in zip(header, cells, strict=True) if cell)
                + "."
            )
        # A bare title or a table's ruled line can look relevant, and never holds an answer.
        if stems(quote) and quote != f"# {hit.title}":
            yield (
                Citation.model_validate(place | {"start": hit.start + start, "end": hit.start + end, "quote": quote}),
                text,
            )


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip()[1:].removesuffix("|").split("|")] if row.startswith("|") else []
