"""What a compile is after: the best score, the best within limits, or the lowest cost for a given score."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat

from honed.core.validation import Settings
from honed.evaluation.records import Record

SAVING = 0.10
"""Costs that differ by less than this count as the same."""


def table(records: Sequence[Record]) -> np.ndarray:
    """For each record, the figures of a `Standing`."""
    return np.array([(100 * each.score, each.usage.usd, each.seconds or 0.0, each.usage.tokens) for each in records])


@dataclass(frozen=True)
class Standing:
    """Means for a row."""

    score: float
    """Points from 0 to 100."""
    usd: float
    seconds: float
    tokens: float

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        return cls(*map(fmean, table(records).T.tolist())) if records else cls(0, 0, 0, 0)

    @classmethod
    def beside(cls, records: Sequence[Record], reference: Sequence[Record]) -> Self:
        """As it would be on all of the reference's rows, going by how the two differ on the first ones."""
        shared = min(len(records), len(reference))
        own, part, whole = cls.of(records[:shared]), cls.of(reference[:shared]), cls.of(reference)
        costs = (
            mine * all_ / some if some else mine
            for mine, some, all_ in zip(own.costs, part.costs, whole.costs, strict=True)
        )
        return cls(min(max(whole.score + own.score - part.score, 0), 100), *costs)

    @property
    def costs(self) -> tuple[float, float, float]:
        return self.usd, self.seconds, self.tokens

    def cheaper_than(self, other: "Standing") -> bool:
        """In money, or in time where both are free."""
        mine, theirs = (self.usd, other.usd) if self.usd or other.usd else (self.seconds, other.seconds)
        return mine < (1 - SAVING) * theirs


class Objective(Settings):
    max_latency_ms: PositiveFloat | None = None
    """The mean for a row."""
    max_usd_per_1000: PositiveFloat | None = None
    """The cost of 1,000 rows, in US dollars."""
    min_score: float | None = Field(default=None, gt=1, le=100)
    """In points. With it, the cheapest program that reaches it is wanted."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {} if given == "quality" else given

    @property
    def minds_cost(self) -> bool:
        return self != Objective()

    def shortfall(self, standing: Standing) -> float:
        """0 if every limit is met, and more the further it is from that."""
        return sum(self._misses(standing).values())

    def unmet(self, standing: Standing) -> list[str]:
        return [name for name, miss in self._misses(standing).items() if miss]

    def rank(self, standing: Standing) -> tuple[float, ...]:
        """The higher, the better."""
        if self.min_score is None:
            return -self.shortfall(standing), round(standing.score, 6), -standing.usd, -standing.tokens
        return -self.shortfall(standing), -standing.usd, -standing.seconds

    def _misses(self, standing: Standing) -> dict[str, float]:
        ratios = {
            "max_latency_ms": self.max_latency_ms and 1000 * standing.seconds / self.max_latency_ms,
            "max_usd_per_1000": self.max_usd_per_1000 and 1000 * standing.usd / self.max_usd_per_1000,
            "min_score": self.min_score and 2 - standing.score / self.min_score,
        }
        return {name: max(ratio - 1, 0) for name, ratio in ratios.items() if ratio}
