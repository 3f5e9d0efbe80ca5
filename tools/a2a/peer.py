"""Talking to one remote agent: only at its own origin, once, within a time, and with replies of bounded size."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote

import httpx
from a2a import types
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.client.errors import A2AClientError
from a2a.helpers import new_text_message
from a2a.types import TaskState
from a2a.utils import errors
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH, TransportProtocol
from google.protobuf.json_format import ParseError

from honed.core.errors import HonedError
from honed.core.run import Caller, current_run
from honed.tools.errors import OutcomeUnknown, ToolError
from honed.tools.openapi.http import Http
from honed.tools.remote import CONNECT_SECONDS, MAX_REPLY_BYTES, Key, excerpt

T = TypeVar("T")

MAX_CARD_BYTES = 2**20
_BINDINGS = [TransportProtocol.JSONRPC.value, TransportProtocol.HTTP_JSON.value]
_BUSY = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)


@dataclass(frozen=True)
class Peer:
    name: str
    url: str
    key: Key
    roles: frozenset[str] | None
    """Those that are forwarded with the user. With None, no user is."""
    timeout: float

    def card(self) -> types.AgentCard:
        """With only the interfaces that may be used."""
        url = self.url if self.url.endswith(".json") else self.url.rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH
        with Http(self.name, url, min(self.timeout, CONNECT_SECONDS * 3)) as http:
            reply = http.send("GET", url, self.key.headers(), None, MAX_CARD_BYTES)
        try:
            card = parse_agent_card(reply.value())
        except (ParseError, ValueError):
            raise ToolError(f"{url} is not an agent card of up to {MAX_CARD_BYTES // 2**20} MB.") from None
        if not (spoken := [each for each in card.supported_interfaces if each.protocol_binding in _BINDINGS]):
            raise ToolError(f"The card of {self.name} offers neither JSON-RPC nor HTTP+JSON.")
        if not (own := [each for each in spoken if _origin(each.url) == _origin(self.url)]):
            where = excerpt(spoken[0].url, 200)
            raise ToolError(
                f"The card of {self.name} points to another origin, {where}. If you trust it, make it the url."
            )
        card.ClearField("supported_interfaces")
        card.supported_interfaces.extend(own)
        return card

    def send(self, card: types.AgentCard, caller: Caller, text: str, task_id: str | None) -> types.Task | types.Message:
        """Only text is ever sent, so no decision in a data part can be."""
        wire = _Wire(self, self.key.headers() | self._stated(caller))
        return asyncio.run(self._exchange(card, wire, new_text_message(text, role=types.Role.ROLE_USER), task_id))

    async def _exchange(
        self, card: types.AgentCard, wire: "_Wire", message: types.Message, task_id: str | None
    ) -> types.Task | types.Message:
        async with httpx.AsyncClient(transport=wire, trust_env=False) as http:
            config = ClientConfig(streaming=False, httpx_client=http, supported_protocol_bindings=_BINDINGS)
            client = ClientFactory(config).create(card)
            if task_id is not None:
                try:
                    waiting = await self._look(client, task_id)
                except OutcomeUnknown as error:
                    raise ConnectionError(excerpt(str(error))) from None
                if waiting.status.state != TaskState.TASK_STATE_INPUT_REQUIRED:
                    raise ToolError(f"That task of {self.name} does not wait for a reply, so none was sent.")
                message.task_id, message.context_id = waiting.id, waiting.context_id

            async def sent() -> types.StreamResponse:
                return [each async for each in client.send_message(types.SendMessageRequest(message=message))][-1]

            reply = await self._judged(sent)
            return await self._finished(client, wire, reply.task) if reply.HasField("task") else reply.message

    async def _finished(self, client: Client, wire: "_Wire", task: types.Task) -> types.Task:
        """Some agents answer before they are done, although they were asked to wait."""
        pause = 0.05
        while task.status.state in _BUSY:
            if time.monotonic() + pause > wire.deadline or current_run().cancelled.is_set():
                wire.deadline = time.monotonic() + 2
                with suppress(HonedError, ConnectionError):
                    await self._judged(lambda: client.cancel_task(types.CancelTaskRequest(id=task.id)))  # noqa: B023
                raise OutcomeUnknown(f"{self.name} did not finish in time, and was asked to cancel its task.")
            await asyncio.sleep(pause)
            pause = min(pause * 2, 2.0)
            try:
                with suppress(ConnectionError, OutcomeUnknown):
                    task = await self._look(client, task.id)
            except ToolError as error:
                raise OutcomeUnknown(f"{self.name} took the task, and then: {error}") from None
        return task

    async def _look(self, client: Client, task_id: str) -> types.Task:
        return await self._judged(lambda: client.get_task(types.GetTaskRequest(id=task_id, history_length=0)))

    async def _judged(self, request: Callable[[], Awaitable[T]]) -> T:
        try:
            return await request()
        except (HonedError, ConnectionError):
            raise
        except Exception as error:
            unsure = A2AClientError | errors.InternalError | errors.InvalidAgentResponseError
            if isinstance(error, errors.A2AError) and not isinstance(error, unsure):
                raise ToolError(f"{self.name} refused: {excerpt(str(error))}") from None
            raise OutcomeUnknown(f"{self.name} gave no proper reply: {excerpt(str(error))}") from None

    def _stated(self, caller: Caller) -> dict[str, str]:
        if self.roles is None:
            return {}
        if not caller.user:
            # It would act with all the rights of the key itself.
            raise ToolError(f"{self.name} acts for a user, and the caller has none.")
        stated = {"User": caller.user, "Tenant": caller.tenant, "Roles": ",".join(sorted(self.roles & caller.roles))}
        return {f"Honed-{name}": quote(value, safe="@,") for name, value in stated.items() if value}


class _Wire(httpx.AsyncBaseTransport):
    """Puts the SDK's requests through `Http`, which knows what each failure means. It has its event loop to itself."""

    def __init__(self, peer: Peer, headers: dict[str, str]) -> None:
        self._peer, self._headers = peer, headers
        self.deadline = time.monotonic() + min(peer.timeout, current_run().seconds_left)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        name, url = self._peer.name, str(request.url)
        headers = {key: request.headers[key] for key in ("Content-Type", "A2A-Version") if key in request.headers}
        with Http(name, url, max(self.deadline - time.monotonic(), 0.01)) as http:
            reply = http.send(request.method, url, headers | self._headers, await request.aread(), MAX_REPLY_BYTES)
        if not reply.whole:
            raise OutcomeUnknown(f"The reply of {name} is larger than the limit of {MAX_REPLY_BYTES // 2**20} MB.")
        return httpx.Response(200, headers={"Content-Type": reply.media}, text=reply.text)


def _origin(url: str) -> tuple[str, str, int | None] | None:
    with suppress(httpx.InvalidURL, ValueError):
        address = httpx.URL(url)
        return None if address.userinfo else (address.scheme, address.host, address.port)
    return None
