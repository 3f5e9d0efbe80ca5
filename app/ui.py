"""`honed ui`: MLflow's own interface, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time

from honed.app.browser import browse
from honed.app.terminal import Output
from honed.core import settings
from honed.core.errors import HonedError, InputError
from honed.experiments import tracking

HOST = "127.0.0.1"


def open_ui(port: int, browser: bool, out: Output) -> None:
    def announce(url: str, ending: str) -> None:
        out.show(f"MLflow is at {url}{ending}")
        if browser:
            browse(url)

    if not tracking.exists():
        raise InputError(f"Nothing has been compiled in {settings.home()}. Run honed demo or honed compile first.")
    tracking.connect()
    if tracking.is_server():
        announce(tracking.shown_uri(), "")
        return
    if _listening(port):
        raise InputError(f"Port {port} is in use. Choose another with --port.")

    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    # The store's address may hold a password, so it stays off the command line.
    environment = {
        **os.environ,
        "MLFLOW_BACKEND_STORE_URI": tracking.uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(command, env=environment, cwd=settings.home(), stdout=log, stderr=log)
        try:
            while server.poll() is None and not _listening(port):
                time.sleep(0.2)
            if server.poll() is None:
                announce(f"http://{HOST}:{port}", " (Ctrl-C stops it)")
            if server.wait():
                log.seek(0)
                raise HonedError(f"MLflow stopped: {log.read().strip().rpartition(chr(10))[2]}")
        except KeyboardInterrupt:
            server.terminate()
            server.wait()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
