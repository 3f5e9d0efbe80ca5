"""A walk of two steps over the graph: from the query to passages, and from the best passages to others.

Every count that it goes by is taken over the allowed documents alone, so no other can steer it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from honed.retrieval.entities import runs, subjects
from honed.retrieval.fusion import by_range
from honed.retrieval.graph import ABOUT, Graph
from honed.retrieval.ranking import Gains, Ranking
from honed.retrieval.sentences import Span, sentences
from honed.retrieval.terms import terms
from honed.signatures.values import Step

SEEDS = 3
"""The passages that the second step starts from."""
HUB, LONG_SUBJECT = 64, 1024
"""An entity leads nowhere in particular if more chunks than this mention it, or stand under it as their title."""

_ASKED = 0.7
"""The gain of a passage that is about an entity of the query."""
_MENTIONED = 0.5
"""What is left of a gain if the passage only mentions the entity."""
_FOCUS = 3
"""A seed counts for this power of its score."""
_FLOOR, _NEW_TERMS = 0.3, 0.7
_MOST_ENTITIES, _CHUNKS_A_DOCUMENT = 48, 2
_LONGEST_QUERY = 2000


@dataclass(frozen=True)
class _Link:
    rows: np.ndarray
    strength: float
    step: Step


def walked(ranking: Ranking, graph: Graph, weight: float) -> Ranking:
    walk, asked, onward = _Walk(ranking, graph), Gains(), Gains()
    for link in walk.from_query():
        asked.offer(link.rows, np.full(len(link.rows), weight * _ASKED * link.strength), (link.step,))
    first = ranking.raised(asked, overtaking=True)
    for row, score in zip(first.rows[:SEEDS].tolist(), first.scores[:SEEDS].tolist(), strict=True):
        if links := list(walk.from_passage(row)):
            rows = np.unique(np.concatenate([link.rows for link in links]))
            gains = weight * (score / (first.scores[0] or 1)) ** _FOCUS * walk.fit(rows, row)
            for link in links:
                path = (*first.paths.get(row, ()), link.step)
                onward.offer(link.rows, link.strength * gains[rows.searchsorted(link.rows)], path)
    return first.raised(onward)


class _Walk:
    def __init__(self, ranking: Ranking, graph: Graph) -> None:
        self._snapshot, self._vector, self._graph = ranking.snapshot, ranking.query.vector, graph
        self._text, self._allowed = ranking.query.text[:_LONGEST_QUERY], ranking.query.allowed
        self._asked = cache(lambda language: set(terms(self._text, language)))
        self._reached = cache(self._reach)
        words = set[str]().union(*map(self._asked, self._snapshot.array("languages")[ranking.owners].tolist()))
        self._ids = np.array(sorted(self._snapshot.lexical.ids(words)), np.int32)
        # A term that most of the candidates have does not tell them apart.
        counts = self._held(ranking.rows).sum(axis=0)
        self._rarity = np.log((len(ranking.rows) + 1) / (counts + 0.5)) * (counts > 0)

    def from_query(self) -> Iterator[_Link]:
        for key, (start, end) in self._named_in(self._text, titles_only=False):
            yield from self._links(key, (True, False), 1.0, Step(entity=self._text[start:end]), -1)

    def from_passage(self, row: int) -> Iterator[_Link]:
        """Along the entities that it names, those in statements that bear on the query first, and back to its own."""
        snapshot, (number, start, end) = self._snapshot, self._snapshot.chunks[row].tolist()
        document, language = snapshot.documents.at(number), str(snapshot.array("languages")[number])
        steps = list[tuple[int, Span, Span, str]]()
        for key, _, first, last, opens, closes, said in self._graph.of(snapshot.passage_of(row)).tolist():
            if first < last:
                steps.append((key, (first, last), (opens, closes), said.decode(errors="ignore")))
        # A title is also known where no capital marks it.
        spans = [(start + opens, start + closes) for opens, closes in sentences(document.text[start:end])]
        for key, (first, last) in self._named_in(document.text[start:end], titles_only=True):
            steps.append((key, (start + first, start + last), next(s for s in spans if start + first < s[1]), ""))

        @cache
        def bearing(statement: Span, relation: str) -> int:
            said = f"{document.text[slice(*statement)]} {relation}"
            return len(self._asked(language).intersection(terms(said, language)))

        steps.sort(key=lambda each: -bearing(*each[2:]))
        followed = set[int]()
        for key, name, (opens, closes), relation in steps:
            if key not in followed and len(followed) < _MOST_ENTITIES:
                followed.add(key)
                weight = (1 + bearing((opens, closes), relation) / (bearing(*steps[0][2:]) or 1)) / 2
                entity, said = document.text[slice(*name)], relation or document.text[opens:closes]
                step = Step(entity=entity, relation=said, doc_id=document.id, start=opens, end=closes)
                yield from self._links(key, (True, False), weight, step, number)
        for key, entity in subjects(document, start).items():
            step = Step(entity=entity, doc_id=document.id, start=start, end=end)
            yield from self._links(key, (False,), 1.0, step, number)

    def fit(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """How well each goes with the seed: it has those of the query's terms that the seed lacks, and is like it."""
        added = self._held(rows) @ (self._rarity * ~self._held(np.array([seed]))[0])
        like = by_range(self._likeness(rows))
        return _FLOOR + (1 - _FLOOR) * (_NEW_TERMS * added / (added.max() or 1) + (1 - _NEW_TERMS) * like)

    def _links(self, key: int, kinds: tuple[bool, ...], weight: float, step: Step, source: int) -> Iterator[_Link]:
        """To other documents' chunks that are about the entity, or that mention it. The more of them, the weaker."""
        for about in kinds:
            rows = self._reached(key, about)
            if len(rows := rows[self._snapshot.owners[rows] != source]):
                documents = len(set(self._snapshot.owners[rows].tolist()))
                yield _Link(rows, weight * (1 if about else _MENTIONED) / documents**0.5, step)

    def _reach(self, key: int, about: bool) -> np.ndarray:
        """Of a long document, only the chunks that suit the query best."""
        rows = self._graph.rows(key ^ ABOUT if about else key, self._allowed, LONG_SUBJECT if about else HUB)
        if len(rows) <= _CHUNKS_A_DOCUMENT:
            return rows
        merit = self._likeness(rows) + self._held(rows) @ self._rarity / (self._rarity.sum() or 1)
        order = np.lexsort((-merit, self._snapshot.owners[rows]))
        owners = self._snapshot.owners[rows[order]]
        kept = order[np.arange(len(rows)) - owners.searchsorted(owners) < _CHUNKS_A_DOCUMENT]
        return rows[kept[np.argsort(-merit[kept], kind="stable")[:HUB]]]

    def _named_in(self, text: str, *, titles_only: bool) -> list[tuple[int, Span]]:
        """The longest runs of words that are entities. One word has to be written as a name, if its script can."""
        words, keys = runs(text)
        known = (keys > 0) & (self._graph.has(keys ^ np.uint64(ABOUT)) | (not titles_only and self._graph.has(keys)))
        found, done = list[tuple[int, Span]](), 0
        for first, more in sorted(np.argwhere(known.T).tolist(), key=lambda each: (each[0], -each[1])):
            key, (start, end) = int(keys[more, first]), (words[first][0], words[first + more][1])
            name = text[start:end]
            if start < done or len(name) < 2 or (not more and (name.islower() or name.isdigit())) or not terms(name):
                continue
            if len(self._reached(key, True)) or (not titles_only and len(self._reached(key, False))):
                found.append((key, (start, done := end)))
            if len(found) == _MOST_ENTITIES:
                break
        return found

    def _likeness(self, rows: np.ndarray) -> np.ndarray:
        return (self._snapshot.vectors.exact[rows] @ self._vector).astype(float)

    def _held(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row has each of the query's terms."""
        found = [self._snapshot.lexical.terms_of(row) for row in rows.tolist()]
        flat, places = np.concatenate(found), np.repeat(np.arange(len(rows)), [len(each) for each in found])
        held, asked = np.zeros((len(rows), len(self._ids)), bool), np.isin(flat, self._ids)
        held[places[asked], self._ids.searchsorted(flat[asked])] = True
        return held
