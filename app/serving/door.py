"""What every request passes, whatever its protocol: Host, Origin, key, rate and size."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from honed.app.serving.keys import Client, Keys
from honed.app.serving.rates import Rates
from honed.app.serving.refusals import Refusal
from honed.app.serving.settings import ServeSettings

BODY_SECONDS = 30.0


def client_of(request: HTTPConnection) -> Client:
    """For any path that is not public."""
    return request.scope["honed.client"]


class Door:
    """The app sees only a whole request from a known client, and is cancelled if that client leaves."""

    def __init__(
        self,
        app: ASGIApp,
        settings: ServeSettings,
        keys: Keys,
        rates: Rates,
        public: Collection[str],
        refused: Callable[[Refusal], None],
    ) -> None:
        self._app, self._keys, self._rates, self._public, self._refused = app, keys, rates, public, refused
        self._origins, self._most = settings.origins, settings.limits.body_kb * 1024
        own = [socket.gethostname()] if keys else []
        self._hosts = {_name_in(each) for each in ("localhost", *own, *settings.hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            self._check_site(headers)
            if scope["path"] not in self._public or scope["method"] not in ("GET", "HEAD"):
                await self._rates.admit(client := self._identify(headers))
                scope["honed.client"] = client
            body = await self._read(headers, receive)
        except Refusal as refusal:
            self._refused(refusal)
            return await refusal.response()(scope, receive, send)
        if body is not None:
            await self._attend(scope, body, receive, send)
        return None

    def _check_site(self, headers: Headers) -> None:
        """A page on another site can make a browser call loopback, or point a name of its own at it."""
        host = headers.get("host", "").lower()
        if (name := _name_in(host)) not in self._hosts and not _is_address(name):
            message = "The server is not known by this name. Start it with --allow-host NAME, or list it under hosts."
            raise Refusal(403, "unknown_host", message)
        if (origin := headers.get("origin", "").lower()) and origin not in (
            *self._origins,
            f"http://{host}",
            f"https://{host}",
        ):
            raise Refusal(403, "unknown_origin", "Pages of this origin may not call the server. List it under origins.")

    def _identify(self, headers: Headers) -> Client:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        client = self._keys.client(key.strip() if scheme.lower() == "bearer" else None)
        user, roles, tenant = (_stated(headers, name) for name in ("User", "Roles", "Tenant"))
        if user is roles is tenant is None:
            return client
        return client.acting_for(user, filter(None, map(str.strip, (roles or "").split(","))), tenant or None)

    async def _read(self, headers: Headers, receive: Receive) -> bytes | None:
        """None if the client left."""
        length, body = headers.get("content-length", ""), bytearray()
        fits = not length.isdecimal() or int(length) <= self._most
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while fits:
                    if (message := await receive())["type"] == "http.disconnect":
                        return None
                    body += message.get("body", b"")
                    if (fits := len(body) <= self._most) and not message.get("more_body"):
                        return bytes(body)
        except TimeoutError:
            raise Refusal(408, "too_slow", f"The body did not arrive in {BODY_SECONDS:.0f} seconds.") from None
        raise Refusal(413, "too_large", f"The body is larger than the limit of {self._most // 1024:,} KB.")

    async def _attend(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": body}]
        leaving, answered = asyncio.ensure_future(receive()), False

        async def again() -> Message:
            return unread.pop() if unread else await asyncio.shield(leaving)

        async def noting(message: Message) -> None:
            nonlocal answered
            answered = message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)

        work = asyncio.ensure_future(self._app(scope, again, noting))
        leaving.add_done_callback(lambda _: answered or work.cancel())
        try:
            await work
        except asyncio.CancelledError:
            if not leaving.done():
                raise
        finally:
            leaving.cancel()


def _stated(headers: Headers, name: str) -> str | None:
    """A header is UTF-8, as it stands or percent-encoded."""
    if not (values := headers.getlist(f"honed-{name}")):
        return None
    if len(values) == 1:
        with suppress(UnicodeError):
            return unquote(values[0].encode("latin-1").decode(), errors="strict")
    raise Refusal(400, "bad_input", f"Send Honed-{name} once, in UTF-8.")


def _name_in(host: str) -> str:
    with suppress(ValueError):
        return (urlsplit(host if "//" in host else f"//{host}").hostname or "").rstrip(".")
    return ""


def _is_address(name: str) -> bool:
    """No other site can be given an address as its name."""
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return False
