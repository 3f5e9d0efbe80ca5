"""The A2A server's two addresses. The SDK is imported only once a client speaks it."""

from functools import partial

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, request_response
from starlette.types import ASGIApp

import honed.tools.a2a  # noqa: F401  It turns off the SDK's tracing, before the SDK is imported.
from honed.app.serving.deferred import Deferred
from honed.app.serving.service import Service

CARD, TASKS = "/.well-known/agent-card.json", "/a2a"
PUBLIC = (CARD,)


def mount(app: FastAPI, service: Service) -> None:
    endpoint = Deferred(partial(_endpoint, service))
    app.router.routes += [Route(CARD, endpoint, methods=["GET"]), Route(TASKS, endpoint, methods=["POST"])]


def _endpoint(service: Service) -> ASGIApp:
    from honed.app.serving.a2a_card import card_for
    from honed.app.serving.a2a_methods import Methods

    methods = Methods(service)

    async def respond(request: Request) -> Response:
        return await methods.respond(request) if request.method == "POST" else card_for(service, request, TASKS)

    return request_response(respond)
