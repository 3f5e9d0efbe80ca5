"""A tunable setting that is saved with its module."""

import time
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from dspy.predict.parameter import Parameter

from honed.core.errors import InputError
from honed.core.run import Event, current_run

T = TypeVar("T", bound=bool | int | float | str | None)

RANGE_STEPS = 5


class Knob(Parameter, Generic[T]):
    """A setting that the compiler may change: `Knob(3, choices=(2, 3, 5))` or `Knob(0.5, low=0.0, high=1.0)`.

    Read it as `knob.value` inside `forward`.
    """

    def __init__(
        self,
        default: T,
        *,
        choices: Sequence[T] = (),
        low: float | None = None,
        high: float | None = None,
        dear: bool = False,
        lengthens: bool = False,
    ):
        """A `dear` knob takes long to try, as when it means indexing again, so it is tried last and on its own.

        One that `lengthens` the answer is tried first where the references are long.
        """
        if not choices and low is not None and high is not None and low < high:
            steps = [low + (high - low) * step / (RANGE_STEPS - 1) for step in range(RANGE_STEPS)]
            whole = all(isinstance(number, int) for number in (default, low, high))
            tried: list[Any] = [round(step) if whole else float(f"{step:.6g}") for step in steps]
        elif choices and low is None and high is None:
            tried = list(choices)
        else:
            raise InputError("A Knob takes either choices=, or low= and a larger high=.")
        if not all(isinstance(item, bool | int | float | str | None) for item in (default, *tried)):
            raise InputError("A Knob holds numbers, strings, booleans or None, so that it can be saved as JSON.")
        self.value: T = default
        self.dear, self.lengthens = dear, lengthens
        self.choices: tuple[T, ...] = tuple(dict.fromkeys([default, *tried]))
        """The values that the compiler tries, the default first."""

    def dump_state(self, json_mode: bool = True) -> dict[str, T]:
        return {"value": self.value}

    def load_state(self, state: dict[str, T]) -> None:
        self.value = state["value"]

    def reset(self) -> None:
        """DSPy's optimizers reset every parameter to clear demos. A knob keeps its value."""

    def __repr__(self) -> str:
        return f"Knob({self.value!r}, choices={self.choices!r})"


class Threshold(Knob[float]):
    """A cut-off that the compiler fits from the scores that it is given: `if self.sure.passes(confidence):`."""

    def __init__(self, default: float) -> None:
        super().__init__(default, choices=(default,))
        self.path = ""
        """Where it stands in its program, once a compile has set it."""

    def passes(self, score: float) -> bool:
        current_run().emit(Event("threshold", self.path, time.time(), 0.0, None, None, confidence=float(score)))
        return bool(score >= self.value)
