"""A served program as the official MCP client, and Honed's own, meet it."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, types

from honed.core.run import Caller
from honed.experiments.registry import Registry
from honed.tools.mcp import mcp_server

from hosting import bearer, eventually, hosted
from shop import says
from speaking import keys, mcp_client
from support import call, script

HONED = [sys.executable, "-c", "from honed.app.cli import main; main()"]


@pytest.fixture
def host(shop, monkeypatch):
    with hosted(shop, keys=keys(monkeypatch)) as running:
        yield running


def use(host, key, tool="shop", options=None, **arguments):
    async def once():
        async with mcp_client(host, key, **options or {}) as client:
            return await client.call_tool(tool, arguments)

    return asyncio.run(once())


def person(action="accept", **content):
    async def reply(context, params):
        reply.asked.append(params.message)
        return types.ElicitResult(action=action, content=content or None)

    reply.asked = []
    return reply


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_holds_a_conversation_with_sources_and_progress(host, model, mode):
    model.answer, progress = says("30 days"), []

    async def note(done, total, message):
        progress.append(done)

    async def talk():
        async with mcp_client(host, "ANN", mode=mode) as client:
            tools = (await client.list_tools()).tools
            first = await client.call_tool(
                "shop", {"text": "How long do I have to return shoes?"}, progress_callback=note
            )
            same = {"conversation": first.structured_content["conversation"]}
            await client.call_tool("shop", {"text": "My order number is 48213", **same})
            return tools, first, same, await client.call_tool("shop", {"text": "What is my order number?", **same})

    tools, first, same, last = asyncio.run(talk())
    hints = {each.name: (each.annotations.read_only_hint, each.annotations.destructive_hint) for each in tools}
    assert hints == {"shop": (False, True), "get_run": (True, None)}
    assert first.content[0].text.startswith("30 days\n\nSources:\n- ") and "within 30 days" in first.content[0].text
    assert len(progress) > 1 and progress == sorted(set(progress))
    assert "48213" in last.structured_content["answer"]
    assert "48213" not in use(host, "BOB", text="What is my order number?", **same).content[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_model_s_yes_confirms_nothing(host, model, mode):
    model.answer, options = script(call("cancel_order", order_id="7777"), "That is settled."), {"mode": mode}
    asked = use(host, "ANN", options=options, text="Cancel order 7777", conversation="c")
    again = use(host, "ANN", options=options, text="yes", conversation="c")
    (approval,) = again.structured_content["approvals"]
    assert f"/v1/approvals/{approval['id']}" in asked.content[0].text and not Path("cancelled.txt").exists()
    host.http.post(f"/v1/approvals/{approval['id']}", json={"action": "approve"}, headers=bearer("ANN"))
    assert use(host, "ANN", "get_run", run_id=approval["run_id"]).content[0].text == "That is settled."
    assert use(host, "BOB", "get_run", run_id=approval["run_id"]).is_error


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ({"confirm": True}, "ok"),
        ({"confirm": False}, "rejected"),
        ({"action": "decline"}, "rejected"),
        ({"action": "cancel"}, None),
    ],
)
def test_the_client_s_user_confirms_a_write(host, model, reply, status):
    model.answer, user = script(call("cancel_order", order_id="7777"), "That is settled."), person(**reply)
    result = use(host, "ANN", options={"elicitation_callback": user}, text="Cancel order 7777").structured_content
    assert user.asked == ['shop asks you to confirm: cancel_order(order_id="7777")'] and result["conversation"]
    assert (result["steps"][0]["observation"] or {}).get("status") == status
    assert Path("cancelled.txt").exists() == (status == "ok")


def test_a_write_that_needs_a_role_is_not_decided_even_with_that_role_s_key(host, model):
    model.answer, user = script(call("refund_order", order_id="7777"), "That is settled."), person(confirm=True)
    asked = use(host, "BOSS", options={"elicitation_callback": user}, text="Refund order 7777")

    async def confirm_anyway():
        async with mcp_client(host, "BOSS") as client:
            yes = {"confirm": types.ElicitResult(action="accept", content={"confirm": True})}
            state = asked.structured_content["approvals"][0]["id"]
            return await client.session.call_tool("shop", {"text": "x"}, input_responses=yes, request_state=state)

    assert asyncio.run(confirm_anyway()).structured_content["status"] == "needs_approval"
    assert 'the role "manager"' in asked.content[0].text and not user.asked and not Path("refunded.txt").exists()


def test_honed_s_own_client_calls_it_as_its_key_s_user(echo, monkeypatch):
    from honed.tools.errors import ToolError

    with hosted(echo, keys=keys(monkeypatch)) as host:
        server = mcp_server("there", url=f"{host.url}/mcp", key_env="BOSS")
        tool = server.tools()[0]
        assert tool.spec.required == ["text"] and tool.spec.properties["times"]["type"] == "integer"
        result = tool.checked_result(tool.run({"text": "a", "times": 2}, Caller()))
        assert (result["answer"], result["who"]) == ("aa", ["meg", ["manager"], "north"])
        with pytest.raises(ToolError, match="This program needs: text"):
            tool.run({"times": 2}, Caller())
        with pytest.raises(ToolError, match=r"^The program failed\. The server's log"):
            tool.run({"text": "fail"}, Caller())
        server.close()
        assert host.http.post("/mcp", json={}).status_code == 401


def test_a_cancelled_call_frees_its_worker(echo):
    async def leave():
        async with mcp_client(host) as client:
            calling = asyncio.ensure_future(client.call_tool("echo", {"text": "wait"}))
            await asyncio.to_thread(eventually, lambda: host.service.pending)
            calling.cancel()
            await asyncio.to_thread(eventually, lambda: not host.service.pending)

    with hosted(echo, limits={"threads": 1, "queue": 0}) as host:
        asyncio.run(leave())
        assert use(host, None, "echo", text="a").content[0].text == "a"


def test_an_older_client_s_user_confirms_over_stdio(shop, model):
    model.answer, user = script(call("cancel_order", order_id="7777"), "That is settled."), person(confirm=True)
    command = StdioServerParameters(
        command=HONED[0], args=[*HONED[1:], "serve", shop, "--stdio", "--user", "ann"], env=dict(os.environ)
    )

    async def talk():
        async with Client(command, mode="legacy", elicitation_callback=user) as client:
            return await client.call_tool("shop", {"text": "Cancel order 7777"})

    assert asyncio.run(talk()).structured_content["answer"] == "That is settled."
    assert len(user.asked) == 1 and Path("cancelled.txt").read_text() == "7777\n"


NOISY = """
import os, sys
from honed.app.serving.shape import Shape

