"""A query's candidates in order, and the steps that reorder them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from honed.core.errors import InputError
from honed.models.embedded.encoders import Reranker
from honed.retrieval.fusion import Method, by_range, fuse
from honed.retrieval.snapshot import Snapshot
from honed.signatures.values import Hit, Step

DEPTH = 100
"""Documents that each retriever hands to fusion."""
HALF_LIFE_DAYS = 365
RERANKER_SHARE = 0.5

_FEEDBACK_ROWS, _FEEDBACK_TERMS = 4, 12


@dataclass(frozen=True)
class Query:
    text: str
    vector: np.ndarray
    matches: np.ndarray
    """Each row's BM25 score."""
    allowed: np.ndarray | None


class Gains(dict[int, tuple[float, tuple[Step, ...]]]):
    """For each row that the graph or the tree leads to, the most that any path gains it, and that path."""

    def offer(self, rows: np.ndarray, gains: np.ndarray, path: tuple[Step, ...]) -> None:
        for row, gain in zip(rows.tolist(), gains.tolist(), strict=True):
            if gain > self.get(row, (0.0, ()))[0]:
                self[row] = gain, path


@dataclass(frozen=True)
class Ranking:
    snapshot: Snapshot
    query: Query
    rows: np.ndarray
    scores: np.ndarray
    """From 0 to 1, the best first."""
    passages: bool = False
    paths: Mapping[int, tuple[Step, ...]] = field(default_factory=dict)
    """For the rows that the graph or the tree has raised."""

    @classmethod
    def of(cls, snapshot: Snapshot, query: Query, k: int, dense_weight: float, method: Method, passages: bool) -> Self:
        """One row for each document, or with `passages` for each chunk."""
        pool = snapshot.pool(query.matches, query.vector, max(k, DEPTH), query.allowed)
        scores = fuse(pool.lexical, pool.dense, dense_weight, method)
        order = np.argsort(-scores, kind="stable")[: np.count_nonzero(~np.isnan(scores))]
        rows = pool.rows[order]
        first = np.sort(np.unique(_units(snapshot, rows, passages), return_index=True)[1])[: max(k, DEPTH)]
        return cls(snapshot, query, rows[first], scores[order][first], passages)

    @property
    def owners(self) -> np.ndarray:
        return self.snapshot.owners[self.rows]

    def rescored(self, scores: np.ndarray) -> Self:
        order = np.argsort(-scores, kind="stable")
        return replace(self, rows=self.rows[order], scores=np.clip(scores[order] / max(scores.max(), 1), 0, 1))

    def raised(self, gains: Gains, *, overtaking: bool = False) -> Self:
        """A gain closes that share of the gap to 1, or with `overtaking` is added. New rows start from 0."""
        if not gains:
            return self
        rows, scores, paths = self.rows.tolist(), self.scores.tolist(), dict(self.paths)
        places = {unit: at for at, unit in enumerate(_units(self.snapshot, self.rows, self.passages).tolist())}
        best = np.array(sorted(gains, key=lambda row: -gains[row][0])[:DEPTH])
        units, first = np.unique(_units(self.snapshot, best, self.passages), return_index=True)
        for unit, row in zip(units.tolist(), best[first].tolist(), strict=True):
            if (at := places.get(unit, len(rows))) == len(rows):
                rows.append(row)
                scores.append(0.0)
            scores[at] += gains[row][0] * (1 if overtaking else 1 - scores[at])
            paths.setdefault(rows[at], gains[row][1])
        return replace(self, rows=np.array(rows), paths=paths).rescored(np.array(scores))

    def echo(self) -> tuple[np.ndarray, np.ndarray]:
        """What the best few rows have in common, as a vector and as each row's score for their telling terms."""
        rows, snapshot = self.rows[:_FEEDBACK_ROWS], self.snapshot
        shares = self.scores[:_FEEDBACK_ROWS] ** 2 + 1e-9
        centre = shares @ snapshot.vectors.exact[rows]
        found = [snapshot.lexical.terms_of(row) for row in rows]
        terms, places = np.unique(np.concatenate(found), return_inverse=True)
        lengths = np.array([len(each) for each in found])
        weights = np.bincount(places, np.repeat(shares / lengths, lengths)) * snapshot.lexical.rarity(terms)
        best = np.argsort(-weights, kind="stable")[:_FEEDBACK_TERMS]
        return centre / np.linalg.norm(centre), snapshot.weighted_matches(terms[best], weights[best])

    def expanded(self, share: float) -> Query:
        """The query, moved this far towards its best results."""
        (centre, echo), query = self.echo(), self.query
        vector = (1 - share) * query.vector + share * centre
        matches = (1 - share) * query.matches / (query.matches[self.rows].max() or 1)
        matches += share * echo / (echo[self.rows].max() or 1)
        return replace(query, vector=(vector / np.linalg.norm(vector)).astype(np.float32), matches=matches)

    def recency(self) -> np.ndarray:
        """1 for the newest candidate, and half of that for each year before it. An undated one is taken as typical."""
        days = self.snapshot.catalog.days[self.owners]
        if np.isnan(days).all():
            return np.zeros(len(days))
        return 0.5 ** ((np.nanmax(days) - np.where(np.isnan(days), np.nanmedian(days), days)) / HALF_LIFE_DAYS)

    def having(self, pair: str) -> np.ndarray:
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f'A boost is named as FIELD=VALUE, such as "type=pdf", and not "{pair}".')
        return self.snapshot.catalog.having(name.strip(), value.strip(), known=False)[self.owners]

    def boosted(self, recency: float, boosts: Mapping[str, float]) -> Self:
        """Each boost is a share of the score, so that it never lifts what does not match."""
        factor = 1 + recency * self.recency() if recency else 1.0
        for pair, share in boosts.items():
            factor = factor * (1 + share * self.having(pair))
        return self.rescored(self.scores * factor)

    def reranked(self, reranker: Reranker, depth: int) -> Self:
        """The cross-encoder reorders the first few, which share out the same scores among them."""
        hits, scores = self.hits(depth), self.scores.copy()
        read = np.array(reranker.scores(self.query.text, [f"{hit.title}: {hit.text}" for hit in hits]))
        blend = RERANKER_SHARE * by_range(read) + (1 - RERANKER_SHARE) * by_range(scores[:depth])
        order = np.argsort(-blend, kind="stable")
        return replace(self, rows=np.concatenate([self.rows[order], self.rows[depth:]]))

    def diverse(self, share: float, k: int) -> Self:
        """Maximal marginal relevance: each next one is marked down for its likeness to those before it."""
        vectors = self.snapshot.vectors.exact[self.rows]
        likeness, left, picked = np.zeros(len(vectors)), self.scores * (1 - share), list[int]()
        for _ in range(min(k, len(vectors))):
            picked.append(best := int(np.argmax(left - share * likeness)))
            left[best] = -np.inf
            likeness = np.maximum(likeness, vectors @ vectors[best])
        return replace(self, rows=self.rows[picked], scores=self.scores[: len(picked)])

    def hits(self, k: int) -> list[Hit]:
        best = zip(self.rows[:k].tolist(), self.scores[:k].tolist(), strict=True)
        return [self.snapshot.hit(row, score, self.paths.get(row, ())) for row, score in best]


def _units(snapshot: Snapshot, rows: np.ndarray, passages: bool) -> np.ndarray:
    """Equal for rows of one document, or with `passages` of one chunk."""
    return snapshot.owners[rows] << 32 | (snapshot.chunks[rows, 1] if passages else 0)
