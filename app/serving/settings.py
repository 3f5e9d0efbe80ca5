"""A server's settings file."""

import re
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, field_validator

from honed.app.serving.webhook_settings import WebhookSettings
from honed.core.errors import InputError
from honed.core.validation import Settings, explain
from honed.experiments.operating.settings import ReviewSettings, TraceSettings
from honed.experiments.yaml_file import read_yaml
from honed.tools.database import DAY
from honed.tools.secrets import variable


class KeySettings(Settings):
    key_env: str
    """The variable that holds the key."""
    user: str = Field(min_length=1)
    roles: frozenset[str] = frozenset()
    tenant: str | None = Field(default=None, min_length=1)
    service: bool = False
    """It may state an end user with each request, any of its own roles for them, and a tenant if it has none."""
    requests_per_minute: PositiveInt | None = None

    @field_validator("roles", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [each.strip() for each in given.split(",") if each.strip()] if isinstance(given, str) else given

    @field_validator("key_env")
    @classmethod
    def _not_the_key_itself(cls, given: str) -> str:
        return variable(given)


class Limits(Settings):
    body_kb: PositiveInt = 1024
    requests_per_minute: PositiveInt = 60_000
    """For each key."""
    user_requests_per_minute: PositiveInt | None = None
    """For each end user that a service key states."""
    threads: int = Field(default=32, ge=1, le=1024)
    """Turns that a process takes at once."""
    queue: int = Field(default=256, ge=0)
    """Turns that may wait for a thread."""
    seconds: float = Field(default=120, gt=0, le=DAY)
    """For one turn, with its wait."""


class Alerts(Settings):
    """Limits on the latest turns. A candidate past one is withdrawn, and a champion past one is reported."""

    error_rate: float = Field(default=0.05, ge=0, lt=1)
    p95_seconds: PositiveFloat | None = None
    slowdown: float = Field(default=2.0, gt=1)
    """How many times the champion's P95 a candidate may take."""
    turns: int = Field(default=200, ge=20, le=10_000)


class Trial(Settings):
    """Shares of the traffic, from 0 to 1."""

    ref: str | None = None
    """Left out, it is the served name's candidate."""
    shadow: float = Field(default=0, ge=0, le=1)
    canary: float = Field(default=0, ge=0, le=1)


class ServeSettings(Settings):
    keys: tuple[KeySettings, ...] = ()
    hosts: tuple[str, ...] = ()
    """Further names by which clients reach the server."""
    origins: tuple[str, ...] = ()
    """Other sites whose pages may call it."""
    limits: Limits = Limits()
    alerts: Alerts = Alerts()
    candidate: Trial = Trial()
    about: str = ""
    """What MCP and A2A clients are told that the program is for, in place of its docstring."""
    follow_seconds: float = Field(default=2, gt=0, le=DAY)
    webhook: WebhookSettings | None = None
    traces: TraceSettings = TraceSettings()
    review: ReviewSettings = ReviewSettings()

    @field_validator("keys", "hosts", "origins", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        if given is None:
            raise ValueError("It is empty. List some, or leave it out")
        return given if isinstance(given, list | tuple) else [given]

    @field_validator("origins")
    @classmethod
    def _whole(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        for each in origins:
            if not re.fullmatch(r"https?://[^/*\s]+/*", each):
                raise ValueError(f'"{each}" is not an origin. Write it as https://app.example.com')
        # A browser leaves out the usual port.
        return tuple(re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", o.rstrip("/").lower()) for o in origins)


def read_settings(path: Path | None, *, hosts: list[str], **trial: Any) -> ServeSettings:
    """The file's settings, with those from the command line on top."""
    try:
        read = ServeSettings.model_validate(
            read_yaml(path, "Write keys with values, or leave out --config.") if path else {}
        )
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
    try:
        candidate = Trial(**dict(read.candidate) | {key: value for key, value in trial.items() if value is not None})
    except ValidationError as error:
        raise InputError(f"--candidate: {explain(error)}") from None
    if candidate.ref and not (candidate.shadow or candidate.canary):
        raise InputError(f"Give the candidate {candidate.ref} a share of the traffic, with shadow or canary.")
    if pattern := next((each for each in (*read.hosts, *hosts) if "*" in each), None):
        raise InputError(f'"{pattern}" is not the name of a host. Give each name in full.')
    return read.model_copy(update={"hosts": (*read.hosts, *hosts), "candidate": candidate})
