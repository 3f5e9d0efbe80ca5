"""A real server on a free loopback port, in this process, and quick ways to get something to serve."""

import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

import httpx

from honed.app.serving.keys import Keys
from honed.app.serving.server import Server, address_of, bind
from honed.app.serving.service import Service
from honed.app.serving.settings import ServeSettings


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


def eventually(check, seconds=20):
    """What the check gives, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.02)
    return found
