"""The `webhook:` key of a server's settings."""

from typing import Any, Literal, get_args

import httpx
from pydantic import Field, field_validator

from honed.core.validation import Settings
from honed.tools.secrets import variable

EventType = Literal[
    "approval.waiting",
    "approval.unknown",
    "run.finished",
    "escalation.waiting",
    "draft.waiting",
    "limit.breached",
    "limit.recovered",
    "candidate.withdrawn",
    "version.changed",
    "version.failed",
]


class WebhookSettings(Settings):
    url: str
    secret_env: str
    """The variable that holds the signing secret."""
    events: tuple[EventType, ...] = Field(default=get_args(EventType), min_length=1)

    @field_validator("events", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @field_validator("secret_env")
    @classmethod
    def _not_the_secret_itself(cls, given: str) -> str:
        return variable("" if given.startswith("whsec_") else given)

    @field_validator("url")
    @classmethod
    def _whole(cls, given: str) -> str:
        try:
            url = httpx.URL(given)
            usable = url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 65536 and " " not in given
        except (httpx.InvalidURL, ValueError):
            usable = False
        if not usable:
            raise ValueError("It is not a whole URL. Write it as https://app.example.com/hooks")
        if url.userinfo:
            raise ValueError("Leave the login out. The receiver knows the server by its signature")
        return given
