"""Putting the server together, and running it."""

import os
import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from types import FrameType
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp

from honed.app.serving import a2a_server, chat_completions, endpoints, feedback, mcp_server, metrics, page, webhooks
from honed.app.serving.bodies import JsonRoute
from honed.app.serving.door import Door
from honed.app.serving.refusals import Refusal
from honed.app.serving.service import Service
from honed.core.validation import explain

Mount = Callable[[FastAPI, Service], AbstractAsyncContextManager[object] | None]
"""Adds routes, and may return something that has to be open for as long as the server runs."""

_MOUNTS: list[Mount] = [
    each.mount for each in (endpoints, chat_completions, feedback, metrics, webhooks, mcp_server, a2a_server, page)
]
_PUBLIC = frozenset([*endpoints.PUBLIC, *a2a_server.PUBLIC, *page.PUBLIC])


def build(service: Service) -> ASGIApp:
    lasting: list[AbstractAsyncContextManager[object] | None] = [service.crew.answering()] if service.crew else []
    # FastAPI's pages of documentation would load scripts from another host.
    app = FastAPI(lifespan=lambda _: service.open(lasting), openapi_url=None, docs_url=None, redoc_url=None)
    app.router.route_class = JsonRoute
    for kind in (Refusal, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refuse)
    lasting += [mount(app, service) for mount in _MOUNTS]
    door = Door(app, service.settings, service.keys, service.rates, _PUBLIC, service.refused)
    if not (origins := service.settings.origins):
        return door
    return CORSMiddleware(door, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["*"])


class Server(uvicorn.Server):
    """On a signal it takes no more connections, and finishes the turns that it has."""

    def __init__(self, service: Service, ready: Callable[[], object]) -> None:
        config = uvicorn.Config(
            build(service),
            log_level="warning",
            access_log=False,
            server_header=False,
            ws="none",
            # Longer than a proxy's own, or it would now and then send a request on a connection that is closing.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=round(service.settings.limits.seconds) + 5,
        )
        super().__init__(config)
        self._service, self._ready = service, ready

    def run_on(self, listener: socket.socket) -> None:
        """As all that is left for the process to do."""
        with suppress(KeyboardInterrupt):
            self.run([listener])
        if self._service.pending:
            # After a second Ctrl-C. Python would wait for their threads.
            os._exit(130)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        self._service.hurried = self.force_exit


async def _refuse(request: Request, error: Any) -> Response:
    if isinstance(error, RequestValidationError):
        error = Refusal(422, "bad_input", explain(error).removeprefix("body."))  # type: ignore[arg-type]
    elif isinstance(error, HTTPException):
        code = "not_found" if error.status_code == 404 else "bad_request"
        error = Refusal(error.status_code, code, f"{error.detail}. The endpoints are listed in /openapi.json.")
    return error.response()
