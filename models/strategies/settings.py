"""What a user says about strategies, in the experiment file or on a module, and what that means for each predictor."""

from collections.abc import Iterable
from typing import Annotated, Any, get_args

import dspy
from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer

from honed.core.errors import InputError, suggest
from honed.core.parts import predictors, walk
from honed.models.binding import REASONING, Binding, Effort, StrategyName

NAMES: tuple[str, ...] = get_args(StrategyName)

_SETTINGS: dict[StrategyName, set[str]] = {
    "refine": {"rubric", "rounds"},
    "vote": {"samples"},
    "tree": {"width", "depth"},
}


class Strategy(Effort):
    """Sets or restricts a predictor's strategy: `self.solve.strategy = honed.Strategy(use="vote", samples=7)`."""

    use: Annotated[list[StrategyName], Field(min_length=1)] | None = None
    """Those that the compiler chooses among, the baseline's first. By default it chooses among all."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {"use": given} if isinstance(given, str | list) else given

    @field_validator("use", mode="before")
    @classmethod
    def _known(cls, given: Any) -> Any:
        names = [given] if isinstance(given, str) else given
        for name in (each for each in names if each not in NAMES) if isinstance(names, list | tuple) else ():
            raise ValueError(f'"{name}" is not a strategy. {suggest(str(name), NAMES)}')
        return names

    @field_validator("rubric", mode="before")
    @classmethod
    def _one_text(cls, given: Any) -> Any:
        listed = isinstance(given, list) and all(isinstance(each, str) for each in given)
        return "\n".join(f"- {each}" for each in given) if listed else given

    @model_serializer(mode="wrap")
    def _only_what_is_given(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Read back, a default would count as given, and override a module's own setting."""
        return {name: value for name, value in dump(self).items() if name in self.model_fields_set}

    @property
    def asked_for(self) -> list[StrategyName]:
        """Those that are named, or else those that settings are given for."""
        return self.use or [name for name, keys in _SETTINGS.items() if keys & self.model_fields_set]

    def over(self, other: "Strategy") -> "Strategy":
        """The other, with whatever this one sets."""
        return Strategy(**{name: value for each in (other, self) for name, value in each._given(Strategy).items()})

    def effort_over(self, effort: Effort) -> Effort:
        return effort.model_copy(update=self._given(Effort))

    def imposed_on(self, binding: Binding, demos: Iterable[Any]) -> Binding:
        """The binding with a strategy that is allowed, and the sizes that are given."""
        name, effort = binding.strategy, binding.effort
        if self.use and name not in self.use:
            name, effort = self.use[0], Effort()
        # Demos with no reasoning would be lost on samples that reason.
        if name == "vote" and effort.reasons is None and any(not each.get(REASONING) for each in demos):
            effort = effort.model_copy(update={"reasons": False})
        return binding.using(name, self.effort_over(effort))

    def _given(self, kind: type[Effort]) -> dict[str, Any]:
        return {name: value for name, value in self if name in kind.model_fields and name in self.model_fields_set}


class Strategies(Strategy):
    """The experiment's key: settings for all predictors, and for those at or below a path."""

    by_path: dict[str, Strategy] = Field(default_factory=dict)
    """Settings for a predictor, or for those of a module, by attribute path."""


def strategy_of(module: Any) -> Strategy:
    """Any other value under that name, such as a knob, is the module's own business."""
    given = getattr(module, "strategy", None)
    if isinstance(module, dspy.Predict | dspy.ChainOfThought) and isinstance(given, str) and given in NAMES:
        return Strategy.model_validate(given)
    return given if isinstance(given, Strategy) else _UNSET


def hand_down(program: dspy.Module, given: Strategies) -> None:
    """Give each predictor what is set for it. A longer path wins, and at the same path the experiment does."""
    found = predictors(program)
    places = {
        path: each
        for path, each in walk(program)
        if isinstance(each, dspy.Module) and any(_within(inner, path) for inner in found)
    }
    for path in given.by_path.keys() - places.keys():
        known = suggest(path, places) if found else "It prompts no model."
        raise InputError(f'strategy: the program has no predictor at "{path}". {known}')
    by_path = given.by_path | {"self": given.by_path.get("self", _UNSET).over(given)}
    for inner, predictor in found.items():
        settled = _UNSET
        # The walk meets a module before what it holds.
        for path in (each for each in places if _within(inner, each)):
            settled = by_path.get(path, _UNSET).over(strategy_of(places[path]).over(settled))
        if settled.model_fields_set:
            predictor.strategy = settled


def _within(inner: str, outer: str) -> bool:
    return outer == "self" or f"{inner}.".startswith(f"{outer}.")


_UNSET = Strategy()
