"""A second hop, for a question whose answer is in a document that only another document leads to."""

from collections.abc import Callable, Sequence

from honed.programs.evidence import PASSAGE_WEIGHT
from honed.programs.querying import in_turns, joined
from honed.retrieval.catalog import Catalog
from honed.signatures.values import Hit

ASKED_FOR, LINKED, FOUND_AGAIN = 8.0, 12.0, 2.0
"""Log-odds added for a document that the question names, that the best passage names, or that it is found with."""
FIRST_HOP = 5

_MOST_NAMED = 6

Find = Callable[[str, int, Sequence[str]], list[Hit]]
"""The best passages for a query, within these documents if any are given."""


def hop(
    query: str, first: Sequence[Hit], find: Find, judge: Callable[[list[str]], list[float]], catalog: Catalog
) -> list[Hit]:
    """The best passage, and then the others by how well they follow from it."""
    scores = {(hit.doc_id, hit.start): hit.score for hit in first}

    def best_of_each(ids: Sequence[str]) -> list[Hit]:
        wanted = [each for each in ids if each not in {hit.doc_id for hit in first}]
        found = find(query, 3 * len(wanted), wanted) if wanted else []
        return list({hit.doc_id: hit for hit in reversed(found)}.values())[::-1][:_MOST_NAMED]

    def merits(hits: Sequence[Hit]) -> list[float]:
        read = judge([f"{hit.title}: {hit.text}" for hit in hits])
        return [
            each + PASSAGE_WEIGHT * scores.get((hit.doc_id, hit.start), 0.4) + ASKED_FOR * (hit.doc_id in asked)
            for hit, each in zip(hits, read, strict=True)
        ]

    asked = catalog.named_in(query)
    known = dict(zip(hits := [*first, *best_of_each(asked)], merits(hits), strict=True))
    lead = max(known, key=known.__getitem__)
    linked = [each for each in catalog.named_in(lead.text) if each != lead.doc_id]
    again = [hit for hit in find(joined(query, lead.title, lead.text), 3, ()) if hit.doc_id != lead.doc_id][:1]
    others = in_turns([*known, *best_of_each(linked), *again])
    fresh = [hit for hit in others if hit not in known]
    known |= zip(fresh, merits(fresh), strict=True)
    led_to = {hit.doc_id for hit in again}
    ranked = sorted(
        (hit for hit in others if hit is not lead),
        key=lambda hit: -(known[hit] + LINKED * (hit.doc_id in linked) + FOUND_AGAIN * (hit.doc_id in led_to)),
    )
    return [hit.model_copy(update={"score": 0.8**rank}) for rank, hit in enumerate([lead, *ranked])]
