"""The driver's side of a cluster: starting a worker on each node, handing out work, and replacing those that die."""

import logging
import math
import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from honed.core import progress
from honed.core.cluster.line import Line, Lost
from honed.core.cluster.worker import Worker, installed
from honed.core.errors import Cancelled, ClusterError, InputError, describe
from honed.core.run import current_run
from honed.core.threads import in_background

T = TypeVar("T")
R = TypeVar("R")

CORES_A_WORKER = 4
"""One Python process keeps no more than this busy, so a larger node has several."""
ATTEMPTS = 3
"""At one piece of work, and at starting one worker."""
PATIENCE = 120
"""Seconds to wait while no worker is running."""
SILENCE = 30
"""Seconds to wait for the head. After 60, Ray ends the process, and nothing is cleaned up."""

_LOOK_AGAIN, _SLOW_START = 1.0, 20


@dataclass(frozen=True)
class _Place:
    node: str
    host: str
    number: int
    cores: int
    gpus: int


@contextmanager
def hired(address: str) -> Iterator["Crew"]:
    """An app that is connected to Ray already stays connected, and lends that connection."""
    if own := not ray.is_initialized():
        _connect(address)
    crew = Crew()
    try:
        if not (places := _places()):
            raise InputError(f"The cluster at {address} has no CPUs. Add a node: ray start --address {address}")
        crew.hire(places)
        in_background(crew.keep_up)
        yield crew
    finally:
        crew.dismiss()
        if own:
            ray.shutdown()


