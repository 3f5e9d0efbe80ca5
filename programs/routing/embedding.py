"""The encoders that a router may choose among, what they take to run, and the vectors that they give together."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from honed.core import progress
from honed.core.files import digest
from honed.core.protocols import Weights
from honed.core.run import current_run, running
from honed.models.embedded.encoders import Encoder
from honed.programs.base import once
from honed.programs.routing.products import times
from honed.retrieval.languages import language_of

LARGER = "sentence-transformers/all-mpnet-base-v2"
JOIN = " + "
LONG_BUDGET = 900.0
"""Seconds. A shorter search fetches no larger encoder unasked, and tunes none."""
PAIRED_ROWS = 3000
"""Two encoders make up for few rows. With more than this, the better one does as well alone."""
WIDTH = 384
"""Wider vectors of many rows are projected to this, which loses nothing measurable and is quicker to compare."""

_TUNED = "encoder."
_USED = "router encoders"
_BLOCK, _SAMPLE = 256, 24
_FOREIGN = 0.2
_PREPARING, _STARTING = 60.0, 20.0
"""Seconds to fetch and convert an encoder, and to start the process that tunes one."""
_SLOWER = {Encoder.default: 1, Encoder.multilingual: 2}
_SLOWEST = 6
"""An encoder's time for a text, in units of the default's. One that is not known is taken to be of base size."""
_TRAINING = 3
"""How many times longer it takes to train on a text than to embed it."""


@dataclass(frozen=True)
class Embedder:
    """Texts as unit vectors: those of one encoder, or of several side by side."""

    encoders: list[Encoder]
    basis: np.ndarray | None = None

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        width = sum(each.dimension for each in self.encoders)
        joined = np.hstack([each.encode(texts) * math.sqrt(each.dimension / width) for each in self.encoders])
        return joined if self.basis is None else times(joined, self.basis)


@dataclass(frozen=True)
class Candidates:
    """It is no module, so that an encoder which is only a candidate is not counted among a program's parts."""

    first: Encoder
    listed: tuple[str, ...]

    @property
    def choices(self) -> list[str]:
        """In the order of trying, where a later one has to beat an earlier one."""
        first = self.first.name
        if not self.listed and first == Encoder.default:
            return [first, first + JOIN + LARGER, LARGER, Encoder.multilingual]
        others = [name for name in self.listed if name != first]
        return [first, *others, *(first + JOIN + name for name in others[:1])]

    def open(self, weights: Weights) -> Embedder:
        """The encoders that these weights were learned with, at the same revisions."""
        if "encoders" not in weights:
            return Embedder([self.first])
        first, *others = (self._encoder(*each) for each in weights["encoders"].tolist())
        tuning = weights.under(_TUNED)
        return Embedder([first.tuned(tuning) if tuning else first, *others], weights.get("basis"))

    def learn(
        self, choice: str, texts: Sequence[str], classes: np.ndarray, tuned_on: np.ndarray
    ) -> tuple[dict[str, Any], np.ndarray]:
        """The arrays that `open` needs, and the texts' vectors. The first encoder is tuned on the marked texts."""
        encoders = [self._encoder(name) for name in choice.split(JOIN)]
        arrays: dict[str, Any] = {"encoders": [(each.name, each.revision) for each in encoders]}
        if tuned_on.any():
            tuning = _tuning(encoders[0], [texts[at] for at in np.flatnonzero(tuned_on).tolist()], classes[tuned_on])
            arrays |= {_TUNED + name: array for name, array in tuning.items()}
            encoders[0] = encoders[0].tuned(tuning)
        run, blocks = current_run(), []
        with progress.task("Embedding", len(texts)) as advance:
            for start in range(0, len(texts), _BLOCK):
                run.check()
                blocks.append(Embedder(encoders)(texts[start : start + _BLOCK]))
                advance(len(blocks[-1]))
        _used().update(choice.split(JOIN))
        vectors = np.vstack(blocks)
        if vectors.shape[1] > WIDTH and len(vectors) > 2 * vectors.shape[1]:
            arrays["basis"] = np.ascontiguousarray(np.linalg.eigh(vectors.T @ vectors)[1].T[-WIDTH:])
            vectors = vectors @ arrays["basis"].T
        return arrays, vectors

    def quote(self, choice: str, texts: Sequence[str], tunings: int) -> tuple[float, float]:
        """The seconds that these encoders would add, and the least budget that they are meant for."""
        from honed.models.embedded.tuning import CLASS_EPOCHS, CLASS_TOKENS

        names, sample = choice.split(JOIN), texts[:: max(len(texts) // _SAMPLE, 1)]
        unasked = set(names) - {self.first.name, *self.listed}
        unsuited = unasked and (Encoder.multilingual in unasked) != _foreign(texts)
        if unsuited or (len(names) > 1 and len(texts) > PAIRED_ROWS):
            return math.inf, math.inf
        with running(memo=None):
            clock = time.perf_counter()
            self.first.encode(sample)
            unit = (time.perf_counter() - clock) / len(sample) / _SLOWER.get(self.first.name, _SLOWEST)
        each = {name: unit * _SLOWER.get(name, _SLOWEST) for name in names}
        seconds = sum(_PREPARING + len(texts) * each[name] for name in set(names) - _used())
        if tunings:
            tokens = sum(len(self.first.token_starts(text)) + 2 for text in sample) / len(sample)
            trained = min(CLASS_EPOCHS * len(texts), CLASS_TOKENS / tokens)
            seconds += _STARTING + tunings * each[names[0]] * (_TRAINING * trained + len(texts))
        return seconds, LONG_BUDGET * bool(tunings or LARGER in unasked)

    def _encoder(self, name: str, revision: str | None = None) -> Encoder:
        same = name == self.first.name and revision in (None, self.first.revision)
        return self.first if same else Encoder(name, revision)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def _used() -> set[str]:
    """The encoders whose vectors this compile has already."""
    return once(_USED, set[str])


def _foreign(texts: Sequence[str]) -> bool:
    """Whether much is not English. One message is too short to tell, so they are read ten at a time."""
    sample = texts[:: max(len(texts) // 300, 1)]
    languages = [language_of(" ".join(sample[start : start + 10])) for start in range(0, len(sample), 10)]
    return sum(each != "english" for each in languages) >= _FOREIGN * len(languages)


def _tuning(encoder: Encoder, texts: list[str], classes: np.ndarray) -> Weights:
    from honed.models.embedded.tuning import tune_classes

    key = "tuned", encoder.revision, digest([texts, classes.tolist()])
    return once(key, lambda: tune_classes(encoder, texts, classes))
