"""Finding pictures by their looks, beside what words and meanings have found."""

from dataclasses import replace

import numpy as np

from honed.retrieval.ranking import DEPTH, Ranking

CERTAIN = 0.05
"""By how much of a cosine a query has to beat a plain caption to count as much as the best match of text."""


def with_pictures(ranking: Ranking) -> Ranking:
    """Each picture's match is added to the score of its chunk.

    Some picture is always the nearest, so unlike the other retrievers' scores these are not stretched to fill a range.
    """
    snapshot, query = ranking.snapshot, ranking.query
    if not (gallery := snapshot.gallery).model:
        return ranking
    matches = (gallery.vectors @ gallery.model.encode_texts([query.text])[0] - gallery.plain) / CERTAIN
    if query.allowed is not None:
        matches = matches * query.allowed[snapshot.owners[gallery.rows]]
    best = np.argsort(-matches, kind="stable")[: min(DEPTH, np.count_nonzero(matches > 0))]

    def unit(row: int) -> tuple[int, int]:
        return int(snapshot.owners[row]), int(snapshot.chunks[row, 1]) if ranking.passages else 0

    found = {unit(row): (row, score) for row, score in zip(ranking.rows.tolist(), ranking.scores, strict=True)}
    # The best picture of a unit comes last, and stands.
    seen = {unit(gallery.rows[at]): (int(gallery.rows[at]), matches[at]) for at in best[::-1]}
    for place, (row, match) in seen.items():
        own_row, score = found.get(place, (row, 0.0))
        found[place] = (own_row if score >= match else row), score + match
    rows, scores = map(np.array, zip(*found.values(), strict=True))
    return replace(ranking, rows=rows).rescored(scores)
