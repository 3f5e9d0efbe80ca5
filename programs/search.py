"""The search program."""

from collections.abc import Mapping, Sequence
from typing import Any

import dspy

from honed.core.errors import InputError
from honed.core.files import digest
from honed.core.knob import Knob
from honed.core.protocols import Weights
from honed.core.run import current_run, running
from honed.models.embedded.encoders import Encoder, Reranker
from honed.programs.base import Stage, checked, once
from honed.programs.routing.products import threads_for
from honed.retrieval import learning
from honed.retrieval.descending import descended
from honed.retrieval.fusion import Method
from honed.retrieval.index import Index
from honed.retrieval.looks import with_pictures
from honed.retrieval.ranking import Query, Ranking
from honed.retrieval.snapshot import Snapshot
from honed.retrieval.walking import walked
from honed.signatures.programs import FindDocuments
from honed.signatures.values import Hit

FEWEST_TO_TUNE = 150
"""Labelled queries. With fewer, tuning takes longer than everything else together, and changes little."""
_TUNED = "encoder."


class Search(Stage):
    """Rank documents by their words (BM25) and by their meaning (embeddings), and fuse the two rankings.

    If the index has a graph or a tree, the passages that they lead to are raised.

    With `passages=True` it ranks chunks instead, so one document can give several hits. With `plain=True` the compiler
    tries only its fusion.
    """

    signature = FindDocuments
    pure = True
    auxiliary = True

    def __init__(self, index: Index, *, passages: bool = False, plain: bool = False) -> None:
        def knob(default: Any, *others: Any, dear: bool = False) -> Knob[Any]:
            return Knob(default, choices=(default, *(() if plain else others)), dear=dear)

        catalog = index.source.catalog
        self.passages = passages
        self.fusion: Knob[Method] = Knob("minmax", choices=("rrf",) if plain else ("learned", "rrf"))
        self.dense_weight = Knob(0.5, choices=(0.35, 0.65, 0.2, 0.8))
        self.feedback = knob(0.0, 0.5, 0.3)
        self.rerank = knob(0, 10)
        self.recency = knob(0.0, *((0.1, 0.4) if catalog.dated else ()))
        self.diversity = knob(0.0, 0.3)
        self.graph_weight = knob(1.0, *((0.5,) if index.starts_with("graph") else ()))
        self.tree_weight = knob(0.6, *((0.3, 0.9) if index.starts_with("tree") else ()))
        self.tuned = knob(False, True, dear=True)
        self.index = index
        self.reranker = None if plain else Reranker()
        self.weights = Weights()

    def forward(
        self, query: str, k: int = 10, where: dict[str, Any] | None = None, boosts: dict[str, float] | None = None
    ) -> dspy.Prediction:
        if not isinstance(k, int) or k < 1:
            raise InputError(f'"k" must be a whole number above 0, not {k!r}.')
        return dspy.Prediction(hits=self.find(checked("query", query), k, _mapping("where", where), _shares(boosts)))

    def find(self, query: str, k: int, where: Mapping[str, Any], boosts: Mapping[str, float]) -> list[Hit]:
        snapshot = self.index.snapshot
        if (ranking := self._first_stage(snapshot, query, k, where)) is None:
            return []
        if self.fusion.value == "learned" and "fusion" in self.weights:
            ranking = learning.applied(ranking, self.weights, k)
        if snapshot.graph and self.graph_weight.value:
            ranking = walked(ranking, snapshot.graph, self.graph_weight.value)
        if snapshot.tree and self.tree_weight.value:
            ranking = descended(ranking, snapshot.tree, self.tree_weight.value)
        ranking = with_pictures(ranking)
        if self.recency.value or boosts:
            ranking = ranking.boosted(self.recency.value, boosts)
        if self.rerank.value and self.reranker:
            ranking = ranking.reranked(self.reranker, self.rerank.value)
        if self.diversity.value:
            ranking = ranking.diverse(self.diversity.value, k)
        return _reported(snapshot, ranking.hits(k))

    def fit(self, examples: Sequence[dspy.Example]) -> None:
        """Learn from the rows that name their documents. Each is searched for with access to everything."""
        self.weights = Weights()
        if not self.tuned.value and self.fusion.value != "learned":
            return
        snapshot = self.index.snapshot
        asked = ((each.get("query") or each.get("question"), each.get("gold_ids")) for each in examples)
        labelled = [(text, gold) for text, gold in asked if isinstance(text, str) and gold]
        taught = snapshot.id, digest(labelled)
        if self.tuned.value and snapshot.recipe.encoder.embedded and len(labelled) >= FEWEST_TO_TUNE:
            tuning = once(("tuned", *taught), lambda: _tuned(snapshot, labelled))
            self.weights = Weights(**{_TUNED + name: array for name, array in tuning.items()})
        if self.fusion.value == "learned":
            # The other knobs act after the first stage, so candidates that differ only in those share one fit.
            first_stage = self.passages, self.dense_weight.value, self.feedback.value, bool(self.weights)
            fusion = once(("fusion", *taught, *first_stage), lambda: self._fusion(snapshot, labelled))
            self.weights = Weights(**self.weights, **fusion)

    def _fusion(self, snapshot: Snapshot, labelled: Sequence[tuple[str, Sequence[str]]]) -> Weights:
        with running(sink=None), threads_for(len(labelled)):
            found = [(self._first_stage(snapshot, text, 1, None, everything=True), gold) for text, gold in labelled]
            kept = [(ranking, gold) for ranking, gold in found if ranking]
            return learning.fit(*zip(*kept, strict=True)) if kept else Weights()

    def _first_stage(
        self, snapshot: Snapshot, text: str, k: int, where: Mapping[str, Any] | None, *, everything: bool = False
    ) -> Ranking | None:
        allowed = None if everything else snapshot.catalog.allowed(current_run().caller, where)
        if (matches := snapshot.matches(text)) is None:
            return None

        def ranked(query: Query) -> Ranking:
            return Ranking.of(snapshot, query, k, self.dense_weight.value, self.fusion.value, self.passages)

        encoder: Encoder = snapshot.encoder.tuned(self.weights.derived(_encoder_part))
        ranking = ranked(Query(text, encoder.encode([text])[0], matches, allowed))
        if not len(ranking.rows):
            return None
        return ranked(ranking.expanded(self.feedback.value)) if self.feedback.value else ranking


