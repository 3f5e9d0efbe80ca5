"""What the compiler asks of a metric and of a trained part, and what an assistant asks of a guard."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import dspy
import numpy as np

T = TypeVar("T")


class Metric(Protocol):
    """DSPy's shape. It returns a boolean, a number from 0 to 1, or a prediction with such a `score`."""

    def __call__(self, example: dspy.Example, prediction: dspy.Prediction, /) -> Any: ...


class Weights(Mapping[str, np.ndarray]):
    """The named arrays that a part has learned. They never change, so copies of a program share them."""

    def __init__(self, **arrays: Any) -> None:
        self._arrays = {name: np.asarray(array) for name, array in arrays.items()}
        self._derived: dict[Any, Any] = {}

    def derived(self, make: Callable[[Self], T]) -> T:
        """What `make` builds from these weights, built once."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return self._derived[make]

    def under(self, prefix: str) -> "Weights":
        """The arrays whose names begin with the prefix, without it."""
        return Weights(**{name.removeprefix(prefix): each for name, each in self.items() if name.startswith(prefix)})

    @cached_property
    def identity(self) -> str:
        state = sha256()
        for name, array in sorted(self._arrays.items()):
            state.update(f"{name}{array.shape}".encode() + array.tobytes())
        return state.hexdigest()

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


@runtime_checkable
class Fittable(Protocol):
    """A module that learns from labelled rows. What it learns may depend on its own knobs, and on no others."""

    weights: Weights

    def fit(self, examples: Sequence[dspy.Example]) -> None:
        """Replace `weights` with what these examples teach."""


Place = Literal["incoming", "material", "outgoing"]
"""A user's message; retrieved text or a tool's result; an answer."""


class Finding(NamedTuple):
    """Where in a text a guard saw something, and what kind of thing."""

    guard: str
    kind: str
    start: int
    end: int


@runtime_checkable
class Guard(Protocol):
    """A check on a text. It only reports: what is done about a finding is decided by whoever calls it."""

    name: str

    @property
    def places(self) -> Collection[str]:
        """Each `Place` at which it is asked."""

    def __call__(self, *, text: str, **about: Any) -> dspy.Prediction:
        """A prediction with `findings`. `about` has `place`, and for an answer `prompts`, `evidence` and `said`."""
