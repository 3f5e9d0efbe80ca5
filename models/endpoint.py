"""Posting JSON to a model's server, with each way of failing turned into a model error."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, NoReturn
from urllib.parse import urlsplit

import httpx

from honed.core.hosts import is_this_machine
from honed.models.entry import ModelEntry
from honed.models.errors import (
    BrokeOff,
    ModelBusy,
    ModelError,
    ModelTimeout,
    ModelUnavailable,
    ModelUnreachable,
    PromptTooLong,
)
from honed.models.hosted import OVERFLOW

OLLAMA_URL = "http://127.0.0.1:11434"


class Endpoint:
    def __init__(self, entry: ModelEntry, url: str, key: str | None, overflow: re.Pattern[str] = OVERFLOW) -> None:
        self._entry, self._url, self._key, self._overflow = entry, url.rstrip("/"), key and key.strip(), overflow
        if self._key and not (self._key.isascii() and self._key.isprintable()):
            raise ModelUnavailable(f"The key for {entry.name} has a character that no key can have. Set it again.")
        self._where = f"{entry.name} at {self._url}"
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=entry.timeout,
            # A proxy from the environment must not see texts meant for this machine.
            trust_env=not is_this_machine(urlsplit(url).hostname or ""),
        )

    def post(self, path: str, body: dict[str, Any]) -> Any:
        with self._reaching():
            response = self._client.post(self._url + path, json=body)
            return response.json() if response.is_success else self._refused(response)

    def lines(self, path: str, body: dict[str, Any]) -> Generator[dict[str, Any], None, None]:
        """The objects of a reply in Ollama's NDJSON, as they come, up to the one that is `done`."""
        with self._reaching(), self._client.stream("POST", self._url + path, json=body) as response:
            if not response.is_success:
                response.read()
                self._refused(response)
            begun = b""
            try:
                # httpx's own lines also end at characters that JSON leaves unescaped, such as U+0085.
                for chunk in chain(response.iter_bytes(), [b"\n"]):
                    *whole, begun = (begun + chunk).split(b"\n")
                    for line in map(json.loads, filter(bytes.strip, whole)):
                        if "error" in line:
                            raise BrokeOff(self._where, self._detail(str(line["error"])))
                        yield line
                        if line.get("done"):
                            return
            except (httpx.ReadError, httpx.RemoteProtocolError) as error:
                raise BrokeOff(self._where, str(error)) from None
        raise BrokeOff(self._where)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        entry, where, ollama = self._entry, self._where, self._entry.provider == "ollama"
        try:
            yield
        except httpx.ReadTimeout:
            raise ModelTimeout(f"{where} did not answer within {entry.timeout:g} seconds.") from None
        except httpx.TransportError as error:
            server = "Ollama" if ollama else "the server"
            raise ModelUnreachable(f"{where} cannot be reached ({error}). Is {server} running?") from None
        except (ValueError, httpx.DecodingError):
            owner = "Ollama's" if ollama else "the API's"
            raise ModelUnavailable(f"{where} did not reply with JSON. Is that {owner} address?") from None

    def _detail(self, said: str) -> str:
        return " ".join((said.replace(self._key, "***") if self._key else said).split())[:300]

    def _refused(self, response: httpx.Response) -> NoReturn:
        entry, where, ollama = self._entry, self._where, self._entry.provider == "ollama"
        status, detail = response.status_code, self._detail(response.text)
        if status != 429 and self._overflow.search(detail):
            raise PromptTooLong(entry.name, detail)
        if status in (404, 405, 501) and not ollama:
            raise ModelUnavailable(f"{where} cannot be used (HTTP {status}). Check the name and the url: {detail}")
        if status == 404:
            raise ModelUnavailable(f"{where} was not found. Run: ollama pull {entry.model}")
        if status in (401, 403):
            raise ModelUnavailable(f"{where} refused access (HTTP {status}). Check the key, and key_env.")
        if status in (402, 501) or "insufficient_quota" in response.text:
            raise ModelUnavailable(f"{where} cannot be used: {detail}")
        if status == 429 or status >= 500:
            wait = response.headers.get("Retry-After", "")
            raise ModelBusy(f"{where} did not answer: {detail}", retry_after=float(wait) if wait.isdigit() else None)
        raise ModelError(f"{where} refused the request (HTTP {status}): {detail}")


def ollama_address(entry: ModelEntry) -> str:
    """Where its native API is, even if `url` names the OpenAI-compatible one."""
    return (entry.url or OLLAMA_URL).rstrip("/").removesuffix("/v1")