def _reported(snapshot: Snapshot, hits: list[Hit]) -> list[Hit]:
    """Tell the run if one of these is restricted, so that nothing made from it becomes a demo or an instruction."""
    on_the_way = (step.doc_id for hit in hits for step in hit.path if step.doc_id)
    if not all(map(snapshot.catalog.is_public, [*(hit.doc_id for hit in hits), *on_the_way])):
        report_private()
    return hits


def report_private() -> None:
    current_run().private("search")


def _tuned(snapshot: Snapshot, labelled: Sequence[tuple[str, Sequence[str]]]) -> Weights:
    from honed.models.embedded.tuning import tune_queries

    numbers = snapshot.catalog.numbers
    rows = [
        [row for each in gold if each in numbers for row in snapshot.rows_of(numbers[each])] for _, gold in labelled
    ]
    queries = [text for (text, _), found in zip(labelled, rows, strict=True) if found]
    return tune_queries(snapshot.encoder, queries, [*filter(None, rows)], snapshot.vectors.exact)


def _encoder_part(weights: Weights) -> Weights:
    return weights.under(_TUNED)


def _mapping(name: str, given: Any) -> Mapping[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InputError(f'"{name}" must be a dictionary, not {type(given).__name__}.')
    return given or {}


def _shares(boosts: Any) -> Mapping[str, float]:
    for pair, share in _mapping("boosts", boosts).items():
        if not isinstance(pair, str) or not isinstance(share, int | float) or not -1 <= share <= 100:
            raise InputError(f'The boost for "{pair}" must be a number from -1 to 100, such as 0.2.')
    return boosts or {}
