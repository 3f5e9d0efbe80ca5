"""Server-sent events whose status line waits for the first of them."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from honed.app.serving.refusals import Refusal

KEEP_ALIVE_SECONDS = 10.0
"""Well inside the minute after which proxies drop a silent connection."""


class EventStream(Response):
    """A refusal before the first byte has its own status. After it, it is the frame on which OpenAI's clients raise.

    Starlette's stream sends 200 at once, and leaves its generator open when it is cancelled.
    """

    media_type = "text/event-stream"

    def __init__(self, frames: AsyncGenerator[Any]) -> None:
        self.status_code, self.background = 200, None
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
        self._frames, self._begun, self._writing = frames, False, asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pulse, last = asyncio.ensure_future(self._keep_alive(send)), b"[DONE]"
        try:
            async with aclosing(self._frames):
                async for frame in self._frames:
                    await self._write(send, b"data: %b\n\n" % to_json(frame))
        except Refusal as refusal:
            if not self._begun:
                raise
            last = to_json(refusal.body())
        finally:
            pulse.cancel()
        await self._write(send, b"data: %b\n\n" % last, more=False)

    async def _keep_alive(self, send: Send) -> None:
        while True:
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            await self._write(send, b": waiting\n\n")

    async def _write(self, send: Send, body: bytes, *, more: bool = True) -> None:
        async with self._writing:
            if not self._begun:
                self._begun = True
                await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            await send({"type": "http.response.body", "body": body, "more_body": more})
