"""Promotions, shadows and canaries under a running server."""

import itertools
import threading
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

import pytest

import honed
from honed.bundles.code import Code
from honed.core.errors import HonedError
from honed.experiments.gate import promote, rollback
from honed.experiments.registry import Registry
from honed.memory.user_data import UserData
from honed.tools.mcp import McpServer, mcp_server

from hosting import eventually, hosted
from support import call, cli, script


def crown(number):
    assert promote(f"echo/{number}", force="a test").promoted


def editions(host, count, **request):
    return Counter(host.run(text="a", **request).json().get("edition") for _ in range(count))


def watched(host):
    turns, news = [], []
    host.service.on_turn.append(turns.append)
    host.service.fleet.announce = lambda kind, identity, data: news.append(kind)
    return turns, news


def test_two_promotions_and_a_rollback_drop_no_request_and_mix_no_callers(echo, monkeypatch):
    monkeypatch.setenv("HONED_API_KEY", "key")
    seen, over = set(), threading.Event()

    def client(user):
        for number in itertools.takewhile(lambda _: not over.is_set(), itertools.count()):
            reply = host.run("key", {"Honed-User": user}, text=f"{user} {number}").json()
            assert (reply["answer"], reply["who"][0]) == (f"{user} {number}", user)
            assert reply["honed"]["version"] == f"echo/{reply['edition']}"
            seen.add(reply["edition"])
            # Flat out, the clients would leave the promotions no processor.
            over.wait(0.01)

    with hosted(echo) as host, ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client, user) for user in "abcd"]
        try:
            for number in (2, 3):
                eventually(lambda number=number: number - 1 in seen)
                crown(number)
            eventually(lambda: 3 in seen)
            rollback(echo)
            eventually(lambda: host.service.fleet.champion.version.ref == "echo/2")
        finally:
            over.set()
        assert [each.result() for each in clients] == [None] * 4


def test_a_turn_in_progress_ends_on_the_version_that_began_it(echo):
    with hosted(echo) as host, ThreadPoolExecutor(1) as pool:
        slow = pool.submit(host.run, text="wait")
        eventually(lambda: host.service.pending)
        crown(2)
        eventually(lambda: editions(host, 1)[2])
        Path("go").touch()
        assert slow.result().json()["edition"] == 1


def test_a_version_that_fails_to_load_leaves_the_old_one_serving_and_is_tried_again(echo, monkeypatch):
    monkeypatch.setattr("honed.app.serving.fleet.RETRY_SECONDS", 0.2)
    with hosted(echo) as host:
        _, news = watched(host)
        Path("unloadable-2").touch()
        Registry(echo).crown([1, 2])
        [trouble] = eventually(lambda: host.http.get("/v1/status").json()["troubles"])
        assert "echo/2 failed to load" in trouble and editions(host, 2) == {1: 2}
        Path("unloadable-2").unlink()
        eventually(lambda: "version.changed" in news)
        assert news[0] == "version.failed" and not host.service.fleet.troubles and editions(host, 1) == {2: 1}


def test_it_serves_and_even_starts_while_the_registry_is_down(echo, monkeypatch):
    def down(*args, **kwargs):
        raise HonedError("MLflow cannot be reached.")

    with hosted(echo) as host, monkeypatch.context() as patch:
        patch.setattr(Registry, "lookup", down)
        eventually(lambda: host.service.fleet.troubles)
        assert editions(host, 2) == {1: 2}
        with hosted(echo) as restarted:
            assert editions(restarted, 1) == {1: 1}
            patch.undo()
            crown(2)
            eventually(lambda: editions(restarted, 1)[2])


def test_a_numbered_version_stays(echo):
    with hosted("echo/2") as host:
        crown(3)
        host.service.fleet.follow()
        assert editions(host, 1) == {2: 1}


def test_a_shadow_sees_the_traffic_and_never_writes_or_answers(echo):
    with hosted(echo, candidate={"shadow": 1}) as host:
        turns, _ = watched(host)
        eventually(lambda: host.service.fleet.candidate)
        assert host.run(text="jot").json()["edition"] == 1
        eventually(lambda: len(turns) == 2)
    assert {turn.arm: turn.outputs["edition"] for turn in turns} == {"champion": 1, "shadow": 3}
    assert Path("notes.txt").read_text() == "1 jot\n"


def test_a_live_write_is_real_while_a_shadow_is_running(echo):
    with hosted(echo, candidate={"shadow": 1}) as host, ThreadPoolExecutor(1) as pool:
        eventually(lambda: host.service.fleet.candidate)
        slow = pool.submit(host.run, text="wait")
        eventually(lambda: host.service.pending)
        with ThreadPoolExecutor(4) as others:
            list(others.map(lambda _: host.run(text="jot"), range(8)))
        Path("go").touch()
        assert slow.result().status_code == 200
    assert Path("notes.txt").read_text() == "1 jot\n" * 8


