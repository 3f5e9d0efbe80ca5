"""Reading a request's body as JSON, whatever type curl gave it, and saying where it stops being JSON."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders
from starlette.responses import Response

from honed.app.serving.refusals import Refusal


async def json_of(request: Request) -> Any:
    try:
        return from_json(await request.body(), allow_inf_nan=False)
    except ValueError as error:
        raise Refusal(400, "bad_json", f"The body is not JSON: {error}.") from None


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
            await json_of(request := Request(request.scope, request.receive))
            return await handle(request)

        return checked if self.body_field else handle
