"""The MCP server's two transports. The SDK is imported only once a client speaks it."""

import asyncio
import signal
import sys
from contextlib import AsyncExitStack, redirect_stdout
from functools import partial
from typing import Any

from fastapi import FastAPI
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from honed.app.serving import feedback, webhooks
from honed.app.serving.deferred import Deferred
from honed.app.serving.door import client_of
from honed.app.serving.service import Service
from honed.core.run import Caller

_LAST_REPLY_SECONDS = 0.2
"""The SDK writes a reply on a thread of its own, and does not say when it has."""


def mount(app: FastAPI, service: Service) -> None:
    app.router.routes.append(Route("/mcp", Deferred(partial(_over_http, service))))


def serve_stdio(service: Service, caller: Caller) -> None:
    """Until standard input ends, or a signal comes."""
    asyncio.run(_over_stdio(service, caller))


def _over_http(service: Service) -> ASGIApp:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from honed.app.serving.mcp_calls import server_for

    server, most = (
        server_for(service, lambda request: client_of(request).caller),
        service.settings.limits.body_kb * 1024,
    )

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        # With no sessions, nothing outlives a request, and any replica can take the next.
        manager = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=most)
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    return handle


async def _over_stdio(service: Service, caller: Caller) -> None:
    from mcp.server.stdio import stdio_server

    from honed.app.serving.mcp_calls import server_for

    server, unserved, wire = server_for(service, lambda request: caller), FastAPI(), sys.__stdout__ or sys.stdout
    async with AsyncExitStack() as stack:
        # Given the real stream, the SDK keeps it for the protocol, and points its descriptor at standard error.
        with redirect_stdout(wire):
            reader, writer = await stack.enter_async_context(stdio_server())
        stack.callback(wire.flush)
        async with service.open([feedback.mount(unserved, service), webhooks.mount(unserved, service)]):
            stop = _on_signal(service)
            talk = asyncio.ensure_future(server.run(reader, writer, server.create_initialization_options()))
            await asyncio.wait([talk, stop], return_when=asyncio.FIRST_COMPLETED)
        if stop.done():
            await asyncio.sleep(_LAST_REPLY_SECONDS)
            # Nothing else ends the SDK's wait for a line of input.
            signal.signal(stop.result(), signal.SIG_DFL)
            signal.raise_signal(stop.result())
        await talk


def _on_signal(service: Service) -> asyncio.Future[Any]:
    """The first signal's number. A second ends the wait for turns."""
    stop: asyncio.Future[int] = (loop := asyncio.get_running_loop()).create_future()

    def heard(number: int) -> None:
        if stop.done():
            service.hurried = True
        else:
            stop.set_result(number)

    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda number, frame: loop.call_soon_threadsafe(heard, number))
    return stop
