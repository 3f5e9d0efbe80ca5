import base64
import json
import logging
import time
from pathlib import Path

import pytest

from honed.core.errors import InputError
from honed.core.run import Caller
from honed.tools.errors import InvalidArguments, OutcomeUnknown, ToolError
from honed.tools.openapi import openapi
from honed.tools.schemas import checked_arguments
from honed.tools.secrets import scrubbed

from .servers import Front, refusing, serving, shop

AWKWARD = Path(__file__).with_name("awkward.yaml")
ADA = Caller("7", tenant="acme")


def named(toolset):
    return {each.name: each for each in toolset.tools()}


def send(tool, caller=ADA, /, **arguments):
    return tool.run(tool.typed(checked_arguments(tool.spec, arguments)), caller)


def call(tool, caller=ADA, /, **arguments):
    return tool.checked_result(send(tool, caller, **arguments))


def spec_file(paths, **more):
    Path("spec.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths, **more}))
    return "spec.json"


@pytest.fixture(scope="module")
def running():
    fronts = Front(shop()), Front()
    with serving(fronts[0]) as fronts[0].url, serving(fronts[1]) as fronts[1].url:
        yield fronts


@pytest.fixture(autouse=True)
def fresh(running, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "shop-secret")
    running[0].app.state.orders.clear()
    for front in running:
        front.requests.clear()
        front.answer = lambda request: None


@pytest.fixture
def store(running):
    return running[0]


@pytest.fixture
def echo(running):
    return running[1]


@pytest.fixture
def shop_tools(store):
    return lambda **options: named(
        openapi("shop", f"{store.url}/openapi.json", url=store.url, key_env="SHOP_KEY", **options)
    )


@pytest.fixture
def pets(echo):
    return named(openapi("pets", AWKWARD, url=f"{echo.url}/v1/", key_env="SHOP_KEY"))


def test_an_order_is_placed_read_and_cancelled_on_a_real_service(shop_tools):
    tools = shop_tools()
    assert tools["place_order"].spec.required == ["item", "customer_id"]
    placed = call(tools["place_order"], item="tea", customer_id=7)
    assert placed == {"id": "A1", "item": "tea", "quantity": 1, "customer_id": 7, "note": None}
    assert call(tools["get_order"], order_id="A1") == placed
    assert call(tools["cancel_order"], order_id="A1") is None
    with pytest.raises(ToolError, match=r"shop answered HTTP 404 Not Found: .*No order A1"):
        call(tools["get_order"], order_id="A1")


def test_queries_headers_and_forms_arrive_as_they_were_given(shop_tools):
    tools = shop_tools()
    found = call(tools["get_items"], tag=["a&b=c", "thé #1"], order="old", in_stock=True, x_region="eu")
    assert found == [["a&b=c", "thé #1"], "old", True, "eu"]
    assert call(tools["get_items"], tag=None) == [None, "new", False, None]
    assert call(tools["send_feedback"], text="1+1 = 2 & more", stars=5) == ["1+1 = 2 & more", 5]


def test_every_operation_is_a_write_until_declared(shop_tools):
    assert all(each.writes for each in shop_tools().values())
    reads = [name for name, each in shop_tools(reads="GET").items() if not each.writes]
    assert reads == ["export_orders", "get_order", "get_items"]


@pytest.mark.parametrize("value", ["..", ".", "", "../items", "a/b", "a\\b", "..;", "export", "x" * 3000])
def test_a_path_value_cannot_reach_another_endpoint(shop_tools, value):
    with pytest.raises(InvalidArguments):
        shop_tools()["get_order"].typed({"order_id": value})


def test_other_path_values_are_encoded(pets, echo):
    send(pets["get_pets_id"], id="a b?c#d%2F..é")
    assert echo.requests[-1].target == "/v1/pets/a%20b%3Fc%23d%252F..%C3%A9"
    tool = named(openapi("pets", AWKWARD, url=echo.url, path_slashes=True))["get_pets_id"]
    send(tool, id="group/project")
    assert echo.requests[-1].target == "/pets/group%2Fproject"
    with pytest.raises(InvalidArguments):
        send(tool, id="group/../..")


@pytest.mark.parametrize("value", ["a\r\nX-Admin: 1", "a\nb", "a\x00", " a", "é"])
def test_a_header_value_cannot_add_a_header(pets, echo, value):
    with pytest.raises(InvalidArguments, match="one line of ASCII"):
        send(pets["get_pets_id"], id="1", X_Trace=value)
    assert not echo.requests


def test_the_callers_own_id_is_filled_in_and_hidden(shop_tools, store):
    tools = shop_tools(caller={"customer_id": "user", "X-Region": "tenant"})
    assert "customer_id" not in tools["place_order"].spec.properties
    assert [name for name, each in tools.items() if each.personal] == ["place_order", "get_items"]
    assert call(tools["place_order"], item="tea")["customer_id"] == 7
    assert call(tools["get_items"])[-1] == "acme"
    with pytest.raises(InvalidArguments):
        call(tools["place_order"], item="tea", customer_id=8)
    with pytest.raises(ToolError, match="this caller has no user"):
        call(tools["place_order"], Caller(), item="tea")
    assert len(store.app.state.orders) == 1
    with pytest.raises(InputError, match='Did you mean "customer_id"'):
        shop_tools(caller={"customerid": "user"})


def test_a_header_that_the_spec_lacks_can_name_the_caller(shop_tools, store):
    tools = shop_tools(caller={"header:X-User": "user"})
    assert all(each.personal for each in tools.values())
    call(tools["get_items"])
    assert store.requests[-1].headers["x-user"] == "7"


def test_a_model_cannot_give_the_callers_parameter_by_another_road(echo, caplog):
    owner = {"name": "owner", "in": "query"}
    nested = {"content": {"application/json": {"schema": {"items": {"properties": {"owner": {}}}}}}}
    paths = {"/a": {"get": {"parameters": [owner, {"name": "extra", "in": "query"}]}, "post": {"requestBody": nested}}}
    [tool] = openapi("a", spec_file(paths), url=echo.url, caller={"owner": "user"}).tools()
    assert 'POST /a is left out. The caller cannot fill "owner"' in caplog.text
    with pytest.raises(InvalidArguments, match="filled in for you"):
        send(tool, extra={"owner": "8"})


def test_what_cannot_be_a_tool_is_left_out_with_a_note(shop_tools, echo, caplog):
    assert "upload_photo" not in shop_tools()
    tools = named(openapi("pets", AWKWARD, url=echo.url))
    assert list(tools) == ["get_pets_id", "pets_replace", "pets_replace_2", "search", "login", "health"]
    notes = ["POST /photos", "multipart/form-data", "other.yaml#/Page", '"in" is missing', "GET @elsewhere.invalid/"]
    assert all(note in caplog.text for note in notes)


def test_parameters_are_flattened_without_keys_or_reserved_headers(pets):
    spec = pets["get_pets_id"].spec
    assert spec.description == "Fetch a pet. (GET /pets/{id})"
    assert list(spec.properties) == ["id", "verbose", "query_id", "X_Trace"]
    assert spec.properties["verbose"] == {"type": "boolean", "description": "Say more."}
    assert pets["get_pets_id"].offered_now() == spec


def test_a_body_in_the_old_dialect_becomes_json_schema(pets, echo):
    spec = pets["pets_replace"].spec
    assert spec.required == ["id", "password", "name"]
    assert spec.properties == {
        "id": {"type": "string"},
        "verbose": {"type": "string"},
        "password": {"type": "string"},
        "name": {"type": "string"},
        "body_id": {"type": "string"},
        "weight": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000},
        "country": {"type": ["string", "null"], "enum": ["NO", "SE", "007", None]},
        "born": {"type": "string", "default": "2020-01-01"},
        "parent": {},
    }
    send(pets["pets_replace"], id="1", body_id="2", name="Rex", password="p", country=None)
    assert json.loads(echo.requests[-1].content) == {"id": "2", "name": "Rex", "password": "p", "country": None}
    send(pets["pets_replace_2"], body=["Rex"])
    assert echo.requests[-1].content == b'["Rex"]'
    assert echo.requests[-1].headers["content-type"] == "application/vnd.pets+json"


