"""One lasting connection to an MCP server, for synchronous callers on any thread."""

import asyncio
import atexit
import logging
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
from mcp import Client, ClientSession
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.types import CONNECTION_CLOSED, PARSE_ERROR, REQUEST_TIMEOUT
from pydantic import ValidationError

from honed.core.errors import describe
from honed.tools.errors import OutcomeUnknown, ToolError
from honed.tools.mcp.transports import Command, Endpoint, SessionLost
from honed.tools.remote import excerpt, network_failure, scrub_log

T = TypeVar("T")

START_SECONDS = 60.0
_CLOSE_SECONDS = 8.0

# Otherwise each stray line that a server prints shows in the terminal with a traceback.
logging.getLogger("mcp").addHandler(logging.NullHandler())
for _logger in ("mcp.client.stdio", "mcp.client.streamable_http"):
    logging.getLogger(_logger).addFilter(scrub_log)


class _Loop:
    """The background event loop of one process, and its open links."""

    def __init__(self) -> None:
        self.links: set[_Link] = set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="honed-mcp", daemon=True).start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def close(self, links: Iterable["_Link"]) -> None:
        async def close_all() -> None:
            if tasks := [link.close() for link in links]:
                await asyncio.wait(tasks, timeout=_CLOSE_SECONDS)

        self.run(close_all())


# By process, because a fork inherits the loop without its thread.
_loops: dict[int, _Loop] = {}
_lock = threading.Lock()


def _loop() -> _Loop:
    with _lock:
        if os.getpid() not in _loops:
            _loops[os.getpid()] = _Loop()
        return _loops[os.getpid()]


@atexit.register
def _close_everything() -> None:
    if loop := _loops.get(os.getpid()):
        loop.close(loop.links)


class _Link:
    """A connection from its start to its end. One task holds it, as the SDK requires."""

    def __init__(self, owner: "Connection") -> None:
        self.owner, self.users, self.retired = owner, 0, False
        self.session: asyncio.Future[ClientSession] = asyncio.get_running_loop().create_future()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self._stderr = bytearray()
        self._task = asyncio.create_task(self._hold())
        _loop().links.add(self)

    def close(self) -> asyncio.Task[None]:
        self.retired = True
        self._scope.cancel()
        return self._task

    def retire(self) -> None:
        """Take no more requests, and close when those that are under way have ended."""
        self.retired = True
        if not self.users:
            self.close()

    async def _hold(self) -> None:
        cause: BaseException = ConnectionError(f"no answer came in {START_SECONDS:g} seconds")
        try:
            with self._scope:
                # With no callbacks, the SDK refuses a server's requests for sampling, elicitation and roots.
                async with Client(self._streams(), cache=None, validate_tool_results=False) as client:
                    self._scope.deadline = float("inf")
                    self.session.set_result(client.session)
                    await anyio.sleep_forever()
        except Exception as error:
            cause = error
        finally:
            self.retired = True
            _loop().links.discard(self)
            if not self.session.done():
                self.session.set_exception(self._failed_start(cause))

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[Any]:
        """The SDK does not tell when an idle server dies, so its messages pass through here."""
        sender, receiver = anyio.create_memory_object_stream[Any]()

        async def relay(incoming: Any) -> None:
            with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    await sender.send(message)
            if self.session.done():
                self.retire()

        async with self.owner.source.open(self._stderr) as (incoming, outgoing), anyio.create_task_group() as group:
            group.start_soon(relay, incoming)
            yield receiver, outgoing
            group.cancel_scope.cancel()

    def _failed_start(self, error: BaseException) -> Exception:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        name, said = self.owner.name, excerpt(self._stderr.decode(errors="replace"), -600)
        if isinstance(error, ToolError):
            return error
        if isinstance(error, MCPError) and isinstance(self.owner.source, Endpoint):
            failure = _failure(name, error)
            return ConnectionError(str(failure)) if isinstance(failure, OutcomeUnknown) else failure
        reason = "it exited" if isinstance(error, ConnectionClosedError) else excerpt(describe(error))
        return ConnectionError(f"{name} did not start ({reason})." + (f" It last wrote: {said}" if said else ""))


class Connection:
    def __init__(self, name: str, source: Command | Endpoint, timeout: float) -> None:
        self.name, self.source, self._timeout = name, source, timeout
        self._links: dict[int, _Link] = {}

    def send(self, request: Callable[[ClientSession], Awaitable[T]]) -> T:
        """Make a request once, connecting first if need be."""
        return _loop().run(self._send(request))

    def look_up(self, request: Callable[[ClientSession], Awaitable[T]]) -> T:
        """Make a request that changes nothing, and so can be repeated and has no outcome to be unsure of."""
        try:
            with suppress(SessionLost):
                return self.send(request)
            return self.send(request)
        except OutcomeUnknown as error:
            raise ConnectionError(str(error)) from None

    def close(self) -> None:
        loop = _loop()
        loop.close(link for link in list(loop.links) if link.owner is self)

    async def _send(self, request: Callable[[ClientSession], Awaitable[T]]) -> T:
        link = self._links.get(os.getpid())
        if link is None or link.retired:
            link = self._links[os.getpid()] = _Link(self)
        link.users += 1
        try:
            session = await link.session
            with anyio.fail_after(self._timeout):
                return await request(session)
        except TimeoutError:
            link.retired = True
            raise OutcomeUnknown(f"{self.name} gave no reply in {self._timeout:g} seconds.") from None
        except ValidationError:
            raise OutcomeUnknown(f"{self.name} gave a reply that is not MCP.") from None
        except MCPError as error:
            failure = _failure(self.name, error)
            link.retired |= isinstance(error, ConnectionClosedError) and isinstance(failure, ConnectionError)
            raise failure from None
        finally:
            link.users -= 1
            if link.retired:
                link.retire()


def _failure(name: str, error: MCPError) -> Exception:
    if isinstance(error, ConnectionClosedError):
        if cause := error.__cause__:
            return getattr(cause, "failure", None) or network_failure(name, cause)
        return OutcomeUnknown(f"The connection to {name} ended before its reply came.")
    # The SDK uses these codes for a reply that it could not read.
    if error.code in (CONNECTION_CLOSED, PARSE_ERROR, REQUEST_TIMEOUT):
        return OutcomeUnknown(f"{name} gave no proper reply: {excerpt(error.message)}")
    return ToolError(f"{name} refused: {excerpt(error.message)}")
