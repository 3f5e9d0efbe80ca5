"""How a predictor is tied to a model."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

AdapterName = Literal["compact", "json"]
Strategy = Literal["as written", "reasoned", "direct"]

REASONING = "reasoning"
"""The output field that `reasoned` adds and `direct` leaves empty. `dspy.ChainOfThought` gives it this name."""


class Binding(BaseModel):
    """Which model a predictor uses, and how it is prompted. It names the model and holds nothing of it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str
    adapter: AdapterName
    strategy: Strategy = "as written"
    fallback: "Binding | None" = None
    """In a cascade, what answers when the model fails, or its confidence is below `threshold`."""
    threshold: float = 0.0

    @property
    def models(self) -> list[str]:
        return [self.model, *(self.fallback.models if self.fallback else ())]
