"""The two ways to reach an MCP server: a child process, and Streamable HTTP."""

import asyncio
import json
import os
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from honed.tools import secrets
from honed.tools.errors import OutcomeUnknown, ToolError
from honed.tools.remote import CONNECT_SECONDS, MAX_REPLY_BYTES, Key, may_use_proxy, status_failure

if TYPE_CHECKING:
    import httpx2

_KEPT_STDERR = 2**15


class SessionLost(ConnectionError):
    """The server turned a request away unread, because it no longer knows the session."""


@dataclass(frozen=True)
class Command:
    parts: list[str]
    env: dict[str, str]
    variables: dict[str, str]
    """The child's variables that hold secrets, and ours that fill them."""
    folder: Path

    @asynccontextmanager
    async def open(self, stderr: bytearray) -> AsyncIterator[Any]:
        """Start the process. The end of what it writes to its standard error is kept in `stderr`."""
        from mcp.client.stdio import StdioServerParameters, stdio_client

        env = self.env | {name: secrets.resolve(variable) for name, variable in self.variables.items()}
        server = StdioServerParameters(command=self.parts[0], args=self.parts[1:], env=env, cwd=self.folder)
        reading, writing = os.pipe()
        reader = threading.Thread(target=_keep_end, args=(reading, stderr), name="honed-mcp-stderr", daemon=True)
        reader.start()
        try:
            with os.fdopen(writing, "w") as pipe:
                async with stdio_client(server, pipe) as streams:
                    yield streams
        finally:
            # Not asyncio.to_thread, which is refused once Python is exiting.
            for _ in range(50):
                if reader.is_alive():
                    await asyncio.sleep(0.01)


def _keep_end(descriptor: int, kept: bytearray) -> None:
    with os.fdopen(descriptor, "rb", buffering=0) as pipe:
        while chunk := pipe.read(_KEPT_STDERR):
            kept[:] = (kept + chunk)[-_KEPT_STDERR:]


@dataclass(frozen=True)
class Endpoint:
    name: str
    url: str
    key: Key

    @asynccontextmanager
    async def open(self, stderr: bytearray) -> AsyncIterator[Any]:
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        client = httpx2.AsyncClient(
            headers={"Accept-Encoding": "identity"},
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            # Less than servers allow, since a call on a connection that closes under it has an unknown outcome.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
            trust_env=may_use_proxy(self.url),
            event_hooks={"request": [self._sign], "response": [self._judge]},
        )
        # The SDK follows a redirect only within the origin, so the key goes nowhere else.
        transport = streamable_http_client(
            self.url, http_client=client, max_sse_event_size=MAX_REPLY_BYTES, keep_open_on_network_error=True
        )
        async with client, transport as streams:
            yield streams

    async def _sign(self, request: "httpx2.Request") -> None:
        try:
            request.headers.update(self.key.headers())
        except ToolError as error:
            raise _carrying(error) from error

    async def _judge(self, response: "httpx2.Response") -> None:
        """The SDK reports every bad status alike, but whether a write may have happened depends on which it was."""
        request, status = response.request, response.status_code
        if request.method != "POST":
            return
        _limit(response, self.name)
        message = json.loads(await request.aread())
        # An older server may answer the probe in any way, and the SDK then greets it in the older manner.
        if "id" not in message or message.get("method") in (None, "server/discover"):
            return
        kind = response.headers.get("content-type", "").lower()
        if status in (400, 404) and "mcp-session-id" in request.headers:
            raise _carrying(SessionLost(f"{self.name} has ended the session."))
        if status >= 400 and (status not in (400, 404) or b'"jsonrpc"' not in await response.aread()):
            raise _carrying(status_failure(self.name, status, (await response.aread()).decode(errors="replace")))
        if response.is_success and not kind.startswith(("application/json", "text/event-stream")):
            raise _carrying(OutcomeUnknown(f"{self.name} gave a reply that is not MCP."))


def _carrying(failure: Exception) -> Exception:
    """The SDK passes an error of this class to the one request that it belongs to. Any other ends the connection."""
    import httpx2

    error = httpx2.RequestError(str(failure))
    error.failure = failure  # type: ignore[attr-defined]
    return error


def _limit(response: "httpx2.Response", name: str) -> None:
    import httpx2

    stream: Any = response.stream

    class Limited(httpx2.AsyncByteStream):
        async def __aiter__(self) -> AsyncIterator[bytes]:
            size = 0
            async for chunk in stream:
                if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                    limit = f"the limit of {MAX_REPLY_BYTES // 2**20} MB"
                    raise _carrying(OutcomeUnknown(f"The reply of {name} is larger than {limit}."))
                yield chunk

        async def aclose(self) -> None:
            await stream.aclose()

    response.stream = Limited()
