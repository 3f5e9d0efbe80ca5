"""The page for chat and approvals. Its files hold nothing of the program, so they need no key."""

from importlib.resources import files

from fastapi import FastAPI, Request
from starlette.responses import Response

from honed.app.serving.service import Service

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FILES = {
    "/" if each.name == "index.html" else f"/static/{each.name}": (each.read_bytes(), kind)
    for each in (files("honed.app.serving") / "static").iterdir()
    if (kind := _TYPES.get(each.name.rpartition(".")[2]))
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}

PUBLIC = tuple(_FILES)


def mount(app: FastAPI, service: Service) -> None:
    async def send(request: Request) -> Response:
        body, kind = _FILES[request.scope["path"]]
        return Response(body, headers=_HEADERS, media_type=kind)

    for path in _FILES:
        app.add_route(path, send, ["GET"], include_in_schema=False)
