"""One of the processes that `--workers` starts."""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from honed.app.serving.crew import Crew
from honed.app.serving.keys import Keys
from honed.app.serving.supervising import Loaded, Orders
from honed.app.terminal import session
from honed.core.errors import Halt, HonedError

LAST_SECONDS = 15.0
"""Past a turn's time limit, for a worker that has lost its supervisor to write what it has left."""


def work(line: Connection) -> None:
    orders, may_begin = Orders.model_validate_json(line.recv_bytes()), threading.Event()
    # Or a program that a tool starts could hold them open after this process has ended.
    for descriptor in (line.fileno(), orders.listener):
        os.set_inheritable(descriptor, False)
    _take_share_of_cores(orders.number, orders.size)
    patience = orders.settings.limits.seconds + LAST_SECONDS
    threading.Thread(target=obey, args=(line, may_begin, patience), name="honed-orders", daemon=True).start()
    from honed.app.serving.server import Server
    from honed.app.serving.service import Service

    # All of them have the same news.
    with session(as_json=False, news=orders.number == 0):
        crew = Crew(orders.folder, orders.size, orders.number)
        try:
            service = Service(orders.ref, orders.settings, Keys(orders.settings.keys), orders.trust, crew)
            server = Server(service, lambda: None)
        except (HonedError, Halt, OSError) as error:
            return line.send_bytes(Loaded(error=str(error)).model_dump_json().encode())
        line.send_bytes(Loaded(version=service.fleet.champion.version.ref).model_dump_json().encode())
        may_begin.wait()
        return server.run_on(socket.socket(fileno=orders.listener))


def obey(line: Connection, may_begin: threading.Event, patience: float) -> None:
    with suppress(EOFError, OSError):
        while line.recv_bytes():
            may_begin.set()
    os.kill(os.getpid(), signal.SIGTERM)
    with suppress(EOFError, OSError):
        line.recv_bytes()
    # The supervisor has gone, so nobody is left to kill this process if one of its turns hangs.
    time.sleep(patience)
    os._exit(1)


def _take_share_of_cores(number: int, size: int) -> None:
    """An embedded model starts a thread for each core that it may use, and those of all workers would crowd them."""
    if hasattr(os, "sched_setaffinity") and len(cores := sorted(os.sched_getaffinity(0))) >= size:
        with suppress(OSError):
            os.sched_setaffinity(0, cores[number::size])


if __name__ == "__main__":
    work(Connection(int(sys.argv[1])))
