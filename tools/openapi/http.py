"""Sending one HTTP request, once, and reading a reply of bounded size."""

import json
import logging
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

import httpx

from honed.tools.errors import OutcomeUnknown, ToolError
from honed.tools.remote import CONNECT_SECONDS, may_use_proxy, network_failure, scrub_log, status_failure

# It logs each URL, and some services take their key in the query.
logging.getLogger("httpx").addFilter(scrub_log)


def is_json(media: str) -> bool:
    return media.partition(";")[0].strip().lower().endswith(("/json", "+json"))


@dataclass(frozen=True)
class Reply:
    media: str
    text: str
    size: int
    whole: bool
    """False if reading stopped at the limit."""

    def value(self) -> Any:
        """JSON data, or text, or None for an empty reply. Anything else is named."""
        if not self.size:
            return None
        if is_json(self.media):
            try:
                return json.loads(self.text)
            except (ValueError, RecursionError):
                return self.text
        textual = self.media.startswith("text/") or self.media.endswith(("xml", "yaml", "ndjson"))
        return self.text if textual or self.text.isprintable() else f"[{self.media or 'binary'}, {self.size:,} bytes]"


class Http:
    def __init__(self, name: str, url: str, timeout: float) -> None:
        self._name, self._timeout = name, timeout
        self._client = httpx.Client(
            timeout=httpx.Timeout(timeout, connect=CONNECT_SECONDS),
            # Less than servers allow, since a call on a connection that closes under it has an unknown outcome.
            limits=httpx.Limits(max_connections=None, keepalive_expiry=1),
            trust_env=may_use_proxy(url),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._client.close()

    def send(self, method: str, url: str, headers: dict[str, str], content: bytes | None, limit: int) -> Reply:
        usual = {"User-Agent": "honed", "Accept": "application/json, */*;q=0.8", "Accept-Encoding": "identity"}
        try:
            # Built apart from the client, which would add the cookies that another caller was given.
            request = httpx.Request(method, url, headers=usual | headers, content=content)
        except (httpx.InvalidURL, UnicodeError):
            raise ToolError("The URL of the call is too long, or is not valid.") from None
        deadline, body = time.monotonic() + self._timeout, bytearray()
        try:
            with closing(self._client.send(request, stream=True, follow_redirects=False)) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > limit:
                        break
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
        except httpx.HTTPError as error:
            raise network_failure(self._name, error) from None
        text = body.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
        if not response.is_success:
            raise self._failure(response, text)
        media = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        return Reply(media, text, len(body), whole=len(body) <= limit)

    def _failure(self, response: httpx.Response, text: str) -> Exception:
        if not response.has_redirect_location:
            return status_failure(self._name, response.status_code, text)
        target = response.headers["location"].partition("?")[0]
        failure = status_failure(self._name, response.status_code, f"the redirect to {target} is not followed.")
        # These two are how many servers answer a write that succeeded.
        done = response.status_code in (302, 303) and response.request.method not in ("GET", "HEAD")
        return OutcomeUnknown(str(failure)) if done else failure