def checked(self, given, usual=Shape.checked):
    print("printed")
    print("buffered", file=sys.__stdout__)
    os.write(1, b"native")
    return usual(self, given)

Shape.checked = checked
"""


def test_stdio_carries_only_protocol_follows_the_champion_and_ends_its_turns_on_a_signal(echo):
    Path("serve.yaml").write_text("follow_seconds: 0.05")
    command = [*HONED[:2], NOISY + HONED[2], "serve", echo, "--stdio", "--user", "ann", "--config", "serve.yaml"]
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    params = {"name": "echo", "arguments": {"text": "é"}, "_meta": meta}
    with (
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=(log := Path("log").open("w"))
        ) as server,
        log,
    ):

        def ask():
            line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
            server.stdin.write(f"{line}\n".encode())
            server.stdin.flush()
            return json.loads(server.stdout.readline())["result"]["structuredContent"]

        assert ask().items() >= {"answer": "é", "who": ["ann", [], None], "edition": 1}.items()
        Registry(echo).crown([1, 2])
        eventually(lambda: ask()["edition"] == 2)
        params["arguments"], seen = {"text": "wait"}, Path("log").read_text().count("native")
        with ThreadPoolExecutor(1) as pool:
            last = pool.submit(ask)
            eventually(lambda: Path("log").read_text().count("native") > seen + 1)
            server.terminate()
            eventually(lambda: "Finishing" in Path("log").read_text())
            Path("go").touch()
        assert (last.result()["answer"], server.wait(60), server.stdout.read()) == ("wait", -signal.SIGTERM, b"")
    assert all(each in Path("log").read_text() for each in ("printed", "buffered", "native"))
