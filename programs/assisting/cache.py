"""Answers that can be given again, to anyone who may read the same documents."""

import copy
import re
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import dspy
import numpy as np

from honed.core.protocols import Weights
from honed.core.run import Event, current_run, listening
from honed.data.personal import find
from honed.data.rows import folded, letters
from honed.models.embedded.encoders import Encoder
from honed.retrieval.snapshot import Snapshot

MOST_ANSWERS = 2000
LOWEST, UNFITTED = 0.85, 0.97
"""Bounds on the semantic threshold: the lowest that labels can justify, and the one used without labels."""
FALSE_HITS = 0.005
"""The share of labelled questions that may find one with another answer above the threshold."""

_FITTED_ROWS, _FEWEST_ROWS = 4000, 30
_DECISIVE = re.compile(r"\w*\d[\w.-]*\b|\b(?:not|no|never|without|un\w{4,}|dis\w{4,}|on|off|before|after)\b|n't")


@dataclass(frozen=True)
class _Entry:
    answer: dspy.Prediction
    vector: np.ndarray | None
    seconds: float
    private: tuple[Event, ...]
    """What said that it draws on a restricted document, to be said again with each use."""


class _Shelf:
    """It lives and dies with one loaded program, so no other version can be given its answers."""

    def __init__(self) -> None:
        self.entries: OrderedDict[tuple[Any, ...], _Entry] = OrderedDict()
        self.lock = threading.Lock()

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Shelf":
        return _Shelf()


class AnswerCache(dspy.Module):
    """The same question, apart from case and spacing, gets the same answer."""

    def __init__(self) -> None:
        self._shelf = _Shelf()

    def answer(self, question: str, snapshot: Snapshot, work: Callable[[], dspy.Prediction]) -> dspy.Prediction:
        run, shelf, clock = current_run(), self._shelf, time.perf_counter()
        access = sha256(snapshot.catalog.visible(run.caller).tobytes()).digest()
        scope = (snapshot.id, run.caller.tenant, access, tuple(_DECISIVE.findall(text := folded(question))))
        with shelf.lock:
            if found := shelf.entries.get((scope, text)):
                shelf.entries.move_to_end((scope, text))
        vector = None if found else self._vector(question)
        if found := found or self._nearest(scope, vector):
            run.replayed("cache", found.seconds)
            for event in found.private:
                run.emit(event)
            return copy.deepcopy(found.answer)
        with listening() as heard:
            answer = work()
        seconds, private = time.perf_counter() - clock, tuple(each for each in heard if each.kind == "private")
        with shelf.lock:
            # An old index's answers may quote what has since been deleted.
            for stale in [key for key in shelf.entries if key[0][0] != snapshot.id]:
                del shelf.entries[stale]
            kept = _Entry(copy.deepcopy(answer), None if answer.abstained else vector, seconds, private)
            shelf.entries[scope, text] = kept
            if len(shelf.entries) > MOST_ANSWERS:
                shelf.entries.popitem(last=False)
        return answer

    def _vector(self, question: str) -> np.ndarray | None:
        return None

    def _nearest(self, scope: Any, vector: np.ndarray | None) -> _Entry | None:
        return None


class SemanticCache(AnswerCache):
    """So does a question that means the same, if it has the same numbers and negations and no personal data."""

    auxiliary = True

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.weights = encoder, Weights()

    @property
    def threshold(self) -> float:
        return float(self.weights.get("threshold", UNFITTED))

    def fit(self, examples: Sequence[dspy.Example]) -> None:
        """Just above the cosine at which labelled questions begin to meet ones that have other answers."""
        rows = [each for each in examples if each.get("question") and "answers" in each][:_FITTED_ROWS]
        self.weights = Weights()
        if len(rows) >= _FEWEST_ROWS:
            vectors = self.encoder.encode([each.question for each in rows])
            answers = [set(map(letters, each.answers)) for each in rows]
            alike = vectors @ vectors.T
            np.fill_diagonal(alike, 0)
            nearest = ((at, np.flatnonzero(row >= LOWEST)) for at, row in enumerate(alike))
            wrong = sorted(
                max((alike[at, other] for other in others if answers[at].isdisjoint(answers[other])), default=0.0)
                for at, others in nearest
            )
            # Few rows meet few neighbours, so they are weaker proof that a low threshold is safe.
            floor = UNFITTED - (UNFITTED - LOWEST) * min(len(rows) / 1000, 1) ** 0.5
            self.weights = Weights(threshold=max(wrong[-1 - int(FALSE_HITS * len(rows))] + 0.005, floor))

    def _vector(self, question: str) -> np.ndarray | None:
        return None if find(question) else self.encoder.encode([question])[0]

    def _nearest(self, scope: Any, vector: np.ndarray | None) -> _Entry | None:
        with self._shelf.lock:
            others = [each for key, each in self._shelf.entries.items() if key[0] == scope and each.vector is not None]
        if vector is None or not others:
            return None
        alike = np.array([each.vector for each in others]) @ vector
        return others[int(alike.argmax())] if alike.max() >= self.threshold else None
