"""Servers in processes of their own, and clients that keep them busy."""

import http.client
import json
import os
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

CLIENTS = 16


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def listening(command, **environment):
    """Start a command that takes `--port`, and give its process and port once `/health` answers."""
    port = free_port()
    with Path(f"server-{port}.log").open("w") as log:
        process = subprocess.Popen(
            [*map(str, command), "--port", str(port)],
            env=os.environ | environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        while not _healthy(port):
            assert process.poll() is None, Path(log.name).read_text()
            time.sleep(0.1)
        yield process, port
    finally:
        kill(process)


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def post(connection, path, body, headers=None):
    connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json", **(headers or {})})
    reply = connection.getresponse()
    return reply.status, json.loads(reply.read())


def hammer(port, ask, items, clients=CLIENTS):
    """Each client calls `ask(connection, item)` on the next item until none is left.

    Returns the seconds for all, and each item's result and seconds.
    """
    waiting, results = SimpleQueue(), [None] * len(items)
    for each in enumerate(items):
        waiting.put(each)

    def client(_):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600)) as connection, suppress(Empty):
            while True:
                (at, item), clock = waiting.get_nowait(), time.perf_counter()
                results[at] = ask(connection, item), time.perf_counter() - clock

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    return time.perf_counter() - started, results


def resident_mb(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def _healthy(port):
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False
