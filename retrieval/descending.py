"""From the summaries that are most like a query down to the passages that they stand for."""

import numpy as np

from honed.retrieval.ranking import Gains, Ranking
from honed.retrieval.tree import Tree
from honed.signatures.values import Step

SUMMARIES = 3
_MARGIN = 0.1
"""A summary counts for nothing when its cosine is this far below the best passage's, or the best summary's."""


def descended(ranking: Ranking, tree: Tree, weight: float) -> Ranking:
    """A question is broad as far as a summary fits it as well as any one passage does. A narrow one is left alone."""
    query, gains = ranking.query, Gains()
    nodes, likeness = tree.nearest(query.vector, SUMMARIES, query.allowed)
    closest = (ranking.snapshot.vectors.exact[ranking.rows] @ query.vector).max()
    for node, like in zip(nodes.tolist(), likeness.tolist(), strict=True):
        if breadth := np.clip(1 - (np.array([closest, likeness[0]]) - like) / _MARGIN, 0, 1).prod():
            rows = (sources := tree.nodes["sources"][node])[sources >= 0]
            gains.offer(rows, np.full(len(rows), weight * breadth), (Step(summary=tree.summary(node).text),))
    return ranking.raised(gains)
