"""An endpoint that is made for its first request, so that a protocol's SDK does not delay the server's start."""

import asyncio
from collections.abc import Callable

from starlette.types import ASGIApp, Receive, Scope, Send


class Deferred:
    def __init__(self, make: Callable[[], ASGIApp]) -> None:
        self._make = make
        self._made: asyncio.Future[ASGIApp] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._made = self._made or asyncio.ensure_future(asyncio.to_thread(self._prepare))
        await (await asyncio.shield(self._made))(scope, receive, send)

    def _prepare(self) -> ASGIApp:
        from sse_starlette.sse import AppStatus

        # Both SDKs stream with it, and it would cut off the turns that a stopping server means to finish.
        AppStatus.enable_automatic_graceful_drain = False
        return self._make()
