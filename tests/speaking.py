"""The official MCP and A2A clients, for tests that are not coroutines, and keys for them to use."""

import asyncio
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_data_parts, new_data_part, new_text_part

from honed.core.run import Caller

from hosting import bearer

PEOPLE = {
    "ANN": {"user": "ann", "tenant": "north"},
    "BOB": {"user": "bob", "tenant": "north"},
    "BOSS": {"user": "meg", "tenant": "north", "roles": "manager"},
    "APP": {"user": "app", "roles": "member", "service": True},
}


def keys(monkeypatch):
    """Each is its own name."""
    for name in PEOPLE:
        monkeypatch.setenv(name, name)
    return [{"key_env": name, **given} for name, given in PEOPLE.items()]


@asynccontextmanager
async def mcp_client(host, key=None, **options):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with (
        httpx2.AsyncClient(headers=bearer(key), trust_env=False, timeout=60) as http,
        Client(streamable_http_client(f"{host.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


class A2a:
    def __init__(self, host, key=None, old=False, **config):
        self._url, self._key, self._old, self._config = host.url, key, old, {"streaming": False, **config}

    @asynccontextmanager
    async def client(self):
        async with httpx.AsyncClient(headers=bearer(self._key), trust_env=False, timeout=60) as http:
            card = await A2ACardResolver(http, self._url).get_agent_card()
            if self._old:
                del card.supported_interfaces[0]
            yield await create_client(card, ClientConfig(httpx_client=http, **self._config))

    def events(self, *parts, on=None, **fields):
        async def send():
            async with self.client() as client:
                return [each async for each in client.send_message(request(*parts, on=on, **fields))]

        return asyncio.run(send())

    def send(self, *parts, **fields):
        return self.events(*parts, **fields)[0].task

    def get(self, task):
        return self._call("get_task", types.GetTaskRequest(id=task.id))

    def cancel(self, task):
        return self._call("cancel_task", types.CancelTaskRequest(id=task.id))

    def list(self, **fields):
        return self._call("list_tasks", types.ListTasksRequest(**fields))

    def _call(self, method, params):
        async def call():
            async with self.client() as client:
                return await getattr(client, method)(params)

        return asyncio.run(call())


def request(*parts, on=None, **fields):
    made = [
        new_text_part(p) if isinstance(p, str) else p if isinstance(p, types.Part) else new_data_part(p) for p in parts
    ]
    fields = {"message_id": str(uuid4()), "task_id": on and on.id, **fields}
    return types.SendMessageRequest(message=types.Message(role=types.Role.ROLE_USER, parts=made, **fields))


def state(task):
    return types.TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()


def answer(task):
    return get_artifact_text(task.artifacts[0], "")


def outputs(task):
    return get_data_parts(task.artifacts[1].parts)[0]


def waiting(task):
    return get_data_parts(task.status.message.parts)[0]["approvals"]


def ask(toolset, message, caller=None):
    return toolset.tools()[0].run({"message": message}, caller or Caller())


def task_in(observation):
    return observation.split('"')[1]
