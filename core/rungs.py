"""A knob whose values go from the simplest way of doing a job to the most elaborate."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from honed.core.knob import Knob, T

Labels = Sequence[Mapping[str, Any]]


class Rungs(Knob[T]):
    """A higher rung has to beat the present one. A lower one has to do all that it does, for less."""

    def __init__(
        self, default: T, *, simplest_first: Sequence[T], suits: Callable[[T, Labels], bool] | None = None
    ) -> None:
        """`suits` tells from the rows' labels alone whether a rung could do them all."""
        self.order, self._suits = tuple(simplest_first), suits
        super().__init__(default, choices=self.order[self.order.index(default) :], dear=True)

    def height(self, value: Any) -> int:
        return self.order.index(value) if value in self.order else len(self.order)

    def below(self, value: Any, labels: Labels) -> list[T]:
        """The lower rungs that are worth a try, the lowest first."""
        return [each for each in self.order[: self.height(value)] if not self._suits or self._suits(each, labels)]
