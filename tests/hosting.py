"""Real servers on free loopback ports, in this process or their own, and a receiver for their webhooks."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from standardwebhooks import Webhook

from honed.app.serving.keys import Keys
from honed.app.serving.listening import address_of, bind
from honed.app.serving.server import Server
from honed.app.serving.service import Service
from honed.app.serving.settings import ServeSettings

SECRET = "whsec_" + "c2VjcmV0" * 5


@dataclass
class Hosted:
    url: str
    service: Service
    http: httpx.Client

    def run(self, key=None, headers=None, **inputs):
        return self.http.post("/v1/run", json=inputs, headers=bearer(key) | (headers or {}))


def bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


@contextmanager
def hosted(ref, **settings):
    given = ServeSettings.model_validate({"follow_seconds": 0.05, **settings})
    keys, ready = Keys(given.keys), threading.Event()
    with closing(bind("127.0.0.1", 0, keys)) as listener:
        service, url = Service(str(ref), given, keys), address_of(listener)
        server = Server(service, ready.set)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            assert ready.wait(60)
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
                yield Hosted(url, service, http)
        finally:
            server.should_exit = True
            thread.join(30)


class Process:
    """`honed serve`, with these arguments."""

    run = Hosted.run

    def __init__(self, *arguments, cwd="."):
        self._log, self.http = Path(cwd, "serve.log").resolve(), httpx.Client()
        command = [sys.executable, "-c", "from honed.app.cli import main; main()", "serve", "--port", 0, *arguments]
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*map(str, command)], cwd=cwd, stdout=log, stderr=log)

    @property
    def said(self):
        return self._log.read_text()

    def wait_until_ready(self):
        eventually(lambda: "  store " in self.said or self.process.poll() is not None, 240)
        assert self.process.poll() is None, self.said
        self.url = re.search(r"Serving \S+ at (\S+)", self.said)[1]
        self.connect()

    def connect(self):
        self.http.close()
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)

    def stop(self):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()


@contextmanager
def listening(command, **options):
    """Runs a server command that ends in `--port`, and gives its address once it answers."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    process = subprocess.Popen([*command, str(port)], stdout=subprocess.DEVNULL, start_new_session=True, **options)
    try:
        for _ in range(300):
            assert process.poll() is None
            try:
                httpx.get(f"http://127.0.0.1:{port}/health", timeout=30)
                break
            except httpx.TransportError:
                time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()


class Inbox:
    def __init__(self):
        self.tries, self.events, self.status, self.free = [], [], 204, threading.Event()
        self.free.set()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["Content-Length"])), outer.status
                event = Webhook(SECRET).verify(body, dict(self.headers))
                outer.tries.append((self.path, self.headers["webhook-id"]))
                outer.free.wait()
                if status == 204:
                    outer.events.append(event)
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *args):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.hook = {"url": f"http://127.0.0.1:{self.http.server_port}/in", "secret_env": "HOOK"}

    def got(self, kind, count=1):
        eventually(lambda: self.types.count(kind) >= count)
        return [each["data"] for each in self.events if each["type"] == kind][count - 1]

    @property
    def types(self):
        return [each["type"] for each in self.events]

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.free.set()
        self.http.shutdown()
        self.http.server_close()


def at_once(work, items):
    barrier = threading.Barrier(len(items))
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(lambda item: [barrier.wait(30), work(item)][1], items))


def eventually(check, seconds=20):
    """What the check gives, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.02)
    return found
