"""One item of an experiment's `models:` list."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from honed.core.hosts import is_this_machine
from honed.core.validation import Settings
from honed.models.errors import ModelUnavailable

DEFAULT_READER = "local/google/flan-t5-base"
DEFAULT_CHAT = "local/HuggingFaceTB/SmolLM2-360M-Instruct"

_SECRET_OPTION = re.compile(
    r"(key|secret|password|headers|credentials?|authorization|(api|auth|access|bearer|hf|^)token)$"
)
_OWN_KEYS = {"apibase": "url", "baseurl": "url", "n": "a dspy.BestOfN module"} | dict.fromkeys(
    ["maxtokens", "maxcompletiontokens", "maxoutputtokens", "numpredict", "npredict"], "max_tokens"
)
"""Options that would go behind the gateway's back, and what to use instead."""


def locate(name: str, folder: Path) -> str:
    """An embedded model's hub id as it is, or its folder as an absolute path."""
    path = folder / Path(name).expanduser()
    return str(path.resolve()) if name.startswith((".", "~")) or (path / "config.json").exists() else name


class Price(Settings):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    """For the tokens of prompts."""
    output: NonNegativeFloat
    """For the tokens of replies. An encoder's price has none."""

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


class ModelEntry(Settings):
    name: str = Field(pattern=r"^\S.*$")
    """`local/<hub id or folder>`, `ollama/<model>`, `server/<model>`, or any model string that DSPy takes."""
    url: str | None = None
    """The server's address. A provider's usual key is never sent to it."""
    key_env: str | None = None
    """The name of the environment variable that holds the key."""
    revision: str | None = None
    """For a local model: the commit on the hub. A compile fills it in."""
    price: Price | None = None
    """US dollars for a million tokens, if it is not known. See docs/models.md#prices."""
    context: PositiveInt | None = None
    """The most tokens that a prompt and its reply may take."""
    max_tokens: PositiveInt | None = None
    """The most tokens in a reply."""
    concurrency: PositiveInt = Field(default=4, le=256)
    """Calls in flight at once to a remote model."""
    rpm: PositiveFloat | None = None
    """The most requests in a minute."""
    tpm: PositiveFloat | None = None
    """The most tokens in a minute."""
    logprobs: bool = True
    """Whether it may be asked for its tokens' probabilities, which a cascade needs."""
    # Left out when unset, since an index is stored under a hash of its encoder's entry.
    vision: bool | Literal["always"] | None = Field(default=None, exclude_if=lambda value: value is None)
    """Whether it accepts images, if not as DSPy's list or Ollama says. `always` sends them though guards redact."""
    timeout: PositiveFloat = 120
    """Seconds to wait for a remote reply."""
    retries: int = Field(default=3, ge=0, le=10)
    """Further attempts after a rate limit, a timeout or a server's fault."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Passed to the provider with every request."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        if self.provider == "server" and not self.url:
            raise ValueError(f'{self.name} needs a url, such as "http://127.0.0.1:8080/v1".')
        if self.vision and self.embedded:
            raise ValueError(f"{self.name} runs in process, where only text is read. Serve it with Ollama or a server.")
        if self.url:
            address = urlsplit(self.url)
            if address.scheme not in ("http", "https") or not address.hostname:
                raise ValueError("The url must start with http:// or https://.")
            if address.username or address.password or address.query:
                raise ValueError(
                    "The url is saved with the program, so it cannot hold a login or a query. Use key_env."
                )
        if self.key_env and not re.fullmatch(r"[A-Za-z_]\w*", self.key_env):
            raise ValueError("key_env is the name of an environment variable, not the key itself.")
        for option in _keys(self.options):
            plain = re.sub(r"[^a-z]", "", option.lower())
            if _SECRET_OPTION.search(plain) and plain != "promptcachekey":
                raise ValueError(f'Options are saved with the program, so "{option}" is refused. Use key_env.')
            if plain in _OWN_KEYS:
                raise ValueError(f'"{option}" cannot be an option. Use {_OWN_KEYS[plain]}.')
        return self

    @property
    def provider(self) -> str:
        return self.name.partition("/")[0].replace("ollama_chat", "ollama")

    @property
    def model(self) -> str:
        return self.name.partition("/")[2]

    @property
    def embedded(self) -> bool:
        return self.provider == "local"

    @property
    def leaves_machine(self) -> bool:
        """Whether `url` names another machine."""
        return not is_this_machine(urlsplit(self.url or "").hostname or "localhost")

    @property
    def needs_trust(self) -> bool:
        """Whether a file from elsewhere could use this entry to send a key or text to a host of its choosing."""
        return bool(self.key_env or self.leaves_machine)

    @property
    def destination(self) -> str:
        key = f" with the key in {self.key_env}" if self.key_env else ""
        return f"sends prompts to {self.url or self.name}{key}"

    @property
    def paid(self) -> bool:
        """Whether calls may cost money. A model on this machine is free unless it is given a price."""
        if self.price:
            return self.price.of(1, 1) > 0
        return self.provider not in ("local", "ollama", "server") or self.leaves_machine

    def found_from(self, folder: Path) -> Self:
        """The same entry, with a local model's folder made absolute."""
        return self.model_copy(update={"name": f"local/{locate(self.model, folder)}"}) if self.embedded else self

    def key(self) -> str | None:
        if self.key_env and not os.environ.get(self.key_env):
            raise ModelUnavailable(f"{self.name} needs a key in {self.key_env}, which is not set.")
        return os.environ[self.key_env] if self.key_env else None


def _keys(value: JsonValue) -> Iterator[str]:
    """The keys at any depth."""
    if isinstance(value, dict):
        yield from value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _keys(inner)
