"""The keys of a server's settings that say what is kept of its turns."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from honed.core.validation import Settings


class TraceSettings(Settings):
    to: Literal["auto", "mlflow", "otlp", "off"] = "auto"
    """`auto` is OTLP if an endpoint is named here or in the environment, and else MLflow for a registered version."""
    endpoint: str | None = None
    sample: float = Field(default=0.1, ge=0, le=1)
    """The share of the turns that did not fail."""
    per_second: PositiveFloat = 0.2

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {"to": given} if isinstance(given, str | bool) else given

    @field_validator("to", mode="before")
    @classmethod
    def _switched(cls, given: Any) -> Any:
        """YAML reads a bare `off` as false."""
        return ("auto" if given else "off") if isinstance(given, bool) else given

    @model_validator(mode="after")
    def _a_collector(self) -> Self:
        if self.endpoint and not self.endpoint.startswith(("http://", "https://")):
            raise ValueError("Write the endpoint as a URL, such as http://localhost:4318")
        if self.endpoint and self.to == "mlflow":
            raise ValueError("An endpoint is for OTLP. MLflow's is in MLFLOW_TRACKING_URI")
        return self


class ReviewSettings(Settings):
    sample: float = Field(default=0.02, ge=0, le=1)
    """The share of ordinary turns that join the queue."""
    text: Literal["masked", "plain", "none"] = "masked"
    keep_days: PositiveFloat = Field(default=30, le=36_500)
    most_turns: PositiveInt = 500_000
    """Outside the queue. Figures still cover the turns that this pushes out."""
