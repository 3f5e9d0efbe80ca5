"""What MCP servers, OpenAPI services and A2A agents have in common: addresses, keys, names and failures."""

import logging
import re
from collections.abc import Container
from dataclasses import dataclass
from http.client import responses
from typing import Any, Self
from urllib.parse import urlsplit

from honed.core.errors import InputError
from honed.core.hosts import is_this_machine
from honed.tools import secrets
from honed.tools.errors import OutcomeUnknown, ToolError
from honed.tools.schemas import problem_with

TIMEOUT = 300.0
CONNECT_SECONDS = 10.0
MAX_REPLY_BYTES = 10 * 2**20
# Hosted models refuse a longer name.
MAX_NAME = 64

# By name, since the MCP SDK uses httpx2, whose classes are not those of httpx.
_BEFORE_SENDING = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError")


def checked_url(owner: str, url: str, *, query: bool = False) -> str:
    try:
        address = urlsplit(url := str(url))
        usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\x00-\x20\x7f]", url):
        raise InputError(f"{owner}: the url must start with http:// or https://, name a host and hold no spaces.")
    if "@" in address.netloc:
        raise InputError(f"{owner}: the url cannot hold a login. Use key_env.")
    if "#" in url or ("?" in url and not query):
        raise InputError(f"{owner}: the url cannot hold a query or a fragment. For a key, use key_env.")
    return url


def checked_timeout(owner: str, seconds: float) -> float:
    if not isinstance(seconds, int | float) or not 0 < seconds <= 86_400:
        raise InputError(f"{owner}: timeout is a number of seconds, above 0 and up to a day.")
    return seconds


def may_use_proxy(url: str) -> bool:
    """A proxy from the environment must not see calls, or keys, that are meant for this machine."""
    return not is_this_machine(urlsplit(url).hostname or "")


def header_secret(variable: str) -> str:
    value = secrets.resolve(variable).strip()
    if not (value and value.isascii() and value.isprintable()):
        raise ToolError(f"The secret in {variable} has characters that HTTP cannot carry.")
    return secrets.hidden(value)


@dataclass(frozen=True)
class Key:
    """A key that is sent as a bearer token, or else as `header`."""

    variable: str | None
    header: str | None

    @classmethod
    def of(cls, owner: str, key_env: str | None, key_header: str | None) -> Self:
        if key_header and not key_env:
            raise InputError(f"{owner}: key_header needs key_env.")
        return cls(None if key_env is None else secrets.variable(key_env), key_header)

    def headers(self) -> dict[str, str]:
        if not self.variable:
            return {}
        key = header_secret(self.variable)
        return {self.header: key} if self.header else {"Authorization": f"Bearer {key}"}


def tool_name(given: str, taken: Container[str]) -> str:
    return unused(re.sub(r"[^A-Za-z0-9_-]+", "_", given)[:MAX_NAME] or "_", taken)


def unused(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name[: MAX_NAME - len(str(number)) - 1]}_{number}"
    return candidate


def excerpt(text: str, length: int = 500) -> str:
    """The start of the text, or its end for a negative length. It is scrubbed first, as half a secret is not found."""
    text = " ".join(secrets.scrubbed(text).split())
    return text[:length] if length > 0 else text[length:]


def status_failure(owner: str, status: int, detail: str = "") -> Exception:
    message = f"{owner} answered HTTP {status} {responses.get(status, '')}".rstrip()
    message += f": {detail}" if (detail := excerpt(detail)) else "."
    if status in (408, 429, 503):
        return ConnectionError(message)
    # A server that fails halfway may have done part of a write, or all of it.
    return OutcomeUnknown(message) if status >= 500 and status != 501 else ToolError(message)


def network_failure(owner: str, error: BaseException) -> Exception:
    kind = type(error).__name__
    if kind in _BEFORE_SENDING:
        return ConnectionError(f"{owner} cannot be reached ({excerpt(str(error)) or kind}).")
    return OutcomeUnknown(f"{owner} gave no full reply ({kind}).")


def checked_against(schema: dict[str, Any], result: Any) -> Any:
    from referencing.exceptions import Unresolvable

    try:
        problem = problem_with(result, schema)
    except (InputError, Unresolvable):
        # A broken promise cannot be told from a kept one.
        return result
    if problem:
        raise ValueError(problem)
    return result


def scrub_log(record: logging.LogRecord) -> bool:
    """A filter for the loggers of libraries that quote URLs and replies."""
    if (clean := secrets.scrubbed(message := record.getMessage())) != message:
        record.msg, record.args = clean, ()
    record.exc_info = None
    return True
