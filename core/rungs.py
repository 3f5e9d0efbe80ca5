"""A knob whose values go from the simplest way of doing a job to the most elaborate."""

from collections.abc import Sequence
from typing import Any

from honed.core.knob import Knob, T


class Rungs(Knob[T]):
    """A higher rung has to beat the present one. A lower one only has to match it."""

    def __init__(self, default: T, *, simplest_first: Sequence[T]) -> None:
        self.order = tuple(simplest_first)
        super().__init__(default, choices=self.order[self.order.index(default) :], dear=True)

    def height(self, value: Any) -> int:
        return self.order.index(value) if value in self.order else len(self.order)
