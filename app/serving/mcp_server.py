"""The MCP server's two transports. The SDK is imported only once a client speaks it."""

import asyncio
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

PUBLIC: tuple[str, ...] = ()


def mount(app: FastAPI, service: Service) -> None:
    app.router.routes.append(Route("/mcp", Deferred(partial(_over_http, service))))


def serve_stdio(service: Service, caller: Caller) -> None:
    """Until standard input ends."""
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
        mounts: list[Any] = [feedback.mount, webhooks.mount]
        for lasting in filter(None, [each(unserved, service) for each in mounts]):
            await stack.enter_async_context(lasting)
        stack.callback(service.close)
        service.fleet.start()
        await server.run(reader, writer, server.create_initialization_options())
