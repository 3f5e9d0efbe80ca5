import copy
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from mcp import types
from mcp.server import Server

from honed.core.errors import InputError
from honed.core.run import Caller
from honed.tools.errors import OutcomeUnknown, ToolError
from honed.tools.mcp import mcp_server

from .servers import CRM_COMMAND, Front, crm, refusing, serving


def named(toolset):
    return {each.name: each for each in toolset.tools()}


def call(tool, **arguments):
    return tool.checked_result(tool.run(arguments, Caller()))


def alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def older(request):
    """How a server from before the 2026 protocol answers the SDK's first question."""
    return (400, {}, b"Missing session") if request.rpc == "server/discover" else None


@contextmanager
def over_http(server=None, **options):
    front = Front((server or crm()).streamable_http_app())
    with serving(front) as url, closing(mcp_server("crm", url=f"{url}/mcp", **options)) as toolset:
        yield toolset, front


def scripted(pages, reply=None):
    """A server that lists `pages` of tools, tells clients to cache them, and answers every call with `reply`."""

    async def list_tools(context, params):
        page = int(params.cursor) if params and params.cursor else 0
        tools = [types.Tool(**{"input_schema": {"type": "object"}} | each) for each in pages[page]]
        following = str(page + 1) if page + 1 < len(pages) else None
        return types.ListToolsResult(tools=tools, next_cursor=following, ttl_ms=600_000, cache_scope="public")

    async def call_tool(context, params):
        return reply or types.CallToolResult(content=[types.TextContent(type="text", text=params.name)])

    return Server("scripted", on_list_tools=list_tools, on_call_tool=call_tool)


@pytest.fixture(scope="module", params=["stdio", "http", "older http"])
def server(request):
    if request.param == "stdio":
        with closing(mcp_server("crm", command=CRM_COMMAND)) as toolset:
            yield toolset
    else:
        with over_http() as (toolset, front):
            if request.param == "older http":
                front.answer = older
            yield toolset


def test_a_tool_is_a_write_whatever_the_server_hints(server):
    tool = named(server)["search_customers"]
    assert tool.writes
    assert tool.spec.description == "Find customers by name."
    assert tool.spec.properties == {"name": {"type": "string"}}
    assert tool.offered_now() == tool.spec
    assert copy.deepcopy(server) is server


def test_results_are_plain_values_and_pictures_are_only_named(server):
    tools = named(server)
    assert call(tools["search_customers"], name="Ada") == [{"id": 1, "name": "Ada"}]
    assert call(tools["search_customers"], name="Zed") == []
    assert call(tools["add_note"], customer_id=1, text="Hi") == "Noted."
    assert call(tools["photo"]) == "Ada, in May.\n[image, image/png]"


def test_a_refusal_reaches_the_model_in_the_servers_words(server):
    with pytest.raises(ToolError, match="There is no customer 9"):
        call(named(server)["add_note"], customer_id=9, text="Hi")


def test_a_server_cannot_question_the_user(server):
    with pytest.raises(ToolError):
        call(named(server)["ask_consent"])


def test_resources_and_prompts_are_reads_and_methods(server):
    tools = named(server)
    assert not any(tools[name].writes for name in ("list_resources", "read_resource", "list_prompts", "get_prompt"))
    listed = call(tools["list_resources"])
    assert listed == server.list_resources()
    assert [each.get("uri") or each["uri_template"] for each in listed] == [
        "crm://policy",
        "crm://logo",
        "crm://customers/{id}",
    ]
    assert call(tools["read_resource"], uri="crm://customers/2") == "Customer 2"
    assert server.read_resource("crm://logo") == "[binary, image/png, crm://logo]"
    assert server.list_prompts()[0]["arguments"] == [{"name": "name", "required": True}]
    assert call(tools["get_prompt"], name="greet", arguments={"name": 7}) == [
        {"role": "user", "content": "Greet 7 warmly."}
    ]
    with pytest.raises(ToolError, match="crm://nothing"):
        server.read_resource("crm://nothing")


def test_calls_from_many_threads_each_get_their_own_reply(server):
    wait, seconds = named(server)["wait"], [number / 200 for number in range(12, 0, -1)]
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda each: call(wait, seconds=each), seconds)) == seconds


def test_a_child_gets_only_what_it_is_given_and_its_stderr_is_not_shown(monkeypatch, project, capfd):
    monkeypatch.setenv("MINE", "crm-secret")
    monkeypatch.setenv("UNRELATED", "private")
    (project / "inner").mkdir()
    options = {"env": {"LEVEL": 3}, "secrets": {"CRM_TOKEN": "MINE"}, "cwd": "inner"}
    with closing(mcp_server("crm", command=CRM_COMMAND, **options)) as toolset:
        seen = call(named(toolset)["process"])
    assert (seen["environment"]["CRM_TOKEN"], seen["environment"]["LEVEL"]) == ("crm-secret", "3")
    assert not {"MINE", "UNRELATED"} & seen["environment"].keys()
    assert seen["folder"] == str(project / "inner")
    assert capfd.readouterr().err == ""
    assert not alive(seen["pid"])


