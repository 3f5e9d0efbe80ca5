"""The values of an agent's loop: what it may call, what it called, and what came of that."""

import json
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from honed.signatures.hops import Hop

Outcome = Literal["ok", "simulated", "failed", "invalid", "denied", "rejected", "expired", "skipped"]
Status = Literal["done", "needs_approval", "stopped"]
Reason = Literal[
    "answered",
    "asked",
    "approval",
    "outcome_unknown",
    "approval_expired",
    "max_steps",
    "max_calls",
    "max_tokens",
    "max_usd",
    "max_seconds",
    "loop",
    "max_hops",
    "cycle",
    "beyond_rung",
    "invalid_call",
    "invalid_plan",
    "abandoned",
    "unverified",
    "model_error",
    "switched_off",
    "interrupted",
]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class ToolSpec(Value):
    """All that a model is told about a tool."""

    name: str = Field(min_length=1)
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}
    """A JSON Schema for the arguments, as one object."""

    @model_validator(mode="before")
    @classmethod
    def _from_any_provider(cls, given: Any) -> Any:
        """A tool may also be written as OpenAI's, Anthropic's or MCP's API has it."""
        if not isinstance(given, dict):
            return given
        given = given["function"] if isinstance(given.get("function"), dict) else given
        schema = given.get("parameters") or given.get("input_schema") or given.get("inputSchema")
        return {key: value for key, value in (given | {"parameters": schema}).items() if value is not None}

    @property
    def properties(self) -> dict[str, Any]:
        return self.parameters.get("properties") or {}

    @property
    def required(self) -> list[str]:
        return self.parameters.get("required") or []


class Call(Value):
    name: str
    arguments: dict[str, Any] = {}

    def __str__(self) -> str:
        given = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in self.arguments.items())
        return f"{self.name}({', '.join(given)})"


class Observation(Value):
    status: Outcome
    text: str
    """The result or the failure, cleaned and capped: exactly what the model reads."""
    private: bool = False
    """It was for this caller's eyes only, so it never becomes a demo."""

    @property
    def succeeded(self) -> bool:
        return self.status in ("ok", "simulated")


class Step(Value):
    """One call. Calls that were proposed together share a turn and a thought."""

    turn: int
    thought: str = ""
    action: Call
    effect: Literal["read", "write", "plan"] = "read"
    """`plan` is no call: it is one approver's say on a whole plan, and is left out of an agent's outputs."""
    observation: Observation | None = None
    """None while the call waits."""
    member: str = Field(default="", exclude_if=lambda name: not name)
    """In a team, who made it."""
    provider_state: dict[str, Any] = Field(default={}, exclude=True, repr=False)
    """What a provider attached to the call, and wants back with its result."""
    place: str = Field(default="", exclude=True, repr=False)
    """Which step of a plan it carries out, or for a `plan`, whose say it is."""
    undoes: int | None = Field(default=None, exclude=True, repr=False)
    """The position of the write that it takes back."""

    @property
    def succeeded(self) -> bool:
        return self.observation is not None and self.observation.succeeded


class Turn(Value):
    """An earlier message of the conversation."""

    role: Literal["user", "assistant", "system"]
    content: str


class Approval(Value):
    """A write that waits for a person, or a whole plan, whose `arguments` then list its `writes`."""

    id: str
    name: str
    arguments: dict[str, Any]
    state: Literal["pending", "interrupted", "unknown"]
    """`interrupted`: it was decided, and the run died before its end. `unknown`: it began, and nobody saw it end."""
    approver: str
    """The role that may decide, or `caller`."""
    why: str
    """The model's own reason for the call."""
    request: str
    evidence: list[Step]
    """The calls that came before it, with their results."""
    run_id: str
    agent: str
    user: str | None
    tenant: str | None
    expires: datetime | None
    hops: list[Hop] = []
    """How it came to the member or the inner agent that proposed it."""
