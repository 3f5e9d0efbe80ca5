"""What labelled requests say about a new one: the calls of those most alike, and a classifier for the first call."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from honed.core.protocols import Weights
from honed.programs.acting.signals import Reading
from honed.programs.routing import kernel
from honed.signatures.actions import Call

NEIGHBOURS = 12
FOLDS = 10
ROWS_A_TOOL = 3
"""With fewer rows than this for each tool, on average, tools hardly recur, and a classifier would learn nothing."""

_KERNEL = {"characters": 0.5, "sharpness": 2.0, "ridge": 0.1}
_SHARPNESS, _BARELY_ALIKE = 12, 0.35
_NO_TOOL = ""


@dataclass(frozen=True)
class Precedent:
    neighbours: list[tuple[float, float, list[str], list[str] | None]]
    """Each near row's share of the vote, its likeness, its calls, and its tools if it had its own."""
    classified: dict[str, float]
    """The classifier's score for each tool, less its score for none."""

    def signals(self, tools: Sequence[str], done: Sequence[Call]) -> dict[str, dict[str, float]]:
        found: dict[str, dict[str, float]] = {name: defaultdict(float) for name in tools}
        made = Counter(call.name for call in done)
        for share, alike, calls, offered in self.neighbours:
            left = Counter(calls) - made
            following = next((name for name in calls if name in left), None)
            if following in found and made <= Counter(calls):
                found[following]["votes"] += share
                found[following]["nearest"] = max(found[following]["nearest"], alike)
            # A row says nothing against a tool that it was not offered.
            for name in found.keys() & (offered or found) if not following else ():
                found[name]["votes_for_none"] += share
        for name in found.keys() & self.classified.keys():
            found[name]["classified"] = self.classified[name] * (name not in made)
        return found


def learn(
    readings: Sequence[Reading], courses: Sequence[tuple[list[str], list[str] | None]]
) -> tuple[Weights, list[Precedent]]:
    """What is kept of the rows, and each row's precedent as if it had been left out. `courses` are calls and tools."""
    arrays: dict[str, Any] = {
        "requests": np.stack([each.vector for each in readings]),
        "courses": [json.dumps(each) for each in courses],
    }
    firsts = np.array([calls[0] if calls else _NO_TOOL for calls, _ in courses])
    classified: list[dict[str, float]] = [{} for _ in readings]
    if 1 < len(set(firsts)) <= len(readings) / ROWS_A_TOOL:
        rows = np.arange(len(readings))
        folds = min(FOLDS if len(rows) < 2000 else 3, len(rows))
        for fold in range(folds):
            head = Weights(**_head(readings, firsts, rows[rows % folds != fold]))
            for at in rows[fold::folds]:
                classified[at] = _classify(readings[at], head)
        arrays |= _head(readings, firsts, rows)
    known = Weights(**arrays)
    return known, [Precedent(_near(r, known, held_out=True), c) for r, c in zip(readings, classified, strict=True)]


def precedent(reading: Reading, known: Weights) -> Precedent:
    return Precedent(_near(reading, known) if known else [], _classify(reading, known) if "firsts" in known else {})


def commonest(known: Weights) -> list[str]:
    """The sequence of tools that the most rows expect."""
    return known.derived(_commonest) if known else []


def _commonest(known: Weights) -> list[str]:
    counts = Counter(tuple(calls) for calls, _ in map(_course, known["courses"].tolist()) if calls)
    return [name for calls, _ in counts.most_common(1) for name in calls]


def _head(readings: Sequence[Reading], firsts: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    names, classes = np.unique(firsts[rows], return_inverse=True)
    texts, vectors = [readings[at].request for at in rows], np.stack([readings[at].vector for at in rows])
    return {"firsts": names, **kernel.train(texts, vectors, classes, **_KERNEL)}


def _classify(reading: Reading, head: Weights) -> dict[str, float]:
    found = kernel.Kernel.load(head)([reading.request], reading.vector[None])[0] @ head["coefficients"]
    scores = dict(zip(head["firsts"].tolist(), found.tolist(), strict=True))
    return {name: score - scores.get(_NO_TOOL, 0.0) for name, score in scores.items()}


def _near(reading: Reading, known: Weights, held_out: bool = False) -> list[Any]:
    alike = known["requests"] @ reading.vector
    nearest = [at for at in np.argsort(-alike)[: 2 * NEIGHBOURS] if not (held_out and alike[at] > 0.99)][:NEIGHBOURS]
    pull = np.exp(_SHARPNESS * alike[nearest])
    # One neighbour that is barely alike abstains, so that far ones get little say.
    shares = pull / (pull.sum() + np.exp(_SHARPNESS * _BARELY_ALIKE))
    return [
        (float(share), float(alike[at]), *_course(str(known["courses"][at])))
        for share, at in zip(shares, nearest, strict=True)
    ]


_course = lru_cache(maxsize=4096)(json.loads)
