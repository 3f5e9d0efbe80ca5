"""From each ticket's proposal to groups of tickets, and where each group leads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from honed.data.shapes import OUT_OF_SCOPE
from honed.experiments.tickets.grouping import Namer, cluster, silhouettes
from honed.experiments.tickets.proposing import Proposal
from honed.experiments.tickets.templates import template_of
from honed.models.embedded.encoders import Encoder
from honed.programs.assisting.settings import BUILT_IN, OTHERWISE, PERSON, UNANSWERED
from honed.retrieval.clustering import unit

_SAME_REQUEST = 0.7
_UNCOVERED = 2 / 3
_POOLS = {
    # The rows that are grouped together: where they lead, and the name of a group that shares no word.
    "questions": ("rag", "other_questions"),
    "uncovered": ("escalate", "not_in_the_pages"),
    "action": ("escalate", "other_requests"),
    "handed over": ("escalate", "handed_over"),
}


@dataclass(frozen=True)
class Group:
    name: str
    route: str
    rows: list[Proposal]
    """The most typical first."""
    template: str | None = None


def groups_of(proposals: Sequence[Proposal], encoder: Encoder) -> list[Group]:
    """Rows that lead to different routes are never in one group. The largest come first."""
    vectors, pools = encoder.encode([each.ticket.message for each in proposals]), [_pool(each) for each in proposals]
    topical = vectors.copy()
    if told := [at for at, each in enumerate(proposals) if each.about]:
        topical[told] = unit(vectors[told] + encoder.encode([proposals[at].about for at in told]))
    worded = [f"{each.about}. {each.ticket.message}" for each in proposals]
    clustered = cache(lambda rows: cluster(topical[list(rows)]))

    def members(pool: str) -> tuple[int, ...]:
        return tuple(at for at, each in enumerate(pools) if each == pool)

    def topics(rows: tuple[int, ...]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        numbers = clustered(rows)
        fits = silhouettes(topical[list(rows)], numbers) if rows else numbers
        yield from ((np.array(rows)[numbers == each], fits[numbers == each]) for each in np.unique(numbers))

    for at, like in _answered_alike(proposals, vectors):
        pools[at] = pools[like]
    # A stray unsupported reply is a gap in a page. A topic of them is one that the pages do not cover.
    for rows, _ in topics(members("questions")):
        kinds = [proposals[at].kind for at in rows if proposals[at].kind != "no reply"]
        if kinds and kinds.count("unsupported") >= _UNCOVERED * len(kinds):
            for at in (each for each in rows if proposals[each].kind in ("unsupported", "no reply")):
                pools[at] = "uncovered"

    namer, groups = Namer(worded, [*BUILT_IN, OUT_OF_SCOPE, OTHERWISE, PERSON, UNANSWERED]), list[Group]()
    for pool in sorted(set(pools), key=lambda each: (each in _POOLS, each)):
        if pool not in _POOLS:
            route, _, tool = pool.partition(":")
            rows = np.array(members(pool))
            groups.append(_group(namer.unique(tool) if tool else route, route, proposals, rows, vectors))
            continue
        route, otherwise = _POOLS[pool]
        for rows, fits in sorted(topics(members(pool)), key=lambda each: -len(each[0])):
            titles = [proposals[at].about for at in rows if proposals[at].pages]
            name = namer.name([worded[at] for at in rows], titles, otherwise)
            doubted = {at: _doubted(proposals[at], fit) for at, fit in zip(rows.tolist(), fits.tolist(), strict=True)}
            groups.append(_group(name, route, doubted, rows, vectors))
    return sorted(groups, key=lambda group: (-len(group.rows), group.name))


def _pool(proposal: Proposal) -> str:
    if proposal.call:
        return f"agent:{proposal.call['name']}"
    return "small_talk" if proposal.kind == "small talk" else proposal.kind if proposal.kind in _POOLS else "questions"


def _answered_alike(proposals: Sequence[Proposal], vectors: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each row with no reply that asks the same as one that has a reply, and that row."""
    rows = defaultdict(list)
    for at, each in enumerate(proposals):
        rows[each.kind == "no reply"].append(at)
    answered = vectors[rows[False]]
    for at in rows[True] if rows[False] else ():
        if (likeness := answered @ vectors[at]).max() >= _SAME_REQUEST:
            yield at, rows[False][int(likeness.argmax())]


def _doubted(proposal: Proposal, fit: float) -> Proposal:
    """A row at the edge of its group is less certain."""
    return replace(proposal, certainty=proposal.certainty * min(0.9 + 0.4 * fit, 1.0))


def _group(
    name: str, route: str, proposals: Sequence[Proposal] | dict[int, Proposal], rows: np.ndarray, vectors: np.ndarray
) -> Group:
    found = [proposals[at] for at in rows[np.argsort(-vectors[rows] @ vectors[rows].sum(axis=0), kind="stable")]]
    return Group(name, route, found, template_of([" ".join(each.said) for each in found if each.said]))
