"""The typed endpoint, and the checks that come before it."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import jsonschema
import pytest

from honed.app.serving.settings import read_settings
from honed.core.errors import InputError

from hosting import bearer, eventually, hosted
from support import cli

KEYS = [
    {"key_env": "ANN", "user": "ann", "roles": ["staff"], "tenant": "north"},
    {"key_env": "APP", "user": "app", "roles": ["staff", "manager"], "tenant": "north", "service": True},
]


@pytest.fixture
def keyed(echo, monkeypatch):
    for name, key in {"ANN": "ann-key", "APP": "app-key", "HONED_API_KEY": "owner-key"}.items():
        monkeypatch.setenv(name, key)
    with hosted(echo, keys=KEYS) as host:
        yield host


def code(reply):
    return reply.status_code, reply.json()["error"]["code"]


def test_requests_and_replies_meet_the_published_schema(echo):
    with hosted(echo) as host:
        reply, document = host.run(text="hi", times=2).json(), host.http.get("/openapi.json").json()
    assert (reply["answer"], reply["honed"]["version"]) == ("hihi", "echo/1")
    run = document["paths"]["/v1/run"]["post"]
    takes, gives = (
        {**document, **each["content"]["application/json"]["schema"]}
        for each in (run["requestBody"], run["responses"]["200"])
    )
    jsonschema.validate(reply, gives)
    jsonschema.validate({"text": "hi"}, takes)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"text": "hi", "times": "twice"}, takes)


def test_bad_bodies_are_explained(echo):
    bodies = {
        b"{": "not JSON",
        b"[" * 50_000: "not JSON",
        b'{"text": "\xff"}': "not JSON",
        b"[]": "a JSON object",
        b"{}": '"text" is missing',
        b'{"txt": "a"}': '"txt" is not expected',
        b'{"text": 3}': "text: Input should be a valid string",
    }
    with hosted(echo) as host:
        for body, words in bodies.items():
            reply = host.http.post("/v1/run", content=body)
            assert reply.status_code in (400, 422) and words in reply.json()["error"]["message"]
        assert code(host.http.get("/nowhere")) == (404, "not_found")


def test_a_crash_is_logged_and_its_cause_is_kept_from_the_client(echo, caplog):
    with hosted(echo) as host:
        reply = host.run(text="fail")
    turn = reply.json()["error"]["message"].split()[-1].rstrip(".")
    assert reply.status_code == 500 and "/srv" not in reply.text
    assert turn in caplog.text and "/srv/private" in caplog.text


def test_other_sites_are_refused(echo):
    with hosted(echo, hosts="desk.example", origins="https://app.example") as host:
        own = host.url.removeprefix("http://")
        allowed = [{"Host": "localhost:1"}, {"Host": "DESK.example"}, {"Origin": f"http://{own}"}]
        assert [host.run(text="a", headers=each).status_code for each in allowed] == [200] * 3
        assert code(host.run(text="a", headers={"Host": "other.example"})) == (403, "unknown_host")
        for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
            assert code(host.run(text="a", headers={"Origin": origin})) == (403, "unknown_origin")
        listed = host.run(text="a", headers={"Origin": "https://app.example"})
        assert (listed.status_code, listed.headers["access-control-allow-origin"]) == (200, "https://app.example")


def test_any_address_but_loopback_needs_keys(echo):
    done = cli("serve", echo, "--host", "0.0.0.0", "--port", 0)
    assert done.exit_code == 1 and "HONED_API_KEY" in done.stderr


def test_an_empty_key_does_not_leave_the_server_open(echo, monkeypatch):
    monkeypatch.setenv("HONED_API_KEY", " ")
    assert "is empty" in cli("serve", echo, "--port", 0).stderr


def test_a_taken_port_and_a_misspelt_setting_are_explained(echo):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in cli("serve", echo, "--port", taken.getsockname()[1]).stderr
    Path("serve.yaml").write_text("limits: {queu: 3}")
    assert 'Did you mean "queue"?' in cli("serve", echo, "--config", "serve.yaml").stderr


def test_a_key_says_who_calls(keyed):
    assert keyed.run("ann-key", text="a").json()["who"] == ["ann", ["staff"], "north"]
    assert [code(keyed.run(key, text="a")) for key in (None, "wrong")] == [(401, "invalid_api_key")] * 2
    assert keyed.http.get("/health").status_code == 200
    assert keyed.http.get("/openapi.json").status_code == 401


def test_a_service_key_states_the_user_within_its_own_rights(keyed):
    def who(key, **stated):
        reply = keyed.run(key, {f"Honed-{name}": value for name, value in stated.items()}, text="a")
        return reply.json().get("who") or code(reply)[1]

    assert who("app-key", User="zo%C3%AB") == ["zoë", [], "north"]
    assert who("app-key", User="bob", Roles="manager, staff") == ["bob", ["manager", "staff"], "north"]
    assert who("app-key", User="bob", Roles="admin") == "role_not_held"
    assert who("app-key", User="bob", Tenant="south") == "other_tenant"
    assert who("app-key", User="") == who("app-key", Roles="staff") == "bad_input"
    assert who("ann-key", User="bob") == "not_a_service"
    assert who("owner-key", User="bob", Roles="admin", Tenant="south") == ["bob", ["admin"], "south"]


def test_with_no_keys_nobody_can_claim_a_role(echo):
    with hosted(echo) as host:
        assert code(host.run(text="a", headers={"Honed-User": "ann", "Honed-Roles": "hr"})) == (403, "not_a_service")


def test_only_an_operator_sees_the_figures(keyed):
    status = {key: keyed.http.get("/v1/status", headers=bearer(key)).json() for key in ("ann-key", "owner-key")}
    assert "champion" not in status["ann-key"] and status["owner-key"]["champion"]["version"] == "echo/1"


def test_a_large_body_is_refused_with_or_without_a_length(echo):
    body = json.dumps({"text": "a" * 3000}).encode()
    with hosted(echo, limits={"body_kb": 2}) as host:
        for content in (body, iter([body[:1500], body[1500:]])):
            assert code(host.http.post("/v1/run", content=content)) == (413, "too_large")
        assert host.run(text="a").status_code == 200


def test_each_key_and_user_has_a_rate_of_their_own(echo, monkeypatch):
    monkeypatch.setenv("ANN", "ann-key")
    monkeypatch.setenv("APP", "app-key")
    keys = [KEYS[0] | {"requests_per_minute": 2}, KEYS[1]]
    with hosted(echo, keys=keys, limits={"user_requests_per_minute": 1}) as host:
        replies = [host.run("ann-key", text="a") for _ in range(3)]
        assert [each.status_code for each in replies] == [200, 200, 429]
        assert 0 < int(replies[-1].headers["retry-after"]) <= 30
        users = [host.run("app-key", {"Honed-User": user}, text="a").status_code for user in ("a", "a", "b")]
        assert users == [200, 429, 200]


def test_a_full_queue_refuses_at_once_and_then_drains(echo):
    with hosted(echo, limits={"threads": 1, "queue": 1}) as host, ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(host.run, text="wait") for _ in range(2)]
        eventually(lambda: host.service.pending == 2)
        assert code(host.run(text="a")) == (429, "queue_full")
        Path("go").touch()
        assert [each.result().status_code for each in waiting] == [200, 200]
        assert host.run(text="a").status_code == 200


def test_a_client_that_leaves_cancels_its_work_and_its_place_in_the_queue(echo):
    with hosted(echo, limits={"threads": 1}) as host, ThreadPoolExecutor(1) as pool:
        turns = []
        host.service.on_turn.append(turns.append)
        first = pool.submit(host.http.post, "/v1/run", json={"text": "wait"}, timeout=1.5)
        eventually(lambda: host.service.pending)
        with pytest.raises(httpx.ReadTimeout):
            host.http.post("/v1/run", json={"text": "jot"}, timeout=0.1)
        assert isinstance(first.exception(), httpx.ReadTimeout)
        eventually(lambda: not host.service.pending)
        time.sleep(0.05)
    assert [turn.ending for turn in turns] == ["cancelled"] and not Path("notes.txt").exists()


def test_a_turn_past_the_time_limit_is_ended(echo):
    with hosted(echo, limits={"seconds": 0.1}) as host:
        assert code(host.run(text="wait")) == (504, "out_of_time")
        eventually(lambda: not host.service.pending)


def test_an_exported_folder_s_path_is_not_told_to_clients(echo, project):
    assert cli("export", echo, "copy").exit_code == 0
    with hosted(project / "copy") as host:
        chat = host.http.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": "a"}]})
        replies = [host.run(text="a"), chat, host.http.get("/openapi.json")]
        assert host.http.get("/v1/status").json()["version"] == chat.json()["system_fingerprint"]
    assert all(each.is_success and str(project) not in each.text for each in replies)


def test_an_output_that_is_not_valid_unicode_is_still_sent(echo):
    with hosted(echo) as host:
        host.service.fleet.champion.version.program.forward = lambda text: {"answer": "a\ud83d"}
        assert host.run(text="a").json()["answer"] == "a?"


def test_settings_as_people_write_them_take_effect_or_are_refused():
    def read(text, **flags):
        Path("serve.yaml").write_text(text)
        return read_settings(Path("serve.yaml"), hosts=[], **flags)

    assert read("keys: {key_env: A, user: a, roles: 'staff, manager'}").keys[0].roles == {"staff", "manager"}
    assert read("origins: https://App.example:443/").origins == ("https://app.example",)
    assert read("candidate: {ref: echo/2}", shadow=0.1).candidate.shadow == 0.1
    refused = {"keys:": "It is empty", "hosts: '*.example'": "in full", "follow_seconds: 1.0e+30": "less than"}
    for text, words in refused.items():
        with pytest.raises(InputError, match=words):
            read(text)
