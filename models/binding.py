"""How a predictor is tied to a model."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from honed.core.validation import Settings

AdapterName = Literal["compact", "json"]
Prompted = Literal["as written", "reasoned", "direct"]
StrategyName = Literal["as written", "direct", "reasoned", "refine", "vote", "tree"]

DEAR: tuple[StrategyName, ...] = ("refine", "vote", "tree")
"""The strategies that take several calls."""
REASONING = "reasoning"
"""The output field that `reasoned` adds and `direct` leaves empty. `dspy.ChainOfThought` gives it this name."""


class Effort(Settings):
    """The settings of the strategies that take several calls."""

    samples: Annotated[int, Field(ge=2, le=25)] = 5
    """The most replies in a vote."""
    width: Annotated[int, Field(ge=2, le=5)] = 2
    """The steps that are proposed at each branching of a tree."""
    depth: Annotated[int, Field(ge=1, le=6)] = 2
    """The most branchings."""
    rounds: Annotated[int, Field(ge=1, le=5)] = 1
    """The most revisions of a draft."""
    rubric: Annotated[str, Field(max_length=4000)] = ""
    """What the critic of a draft, or the judge of a tree's steps, holds it to."""
    reasons: bool | None = None
    """Whether each sample or draft reasons before its outputs. By default a vote's do."""


class Binding(BaseModel):
    """Which model a predictor uses, and how it is prompted. It names the model and holds nothing of it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str
    adapter: AdapterName
    strategy: StrategyName = "as written"
    effort: Effort = Effort()
    fallback: "Binding | None" = None
    """In a cascade, what answers when the model fails, or its confidence is below `threshold`."""
    threshold: float = 0.0

    @property
    def models(self) -> list[str]:
        return [self.model, *(self.fallback.models if self.fallback else ())]

    @property
    def prompted(self) -> Prompted:
        """How each call for the predictor's outputs is put."""
        if self.strategy == "as written" or self.strategy == "direct" or self.strategy == "reasoned":
            return self.strategy
        reasons = self.strategy == "vote" if self.effort.reasons is None else self.effort.reasons
        return "reasoned" if reasons else "as written"

    @property
    def most_calls(self) -> int:
        """To one model, for one prediction."""
        effort = self.effort
        calls = {"vote": effort.samples, "tree": 2 * effort.width * effort.depth + 1, "refine": 2 * effort.rounds + 2}
        return calls.get(self.strategy, 1)

    @property
    def strategy_in_words(self) -> str:
        effort = self.effort
        sizes = {
            "vote": f"samples {effort.samples}",
            "tree": f"width {effort.width}, depth {effort.depth}",
            "refine": f"rounds {effort.rounds}",
        }.get(self.strategy)
        return f"{self.strategy} ({sizes}{', reasoned' * (self.prompted == 'reasoned')})" if sizes else self.strategy

    def using(self, strategy: StrategyName, effort: Effort) -> "Binding":
        """With this strategy, on both models of a cascade. One that takes a single call has no settings."""
        behind = self.fallback and self.fallback.using(strategy, effort)
        effort = effort if strategy in DEAR else Effort()
        return self.model_copy(update={"strategy": strategy, "effort": effort, "fallback": behind})

    def thinking_like(self, other: "Binding") -> "Binding":
        return self.using(other.strategy, other.effort)
