"""Making a snapshot's graph. Each chunk is read on its own, so an update reads only the documents that changed."""

import logging
import re
from collections.abc import Iterator, Sequence

import numpy as np

from honed.core import progress
from honed.core.run import current_run
from honed.retrieval.draft import Draft
from honed.retrieval.entities import bare, key_of, names, subjects
from honed.retrieval.graph import ABOUT, mention_type
from honed.retrieval.sentences import Span
from honed.signatures.indexing import FACTS_SHOWN, ListFacts

log = logging.getLogger(__name__)

_MOST = 96
"""Mentions in one chunk. More are a list of names, which says little of any."""
_BLOCK = 256
_TRIMMED = " .,\"'*()[]-"

Mention = tuple[int, int, int, int, int, int, bytes]


def extract(draft: Draft) -> np.ndarray:
    """Every mention, in the order of the rows."""
    written = draft.recipe.graph == "written"
    kind, fresh = mention_type(written), draft.passages[draft.before[draft.passages] < 0].tolist()
    parts = [_taken_over(draft, kind)]
    with progress.task("Linking", len(fresh)) as advance:
        for block in (fresh[start : start + _BLOCK] for start in range(0, len(fresh), _BLOCK)):
            current_run().check()
            replies = draft.writer.each(lambda row: _facts(draft, row), block) if written else [""] * len(block)
            found = (_mentions(draft, row, reply) for row, reply in zip(block, replies, strict=True))
            parts.append(np.array([mention for each in found for mention in each], kind))
            advance(len(block))
    mentions = np.concatenate(parts)
    parts.clear()
    if written and fresh and draft.recipe.writer and not (mentions["relation"] != b"").any():
        name = draft.recipe.writer.name
        log.warning("%s wrote no fact that could be used, so the graph has only names. Try a larger writer.", name)
    return mentions[np.argsort(mentions["row"], kind="stable")]


def _taken_over(draft: Draft, kind: np.dtype) -> np.ndarray:
    if not (graph := draft.same and draft.same.graph):
        return np.empty(0, kind)
    rows = np.flatnonzero(draft.before >= 0)
    starts, counts = graph.edges[draft.before[rows]], np.diff(graph.edges)[draft.before[rows]]
    kept = graph.mentions[np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())]
    kept["row"] = np.repeat(rows, counts)
    return kept


def _facts(draft: Draft, row: int) -> str:
    document, (number, start, end) = draft.document(row), draft.chunks[row].tolist()
    passage = f"{document.title}: {document.text[start:end]}"
    return draft.writer.ask(draft.prints[number], ListFacts, *FACTS_SHOWN, passage=passage)


def _mentions(draft: Draft, row: int, reply: str) -> list[Mention]:
    document, start, statements = draft.document(row), int(draft.chunks[row, 1]), draft.statements(row)
    found = [(key ^ ABOUT, row, start, start, start, start, b"") for key in subjects(document, start)]
    named = [
        ((opens + first, opens + last), (opens, closes), "")
        for opens, closes in statements
        for first, last in names(document.text[opens:closes], draft.language(row))
    ]
    for name, statement, relation in [*_grounded(reply, document.text, statements), *named]:
        if key := key_of(bare(document.text[slice(*name)])):
            found.append((key, row, *name, *statement, relation.encode(errors="replace")))
    once: dict[tuple[int, int], Mention] = {}
    for each in found:
        once.setdefault((each[0], each[4]), each)
    return list(once.values())[:_MOST]


def _grounded(reply: str, text: str, statements: Sequence[Span]) -> Iterator[tuple[Span, Span, str]]:
    """A model's entity counts only where the passage has it, in the sentence that has most of its fact."""
    facts = [fact for each in reply.split(";") if statements and len(fact := each.split("|")) > 2]
    for fact in facts[:_MOST]:
        subject, *between, target = (each.strip(_TRIMMED) for each in fact)
        relation = " ".join(between)
        ends = [re.compile(_bounded(each), re.IGNORECASE) for each in (target, subject) if len(each) > 1]
        statement = max(statements, key=lambda span: [bool(each.search(text, *span)) for each in ends])
        yield from ((found.span(), statement, relation) for each in ends if (found := each.search(text, *statement)))


def _bounded(name: str) -> str:
    """Not `\\b`, which an unspaced script would never meet."""
    return "(?<![a-z0-9])" + r"\s+".join(map(re.escape, name.split())) + "(?![a-z0-9])"
