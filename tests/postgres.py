"""A real PostgreSQL server on loopback, for as long as the tests run."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self._numbers = programs, folder, itertools.count()
        # It refuses to run as root.
        self._user = {"user": "nobody", "cwd": folder} if os.getuid() == 0 else {}
        if self._user:
            shutil.chown(folder, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._run("initdb", "-U", "owner", "-A", "trust", "-E", "UTF8", "--no-sync", "--no-locale")

    def start(self):
        self._run("pg_ctl", "-w", "-l", f"{self._folder}/log", "-o", f"-F -h 127.0.0.1 -p {self.port} -k ''", "start")

    def stop(self):
        self._run("pg_ctl", "-m", "fast", "stop")

    def database(self):
        """The URL of a new, empty one."""
        server, name = f"postgresql://owner@127.0.0.1:{self.port}", f"test_{next(self._numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", f"{self._folder}/data", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._user)


@pytest.fixture(scope="session")
def postgres_server():
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    if not (initdb := next(filter(None, found), None)):
        pytest.skip("PostgreSQL is not installed")
    # Another user cannot enter pytest's folders.
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(initdb).resolve().parent, folder)
        server.start()
        yield server
        server.stop()