def test_a_reference_may_lead_into_a_list_as_bundlers_write_it(echo):
    limit = {"name": "limit", "in": "query", "schema": {"type": "integer"}}
    again = {"$ref": "#/paths/~1cats/get/parameters/0"}
    paths = {"/cats": {"get": {"parameters": [limit]}}, "/dogs": {"get": {"parameters": [again]}}}
    tools = named(openapi("pets", spec_file(paths), url=echo.url))
    assert tools["get_dogs"].spec.properties == {"limit": {"type": "integer"}}


def test_lists_and_objects_follow_their_style(pets, echo):
    two = ["a", "b,"]
    objects = {"filter": {"age": {"gt": 1}}, "extra": {"x": 1, "key": "mine"}, "where": {"a": 1}}
    send(pets["search"], shades=two, sizes=two, at=two, tag=two, csv=two, pipes=two, page_size=5, **objects)
    path, query = echo.requests[-1].target.split("?")
    assert path == "/v1/search/a,b%2C/;sizes=a;sizes=b%2C/.a,b%2C"
    assert query.split("&") == [
        *("tag=a", "tag=b%2C", "csv=a,b%2C", "pipes=a%7Cb%2C", "filter%5Bage%5D%5Bgt%5D=1", "x=1"),
        *("where=%7B%22a%22%3A1%7D", "page%5Bsize%5D=5", "key=shop-secret"),
    ]