def test_an_assistant_s_shadow_keeps_nothing(shop, model, monkeypatch):
    monkeypatch.setenv("HONED_API_KEY", "key")
    assert cli("export", shop, "copy").exit_code == 0
    model.answer = script(call("refund_order", order_id="7777"))
    with hosted(shop, candidate={"ref": "copy", "shadow": 1}) as host:
        turns, _ = watched(host)
        for count, text in enumerate(["Refund order 7777", "I want to talk to a person"], 1):
            host.run("key", {"Honed-User": "ann"}, text=text, conversation="c")
            eventually(lambda count=count: len(turns) == 2 * count)
    assert [turn.outputs["route"] for turn in turns] == ["agent", "agent", "escalate", "escalate"]
    assert (len(honed.approvals()), len(honed.escalations()), Path("refunded.txt").exists()) == (1, 1, False)
    assert len(UserData("ann").export()["conversations"][0]["messages"]) == 4


def test_a_canary_takes_its_share_and_keeps_its_users(echo, monkeypatch):
    monkeypatch.setenv("HONED_API_KEY", "key")
    with hosted(echo, candidate={"canary": 0.3}, alerts={"slowdown": 1000}) as host:
        eventually(lambda: host.service.fleet.candidate)
        users = [editions(host, 2, key="key", headers={"Honed-User": f"user {n}"}) for n in range(60)]
    assert all(len(each) == 1 for each in users) and 8 <= sum(3 in each for each in users) <= 28


def test_a_failing_canary_is_withdrawn_for_good(echo):
    Path("failing-3").touch()
    with hosted(echo, candidate={"canary": 1}) as host:
        _, news = watched(host)
        eventually(lambda: host.service.fleet.candidate)
        assert editions(host, 10) == {None: 3, 1: 7} and news == ["candidate.withdrawn"]
        eventually(lambda: "honed.withdrawn" in Registry(echo).find("3").tags)
    for ref in (None, "echo/3"):
        with hosted(echo, candidate={"canary": 1, "ref": ref}) as host:
            assert host.service.fleet.troubles and editions(host, 2) == {1: 2}


def test_a_canary_that_hangs_is_withdrawn(echo, monkeypatch):
    monkeypatch.setattr("honed.app.serving.service.GRACE", 0)
    over = threading.Event()
    with hosted(echo, candidate={"canary": 1}, limits={"seconds": 0.5}) as host, ThreadPoolExecutor(3) as pool:
        host.service.fleet.candidate.version.program.forward = lambda text: over.wait(30)
        statuses = list(pool.map(lambda _: host.run(text="a").status_code, range(3)))
        left = host.service.fleet.candidate
        over.set()
    assert (statuses, left) == ([504] * 3, None)


def test_an_old_version_s_code_is_freed_and_its_servers_are_closed(echo, monkeypatch):
    closed, contexts, imported = [], [], Code._import

    def opening(code, name, *args, **kwargs):
        if name == "honed":
            mcp_server("crm", command=["never-started"])
            # As the task of a real connection does.
            contexts.append(copy_context())
        return imported(code, name, *args, **kwargs)

    monkeypatch.setattr(Code, "_import", opening)
    monkeypatch.setattr(McpServer, "close", lambda server: closed.append(server.name))
    with hosted(echo) as host:
        old = weakref.ref(type(host.service.fleet.champion.version.program).__base__)
        assert editions(host, 1) == {1: 1} and not closed
        Registry(echo).crown([1, 2])
        eventually(lambda: closed and old() is None)
        assert editions(host, 1) == {2: 1} and closed == ["crm"]


def test_a_slow_canary_is_withdrawn(echo):
    Path("slow-3").touch()
    with hosted(echo, candidate={"canary": 1}, alerts={"p95_seconds": 0.09}) as host, ThreadPoolExecutor(10) as pool:
        eventually(lambda: host.service.fleet.candidate)
        list(pool.map(lambda _: host.run(text="a"), range(20)))
        assert host.service.fleet.candidate is None and "P95" in host.service.fleet.troubles["candidate"]


def test_a_candidate_that_was_rolled_back_does_not_return_as_a_canary(echo):
    crown(3)
    rollback(echo)
    with hosted(echo, candidate={"canary": 1}) as host:
        host.service.fleet.follow()
        assert editions(host, 2) == {1: 2}


def test_a_champion_past_its_limit_is_reported_once_and_keeps_serving(echo):
    with hosted(echo, alerts={"turns": 20}) as host:
        _, news = watched(host)
        for _ in range(5):
            host.run(text="fail")
        eventually(lambda: news)
        assert editions(host, 20) == {1: 20}
        assert eventually(lambda: news[1:]) == ["limit.recovered"] and news[0] == "limit.breached"


@pytest.mark.parametrize(
    ("flags", "words"), [(["--candidate", "echo/2"], "share of the traffic"), (["--user", "ann"], "--stdio")]
)
def test_flags_that_would_do_nothing_are_refused(echo, flags, words):
    assert words in cli("serve", echo, "--port", 0, *flags).stderr
