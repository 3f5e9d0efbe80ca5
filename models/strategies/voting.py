"""Self-consistency: several replies, and the one that most of them agree with."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dspy

from honed.models.acting import is_acting
from honed.models.binding import Effort
from honed.models.strategies.agreeing import agree, likeness, normal
from honed.models.strategies.asking import Asker, Reply, results_of


def vote(asker: Asker, effort: Effort) -> Reply:
    """Its confidence is the share of the samples that agree with it, counting those that failed."""
    asked: list[Reply | Exception] = []
    said: dict[int, Any] = {}
    sides: list[list[int]] = []
    while more := _needed(sides, effort.samples - len(asked)):
        asked += asker.together([partial(asker.answer, sample=len(asked) + at) for at in range(more)])
        said = {at: normal(results_of(each.outputs)) for at, each in enumerate(asked) if isinstance(each, Reply)}
        # A step is a vote for its calls, or for answering, however the answer is worded.
        sides = _sides({at: each["calls"] for at, each in said.items()} if is_acting(asker.signature) else said)
        if not sides and not any(map(_may_differ, asked)):
            break
    # Of equals, the first sample wins, which is the one that a single call would have given.
    ranks = {
        at: (len(side), round(sum(likeness(said[at], other) for other in said.values()), 6), -at)
        for side in sides
        for at in side
    }
    best = max(ranks, key=ranks.__getitem__, default=0)
    if isinstance(chosen := asked[best], Exception):
        raise chosen
    return Reply(chosen.outputs, ranks[best][0] / len(asked))


def _needed(sides: Sequence[list[int]], left: int) -> int:
    """The fewest further samples that could put the result beyond the reach of the rest. 0 if it already is."""
    first, second, *_ = *sorted(map(len, sides), reverse=True), 0, 0
    return min(max((second + left - first) // 2 + 1, 0), left)


def _sides(ballots: dict[int, Any]) -> list[list[int]]:
    sides: list[list[int]] = []
    for at, ballot in ballots.items():
        if side := next((each for each in sides if agree(ballots[each[0]], ballot)), None):
            side.append(at)
        else:
            sides.append([at])
    return sides


def _may_differ(failure: object) -> bool:
    """A reply that could not be read may be followed by one that can. A prompt that is refused stays refused."""
    return isinstance(failure, dspy.AdapterParseError)
