"""`honed serve --workers`, as real processes."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Pipe
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from honed.app.serving import worker
from honed.app.serving.banner import half_shared
from honed.experiments.gate import promote

from hosting import Process, bearer, eventually
from speaking import A2a, answer


def status(server):
    return server.http.get("/v1/status", headers=bearer("key")).json()


def test_workers_are_one_server_to_their_clients_and_their_operator(echo, monkeypatch):
    def ask_only(number, work):
        """The other one is held still, so it cannot take the connection."""
        os.kill(pids[1 - number], signal.SIGSTOP)
        try:
            return work()
        finally:
            os.kill(pids[1 - number], signal.SIGCONT)

    def run(text="a", **headers):
        return httpx.post(
            f"{server.url}/v1/run", json={"text": text}, headers=bearer("key") | headers, trust_env=False, timeout=60
        )

    monkeypatch.setenv("HONED_API_KEY", "key")
    Path("serve.yaml").write_text("{limits: {user_requests_per_minute: 3}, follow_seconds: 0.2, traces: off}")
    with Process(echo, "--workers", 2, "--config", "serve.yaml") as server, ThreadPoolExecutor(1) as pool:
        server.wait_until_ready()
        pids = [each["pid"] for each in status(server)["workers"]]
        codes = [ask_only(at % 2, lambda: run(**{"Honed-User": "u"}).status_code) for at in range(5)]
        assert codes == [200, 200, 200, 429, 429]
        scraped = text_string_to_metric_families(server.http.get("/metrics", headers=bearer("key")).text)
        turns = [each for family in scraped for each in family.samples if each.name == "honed_turns_total"]
        assert {each.labels["worker"]: each.value for each in turns} == {"0": 2, "1": 1}
        task = ask_only(0, lambda: A2a(server, "key").send("hello"))
        assert answer(ask_only(1, lambda: A2a(server, "key").get(task))) == "hello"

        assert promote("echo/2", force="a test").promoted
        eventually(lambda: [each["champion"]["version"] for each in status(server)["workers"]] == ["echo/2"] * 2)

        os.kill(pids[1], signal.SIGKILL)
        server.connect()
        assert status(server)["troubles"] == ["Worker 1 does not answer."] and run().is_success
        eventually(lambda: not status(server)["troubles"], 120)

        last = pool.submit(run, "wait")
        eventually(lambda: status(server)["pending"])
        server.process.terminate()
        eventually(lambda: refuses(server))
        Path("go").touch()
        assert (last.result().json()["answer"], server.process.wait(60)) == ("wait", 0)
    assert server.said.count("Now serving") == 1 and "Traceback" not in server.said


def refuses(server):
    try:
        return not httpx.get(f"{server.url}/health", trust_env=False)
    except httpx.TransportError as error:
        return isinstance(error, httpx.ConnectError)


def test_a_worker_whose_turn_hangs_waits_for_it_only_while_it_has_a_supervisor(monkeypatch):
    done, (supervisor, line) = [], Pipe()
    system = SimpleNamespace(getpid=os.getpid, kill=lambda _, number: done.append(number), _exit=done.append)
    monkeypatch.setattr(worker, "os", system)
    with ThreadPoolExecutor(1) as pool, supervisor:
        pool.submit(worker.obey, line, threading.Event(), 0)
        supervisor.send_bytes(b"")
        assert eventually(lambda: done) == [signal.SIGTERM]
    assert done == [signal.SIGTERM, 1]


def test_what_stops_every_worker_from_starting_is_said_once():
    Path("empty").mkdir()
    with Process("./empty", "--workers", 2) as server:
        assert server.process.wait(120) == 1
    assert server.said.count("Error:") == 1 and "empty" in server.said and "Traceback" not in server.said


@pytest.mark.parametrize(
    ("store", "registry", "ref", "missing"),
    [
        ("", "http://mlflow", "shop", "HONED_STORE"),
        ("sqlite:///all.sqlite", "http://mlflow", "shop", "HONED_STORE"),
        ("postgresql://db/honed", "", "shop", "MLFLOW_TRACKING_URI"),
        ("postgresql://db/honed", "postgresql://db/mlflow", "shop", "MLFLOW_TRACKING_URI"),
        ("", "file:./mlruns", "shop", None),
        ("postgresql://db/honed", "", "./exported", None),
        ("", "", "shop", None),
    ],
)
def test_a_server_that_is_half_shared_names_the_setting_that_it_lacks(monkeypatch, store, registry, ref, missing):
    monkeypatch.setenv("HONED_STORE", store)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry)
    assert f"set {missing}" in half_shared(ref) if missing else half_shared(ref) is None
