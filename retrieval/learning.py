"""Learned fusion: a weight for each of many signals, held close to plain fusion unless the labels say otherwise.

One signal is memory. A document is indexed by the labelled questions that it answers, and so is found by one like them.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from honed.core.protocols import Weights
from honed.retrieval.fusion import by_range, by_rank
from honed.retrieval.ranking import Ranking

SHORTLIST = 60
FEWEST_QUERIES, MOST_QUERIES = 8, 2000

_REPEAT_EVERY = 3
"""One in this many questions is fitted as if its document had been asked about before."""
_RECALLED = 8
"""The likest labelled questions, whose documents join the shortlist."""
_PLAIN, _PULL = 7.0, 0.5
"""The weight of plain fusion that the fit starts from, and how strongly it is pulled back there."""


def fit(rankings: Sequence[Ranking], gold: Sequence[Collection[str]]) -> Weights:
    from scipy.optimize import minimize

    pairs = [(at, doc_id) for at, ids in enumerate(gold) for doc_id in sorted(ids)]
    memory = {
        "questions": np.array([each.query.vector for each in rankings], np.float16),
        "asked": np.array([at for at, _ in pairs]),
        "answered_by": np.array([doc_id for _, doc_id in pairs], str),
        "kinds": np.array(rankings[0].snapshot.catalog.kinds, str),
    }
    askers = defaultdict(set)
    for at, ids in enumerate(gold):
        askers[min(ids)].add(at)
    known, tables, wanted = _Memory(Weights(**memory)), [], []
    for at, ranking in enumerate(rankings[:MOST_QUERIES]):
        # A question is not helped by the memory of itself. Most are not helped by any of their group either,
        # since it must do no harm where new questions are about other documents than the labelled ones.
        forgotten = {at} if at % _REPEAT_EVERY == 0 else askers[min(gold[at])]
        shortlist, table = _signals(ranking, known, SHORTLIST, forgotten)
        right = np.array([ranking.snapshot.catalog.ids[number] in gold[at] for number in shortlist.owners])
        if right.any():
            tables.append(table)
            wanted.append(right / right.sum())
    if len(tables) < FEWEST_QUERIES:
        return Weights()
    signals, target = np.concatenate(tables), np.concatenate(wanted)
    sizes = [len(each) for each in tables]
    starts, prior = np.cumsum([0, *sizes[:-1]]), _PLAIN * np.eye(signals.shape[1])[0]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = signals @ weights
        scores -= np.repeat(np.logaddexp.reduceat(scores, starts), sizes)
        away = weights - prior
        return -target @ scores + _PULL * away @ away / 2, signals.T @ (np.exp(scores) - target) + _PULL * away

    return Weights(fusion=minimize(loss, prior, jac=True, method="L-BFGS-B").x, **memory)


def applied(ranking: Ranking, weights: Weights, k: int) -> Ranking:
    shortlist, table = _signals(ranking, weights.derived(_Memory), max(k, SHORTLIST))
    return shortlist.rescored(by_range(table @ weights["fusion"]))


class _Memory:
    def __init__(self, weights: Weights) -> None:
        self.questions = weights["questions"].astype(np.float32)
        self.kinds: list[str] = weights["kinds"].tolist()
        self.answers: list[list[str]] = [[] for _ in self.questions]
        for at, doc_id in zip(weights["asked"].tolist(), weights["answered_by"].tolist(), strict=True):
            self.answers[at].append(doc_id)


def _signals(
    ranking: Ranking, memory: _Memory, size: int, forgotten: Collection[int] = ()
) -> tuple[Ranking, np.ndarray]:
    snapshot, query = ranking.snapshot, ranking.query
    likeness = memory.questions @ query.vector
    recalled: dict[int, list[float]] = {}
    for at in [at for at in np.argsort(-likeness, kind="stable")[: _RECALLED + len(forgotten)] if at not in forgotten][
        :_RECALLED
    ]:
        for number in (snapshot.catalog.numbers.get(doc_id) for doc_id in memory.answers[at]):
            if number is not None and (query.allowed is None or query.allowed[number]) and snapshot.rows_of(number):
                recalled.setdefault(number, []).append(max(float(likeness[at]), 0.0))
    listed, rows = set(ranking.owners[:size].tolist()), ranking.rows[:size].tolist()
    for chunks in (snapshot.rows_of(number) for number in recalled if number not in listed):
        rows.append(chunks[int(np.argmax(snapshot.vectors.exact[chunks.start : chunks.stop] @ query.vector))])
    plain = np.pad(ranking.scores[:size], (0, len(rows) - len(ranking.scores[:size])))
    shortlist = replace(ranking, rows=np.array(rows), scores=plain)

    vectors, (centre, echo) = snapshot.vectors.exact[rows], ranking.echo()
    lexical, dense = query.matches[rows].astype(float), (vectors @ query.vector).astype(float)
    likes = [recalled.get(number, [0.0]) for number in shortlist.owners.tolist()]
    likest = np.array([each[0] for each in likes])
    columns = [
        plain,
        *(by_range(each) for each in (lexical, dense, echo[rows], vectors @ centre)),
        *(by_rank(each) ** 8 for each in (lexical, dense)),
        2 * dense,
        snapshot.coverage(query.text, shortlist.owners),
        2 * likest**2,
        2 * likest**6,
        2 * likest**2 * plain,
        np.log1p([sum(like**3 for like in each) for each in likes]),
        shortlist.recency(),
        *(shortlist.having(kind) for kind in memory.kinds),
    ]
    return shortlist, np.column_stack(columns)