def _connect(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        if address != "auto":
            where = urlsplit(address if "://" in address else f"//{address}")
            if not (where.hostname and where.port):
                raise ValueError("an address is HOST:PORT, ray://HOST:PORT or auto")
            # Ray would go on trying for minutes.
            socket.create_connection((where.hostname, where.port), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:
        raise InputError(f"The Ray cluster at {address} cannot be joined ({describe(error)[:300]}).") from None


class Crew:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.lines: list[Line] = []
        """To the workers that are ready."""
        self.homes: dict[Hashable, Line] = {}
        self._actors: dict[_Place, Any] = {}
        self._false_starts = Counter[_Place]()
        self._ended: BaseException | None = None
        self._places: list[_Place] = []
        self._headless = False

    @property
    def size(self) -> int:
        """With those that are still starting. While there is none, work waits as if for one."""
        return max(len(self._actors), 1)

    def shift(self, lanes: int) -> "Shift":
        return Shift(self, lanes)

    def check(self) -> None:
        if self._ended:
            raise self._ended

    def hire(self, places: list[_Place]) -> None:
        with self.changed:
            self.check()
            self._places = places
            for place in (each for each in places if each not in self._actors and self._false_starts[each] < ATTEMPTS):
                here = NodeAffinitySchedulingStrategy(place.node, soft=False)
                options = {"num_cpus": place.cores, "num_gpus": place.gpus, "scheduling_strategy": here}
                actor = ray.remote(Worker).options(max_concurrency=4, **options).remote(place.cores)
                self._actors[place] = actor
                in_background(partial(self._listen, place, actor))

    def keep_up(self) -> None:
        """Fill every empty place, also on nodes that join. Only this waits for the head, so no work hangs on it."""
        while True:
            time.sleep(_LOOK_AGAIN)
            self.check()
            try:
                places = in_background(_places).result(SILENCE)
            except Exception:
                self._headless = True
                return self.end(ClusterError("The cluster's head no longer answers."))
            self.hire(places)

    def stop(self) -> None:
        """Nothing waits for a worker any more."""
        self.end(Cancelled("The work on the cluster was stopped."))

    def dismiss(self) -> None:
        self.stop()
        actors = list(self._actors.values())
        with suppress(RayError):
            ray.wait([each.clean_up.remote() for each in actors], num_returns=len(actors), timeout=2)
            for each in () if self._headless else actors:
                ray.kill(each)

    def end(self, why: BaseException) -> None:
        with self.changed:
            self._ended = self._ended or why
            for line in self.lines:
                line.close(Lost())
            self.changed.notify_all()

    def _listen(self, place: _Place, actor: Any) -> None:
        line = Line(actor.put.remote)
        try:
            theirs = ray.get(actor.installed.remote())
            for name, version in ((name, each) for name, each in installed().items() if each != theirs[name]):
                problem = f"The node {place.host} has {name} {theirs[name] or 'missing'}"
                return self.end(ClusterError(f"{problem}, and this machine {version or 'none'}. Install the same."))
            with self.changed:
                self.lines.append(line)
                self.changed.notify_all()
            # Once the connection is closed, any call to Ray would start a cluster on this machine.
            while not self._ended:
                for message in ray.get(actor.take.remote()):
                    line.receive(message)
        except Exception as error:
            self._lose(place, line, error)
            if not self._ended:
                # One that only cannot be reached would otherwise keep its cores.
                ray.kill(actor)

    def _lose(self, place: _Place, line: Line, error: Exception) -> None:
        with self.changed:
            line.close(Lost())
            if self._ended:
                return
            del self._actors[place]
            if line in self.lines:
                self.lines.remove(line)
                progress.log.warning("A worker on %s was lost. Its unfinished work goes to the others.", place.host)
                return
            self._false_starts[place] += 1
            if self._false_starts[place] >= ATTEMPTS:
                cause = str(error).strip().splitlines()[-1][:300]
                problem = f"No worker starts on {place.host} ({cause}). Check that Honed is installed there."
                if any(self._false_starts[each] < ATTEMPTS for each in self._places):
                    progress.log.warning(problem)
                else:
                    self.end(ClusterError(problem))


class Shift:
    """One `spread`. Its lanes are its own, so work that it sets off cannot be left waiting for them."""

    def __init__(self, crew: Crew, lanes: int) -> None:
        self._crew, self._lanes, self._busy = crew, lanes, Counter[Line]()
        self._warned = False

    def run(self, work: Callable[[T], R], item: T, home: Hashable) -> R:
        for _ in range(ATTEMPTS):
            with self._lane(home) as line, suppress(Lost):
                current_run().check()
                return line.call(work, item)
        raise ClusterError(f"{ATTEMPTS} workers in turn died on the same piece of work. Their nodes may lack memory.")

    @contextmanager
    def _lane(self, home: Hashable) -> Iterator[Line]:
        crew, since = self._crew, time.monotonic()
        with crew.changed:
            crew.check()
            while not (free := [each for each in crew.lines if self._busy[each] < self._lanes]):
                since = time.monotonic() if crew.lines else since
                if (waited := time.monotonic() - since) > PATIENCE:
                    # For all of the work, or each next item would wait as long again.
                    crew.end(ClusterError(f"The cluster has had no free node for {PATIENCE} seconds. See ray status."))
                    crew.check()
                if waited > _SLOW_START and not self._warned:
                    self._warned = True
                    progress.log.warning("No worker has started yet. Other jobs may hold the cluster's CPUs.")
                crew.changed.wait(_LOOK_AGAIN)
                crew.check()
            line = min(free, key=lambda each: (each is not crew.homes.get(home), self._busy[each]))
            self._busy[line] += 1
            if home is not None:
                crew.homes[home] = line
        try:
            yield line
        finally:
            with crew.changed:
                self._busy[line] -= 1
                crew.changed.notify_all()


def _places() -> list[_Place]:
    return [place for node in ray.nodes() if node["Alive"] for place in _places_on(node)]


def _places_on(node: dict[str, Any]) -> Iterator[_Place]:
    """Each GPU has a worker of its own."""
    cores, gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
    count = min(max(math.ceil(cores / CORES_A_WORKER), gpus), cores)
    for number in range(count):
        yield _Place(node["NodeID"], node["NodeManagerAddress"], number, cores // count, int(number < gpus))