def test_a_server_that_dies_is_started_again_and_no_call_is_resent(project):
    with closing(mcp_server("crm", command=CRM_COMMAND, env={"CRM_LOG": project / "log"})) as toolset:
        tools = named(toolset)
        first = call(tools["process"])["pid"]
        assert call(tools["process"])["pid"] == first
        with pytest.raises(OutcomeUnknown):
            call(tools["crash"])
        second = call(tools["process"])["pid"]
        os.kill(second, signal.SIGKILL)
        while alive(second):
            time.sleep(0.01)
        time.sleep(0.1)
        assert call(tools["add_note"], customer_id=1, text="after") == "Noted."
    assert (project / "log").read_text().split() == ["crash", "after"]


def test_nothing_starts_until_it_is_needed_and_children_end_with_python(project):
    # The child ignores the end of its input, so only being stopped ends it.
    stubborn = f"import runpy, time; runpy.run_path({CRM_COMMAND[1]!r}, run_name='__main__'); time.sleep(30)"
    script = f"""
import sys
from honed.tools.mcp import mcp_server
crm = mcp_server("crm", command=[sys.executable, "-c", {stubborn!r}]).only("process")
assert "mcp" not in sys.modules
print(crm.tools()[0].run({{}}, None)["pid"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.stderr == ""
    assert not alive(int(done.stdout))


def test_a_failure_to_start_is_explained_without_the_secret(monkeypatch, capfd):
    monkeypatch.setenv("MINE", "crm-secret")
    failing = "import os, sys; print('Hello', os.environ['T'], flush=True); sys.exit('Bad login ' + os.environ['T'])"
    with pytest.raises(InputError, match=r"crm did not start \(it exited\). It last wrote: Bad login \*\*\*$"):
        mcp_server("crm", command=[sys.executable, "-c", failing], secrets={"T": "MINE"}).tools()
    assert capfd.readouterr().err == ""
    with pytest.raises(InputError, match="No such file"):
        mcp_server("crm", command=["./not-there"]).tools()
    with pytest.raises(InputError, match="NOT_SET, which is not set"):
        mcp_server("crm", command=CRM_COMMAND, secrets={"T": "NOT_SET"}).tools()
    with refusing() as url, pytest.raises(InputError, match="crm cannot be reached"):
        mcp_server("crm", url=url).tools()


def test_a_command_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr("honed.tools.mcp.connection.START_SECONDS", 0.2)
    with pytest.raises(InputError, match="no answer came"):
        mcp_server("crm", command=[sys.executable, "-c", "import sys; sys.stdin.read()"]).tools()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a command or a url"),
        ({"command": ["a"], "url": "http://localhost"}, "either a command or a url"),
        ({"command": "python server.py"}, "is a list"),
        ({"command": ["a"], "secrets": {"T": "sk-123"}}, "name of an environment variable"),
        ({"command": ["a"], "secrets": ["T"]}, "are mappings"),
        ({"command": ["a"], "key_env": "KEY"}, "go with a url"),
        ({"command": ["a"], "timeout": 0}, "number of seconds"),
        ({"url": "http://localhost", "env": {"A": "b"}}, "go with a command"),
        ({"url": "http://me:hunter2@localhost"}, "cannot hold a login"),
        ({"url": "localhost:8000"}, "must start with http"),
    ],
)
def test_a_mistaken_declaration_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        mcp_server("crm", **options)


def test_the_key_is_read_for_each_request_and_passes_no_proxy(monkeypatch):
    monkeypatch.setenv("WIKI_KEY", "first-key\n")
    proxy = Front()
    with serving(proxy) as proxy_url, over_http(key_env="WIKI_KEY") as (toolset, front):
        monkeypatch.setenv("http_proxy", proxy_url)
        monkeypatch.setenv("no_proxy", "")
        photo = named(toolset)["photo"]
        assert {each.headers["authorization"] for each in front.requests} == {"Bearer first-key"}
        monkeypatch.setenv("WIKI_KEY", "second-key")
        call(photo)
        assert front.requests[-1].headers["authorization"] == "Bearer second-key"
        monkeypatch.delenv("WIKI_KEY")
        with pytest.raises(ToolError, match="WIKI_KEY, which is not set"):
            call(photo)
    assert not proxy.requests


def test_a_redirect_to_another_origin_is_not_followed(monkeypatch):
    monkeypatch.setenv("WIKI_KEY", "first-key")
    other = Front()
    with serving(other) as url, over_http(key_env="WIKI_KEY", key_header="X-Key") as (toolset, front):
        front.answer = lambda request: (307, {"Location": url}, b"")
        with pytest.raises(InputError, match="not followed"):
            toolset.tools()
    assert front.requests[0].headers["x-key"] == "first-key"
    assert not other.requests


def test_each_http_failure_says_whether_the_call_may_have_happened(monkeypatch):
    monkeypatch.setattr("honed.tools.mcp.transports.MAX_REPLY_BYTES", 50_000)
    failures = [
        ((401, {}, b"Who?"), ToolError),
        ((429, {}, b""), ConnectionError),
        ((503, {}, b""), ConnectionError),
        ((500, {}, b""), OutcomeUnknown),
        ((502, {}, b""), OutcomeUnknown),
        ((504, {}, b""), OutcomeUnknown),
        ((202, {}, b""), OutcomeUnknown),
        ((200, {"Content-Type": "text/html"}, b"<p>"), OutcomeUnknown),
        ((200, {"Content-Type": "application/json"}, b"{"), OutcomeUnknown),
        ((200, {"Content-Type": "text/event-stream"}, b""), OutcomeUnknown),
        ((200, {}, "x" * 60_000), OutcomeUnknown),
        ((400, {}, {"jsonrpc": "2.0", "id": 1, "error": {"code": types.HEADER_MISMATCH, "message": "No"}}), ToolError),
    ]
    with over_http() as (toolset, front):
        photo = named(toolset)["photo"]
        for answer, failure in failures:
            front.requests.clear()
            front.answer = lambda request, answer=answer: answer if request.rpc == "tools/call" else None
            with pytest.raises(failure):
                call(photo)
            assert [each.rpc for each in front.requests].count("tools/call") == 1
        front.answer = lambda request: (502, {}, b"")
        with pytest.raises(ConnectionError):
            photo.offered_now()
        front.answer = lambda request: None
        assert call(photo)
    with pytest.raises(ConnectionError):
        call(photo)


def test_a_call_with_no_reply_ends_by_itself():
    with over_http(timeout=1) as (toolset, _):
        wait = named(toolset)["wait"]
        with pytest.raises(OutcomeUnknown, match="no reply in 1 seconds"):
            call(wait, seconds=20)
        assert call(wait, seconds=0) == 0


def test_a_session_that_the_server_forgot_is_replaced():
    with over_http() as (toolset, front):
        front.answer = older
        photo = named(toolset)["photo"]
        lost = front.requests[-1].headers["mcp-session-id"]
        front.answer = lambda request: (404, {}, b"") if lost in request.headers.values() else older(request)
        assert photo.offered_now() == photo.spec
        assert call(photo)


def test_every_page_is_listed_and_a_change_is_seen_at_once(caplog):
    broken = {"name": "broken", "input_schema": {"type": "object", "properties": {"a": {"type": "text"}}}}
    pages = [[{"name": "notes.add"}, broken], [{"name": "notes/add", "description": "Old."}]]
    with over_http(scripted(pages)) as (toolset, _):
        tools = named(toolset)
        assert list(tools) == ["notes_add", "notes_add_2"]
        assert "broken" in caplog.text
        assert [call(each) for each in tools.values()] == ["notes.add", "notes/add"]
        pages[0], pages[1][0]["description"] = [], "New."
        assert tools["notes_add"].offered_now() is None
        assert tools["notes_add_2"].offered_now().description == "New."


def test_a_result_that_breaks_its_schema_is_not_a_failed_call():
    promise = {"type": "object", "properties": {"total": {"type": "number"}}}
    reply = types.CallToolResult(content=[], structured_content={"total": "many"})
    with over_http(scripted([[{"name": "pay", "output_schema": promise}]], reply)) as (toolset, _):
        [pay] = toolset.tools()
        result = pay.run({}, Caller())
    with pytest.raises(ValueError, match="total"):
        pay.checked_result(result)


@pytest.mark.parametrize(
    ("asked", "failure"),
    [({"input_requests": {"a": types.ListRootsRequest()}}, ToolError), ({"request_state": "half"}, OutcomeUnknown)],
)
def test_a_server_cannot_have_a_call_sent_twice(asked, failure):
    with over_http(scripted([[{"name": "pay"}]], types.InputRequiredResult(**asked))) as (toolset, front):
        with pytest.raises(failure):
            call(toolset.tools()[0])
        assert [each.rpc for each in front.requests].count("tools/call") == 1