def test_each_scheme_gets_its_key_when_the_call_is_made(echo, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    keys = {"header_key": "PETS_A", "query_key": "PETS_B", "basic": "PETS_C"}
    tools = named(openapi("pets", AWKWARD, url=echo.url, key_env=keys))
    with pytest.raises(ToolError, match="PETS_A, which is not set"):
        send(tools["get_pets_id"], id="1")
    for name, value in {"PETS_A": "key-one\n", "PETS_B": "key+two", "PETS_C": "ada:key-three"}.items():
        monkeypatch.setenv(name, value)
    send(tools["get_pets_id"], id="1")
    send(tools["search"], shades=["a"], sizes=["a"], at=["a"])
    send(tools["login"], scopes=["a", "b"], meta={"x": 1})
    send(tools["health"])
    header, query, basic, public = echo.requests
    login = base64.b64encode(b"ada:key-three").decode()
    assert header.headers["x-api-key"] == "key-one"
    assert query.query_params["key"] == "key+two"
    assert "key=***" in caplog.text
    assert (basic.headers["authorization"], basic.content) == (f"Basic {login}", b"scopes=a&scopes=b&meta%5Bx%5D=1")
    assert scrubbed(f"{login} key-three") == "*** ***"
    assert not {"authorization", "x-api-key"} & set(public.headers)
    with pytest.raises(InputError, match='Did you mean "basic"'):
        openapi("pets", AWKWARD, url=echo.url, key_env={"basics": "PETS_C"}).tools()


def test_a_spec_cannot_choose_the_host(store, echo):
    assert "get_order" in named(openapi("shop", f"{store.url}/openapi.json"))
    with pytest.raises(InputError, match=r"add url=.*https://eu.awkward.invalid/v1"):
        openapi("pets", AWKWARD).tools()
    echo.answer = lambda request: (
        200,
        {},
        {"openapi": "3.1.0", "servers": [{"url": store.url}], "paths": {"/a": {"get": {}}}},
    )
    with pytest.raises(InputError, match="add url="):
        openapi("a", f"{echo.url}/spec").tools()
    openapi("a", f"{echo.url}/spec", url=store.url, key_env="SHOP_KEY").tools()
    assert "authorization" not in echo.requests[-1].headers


def test_no_redirect_proxy_or_cookie_takes_part_in_a_call(shop_tools, store, echo, monkeypatch):
    monkeypatch.setenv("http_proxy", echo.url)
    monkeypatch.setenv("no_proxy", "")
    tool = shop_tools()["get_items"]
    store.answer = lambda request: (307, {"Location": echo.url, "Set-Cookie": "user=ada"}, b"")
    for _ in range(2):
        with pytest.raises(ToolError, match="is not followed"):
            call(tool)
    assert "cookie" not in store.requests[-1].headers
    assert not echo.requests


@pytest.mark.parametrize(
    ("status", "failure"),
    [
        *[(status, ToolError) for status in (400, 401, 409, 308)],
        *[(status, ConnectionError) for status in (429, 503)],
        *[(status, OutcomeUnknown) for status in (303, 500, 502, 504)],
    ],
)
def test_each_status_says_whether_a_write_may_have_happened(pets, echo, status, failure):
    echo.answer = lambda request: (status, {"Location": "/"}, b"x" * 495 + b"shop-secret")
    with pytest.raises(failure) as raised:
        send(pets["pets_replace_2"], body=[])
    assert "shop-" not in str(raised.value)
    assert len(echo.requests) == 1


def test_silence_is_an_unknown_outcome_and_a_closed_port_is_not(echo):
    echo.answer = lambda request: time.sleep(0.3)
    with pytest.raises(OutcomeUnknown):
        send(named(openapi("pets", AWKWARD, url=echo.url, timeout=0.1))["health"])
    with refusing() as url:
        with pytest.raises(ConnectionError):
            send(named(openapi("pets", AWKWARD, url=url))["health"])
        with pytest.raises(InputError, match="cannot be fetched"):
            openapi("pets", url).tools()


def test_a_wrong_or_huge_reply_is_not_a_failed_call(pets, echo):
    tool = pets["get_pets_id"]
    echo.answer = lambda request: (200, {}, {"serial": 1, "name": "Rex", "country": None})
    assert call(tool, id="1")["name"] == "Rex"
    for body, problem in (({"serial": "one", "name": "Rex"}, "serial"), (b" " * 11 * 2**20, "limit of 10 MB")):
        echo.answer = lambda request, body=body: (200, {}, body)
        result = send(tool, id="1")
        with pytest.raises(ValueError, match=problem):
            tool.checked_result(result)


def test_text_is_passed_on_and_a_picture_is_only_named(pets, echo):
    echo.answer = lambda request: (200, {"Content-Type": "text/plain; charset=latin-1"}, b"caf\xe9\n")
    assert call(pets["health"]) == "café\n"
    echo.answer = lambda request: (200, {"Content-Type": "image/png"}, b"\x89PNG\r\n\x1a\n")
    assert call(pets["health"]) == "[image/png, 8 bytes]"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_saved_on_windows_reads_the_same(pets, echo, encoding):
    Path("pets.yml").write_text(AWKWARD.read_text(), encoding=encoding, newline="\r\n")
    again = openapi("pets", "pets.yml", url=echo.url).tools()
    assert [each.spec for each in again] == [each.spec for each in pets.values()]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('swagger: "2.0"', "Swagger 2.0. Convert it"),
        ("openapi: 4.0.0", "Versions 3.0 and 3.1"),
        ("openapi: 3.1.0", 'no "paths"'),
        ("openapi: 3.1.0\npaths: {/a: {get: 5}}", "no operation that can be a tool"),
        (
            "openapi: 3.1.0\npaths: {/a: {put: {requestBody: {content: {'*/*': {schema: {anyOf: 5}}}}}}}",
            "not valid JSON Schema",
        ),
        ("<html></html>", "not an OpenAPI spec"),
        ("", "not an OpenAPI spec"),
        ('{\n"openapi": }', "line 2: this is not valid JSON"),
        ("a: b\nc: d: e", "line 2: this is not valid YAML"),
        ("a: !!python/name:os.getcwd", "not valid YAML"),
        ("a: &a [*a]", "not valid JSON or YAML"),
        pytest.param(BOMB, "aliases written out", id="aliases"),
        pytest.param("[" * 100_000, "nest", id="deep"),
    ],
)
def test_a_file_that_is_no_usable_spec_is_explained(echo, text, message):
    Path("spec.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        openapi("a", "spec.yaml", url=echo.url).tools()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key_env": "KEY"}, "only to an address that you name"),
        ({"url": "http://localhost", "key_env": "sk-123"}, "name of an environment variable"),
        ({"url": "http://me:hunter2@localhost"}, "cannot hold a login"),
        ({"url": "http://localhost?key=1"}, "cannot hold a query"),
        ({"reads": "POST"}, 'only be "GET"'),
        ({"caller": {"id": "email"}}, '"user" or "tenant"'),
    ],
)
def test_a_mistaken_declaration_is_explained_before_any_file_is_read(options, message):
    with pytest.raises(InputError, match=message):
        openapi("a", "not-there.yaml", **options)
