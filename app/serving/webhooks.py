"""Telling a webhook what waits for a person, how it ended, and how the versions are doing."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from fastapi import FastAPI

from honed.app.serving.happenings import Happenings, data_of
from honed.app.serving.outbox import Channel, Notice
from honed.app.serving.service import Service
from honed.app.serving.webhook_receiver import Receiver
from honed.app.serving.webhook_settings import WebhookSettings
from honed.core.errors import Halt, describe
from honed.core.progress import log
from honed.experiments.operating.turns import Served
from honed.tools.approvals import expire
from honed.tools.database import DAY
from honed.tools.journal import Journal
from honed.tools.secrets import scrubbed

OVERLAP = 60.0
"""Seconds that are looked at again, since a row may be committed late, or stamped by a slower clock."""
SWEEP_EVERY = 15
"""In multiples of `follow_seconds`. A sweep reads every run that waits."""
SHORTEST_PAUSE = 0.1
SAME_CHANGE = 600.0
"""Seconds within which replicas that report the same change of version are taken to mean one event."""
LAST_SECONDS = 3.0
"""For delivering what is due when the server stops."""


def mount(app: FastAPI, service: Service) -> AbstractAsyncContextManager[None] | None:
    if not (settings := service.settings.webhook):
        return None
    courier = Courier(service, settings)
    service.fleet.announce = courier.announce
    service.on_turn.append(courier.note)
    return courier.working()


class Courier:
    """One thread does all of the work. A request only wakes it."""

    def __init__(self, service: Service, settings: WebhookSettings) -> None:
        self._service, self._wanted, self._pause = service, settings.events, service.settings.follow_seconds
        self._receiver, self._happenings = Receiver(settings), Happenings(service.name)
        self._channel = Channel(service.name, settings.url)
        self._watched, self._next_sweep, self._failure = self._channel.watched, 0.0, ""
        self._announced, self._stored = deque[Notice](maxlen=1000), set[tuple[str, str]]()
        self._wake, self._over, self._storing = threading.Event(), threading.Event(), threading.Lock()

    def announce(self, kind: str, identity: str, data: dict[str, Any]) -> None:
        if kind in self._wanted:
            self._announced.append(Notice(kind, identity, time.time(), data))
            self._wake.set()

    def note(self, turn: Served) -> None:
        if turn.arm != "shadow" and any(turn.outputs.get(name) for name in ("run_id", "escalation", "draft")):
            self._wake.set()

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        (thread := threading.Thread(target=self._work, name="honed-webhook", daemon=True)).start()
        try:
            yield
        finally:
            self._over.set()
            self._wake.set()
            await asyncio.to_thread(thread.join, LAST_SECONDS)
            # The thread may be held up by the receiver, and these are nowhere else.
            await asyncio.to_thread(self._guarded, self._store_announced)

    def _work(self) -> None:
        while True:
            last = self._over.is_set()
            self._wake.clear()
            # What is in the outbox goes out even while a watched store is down.
            for step in (self._store_announced, self._watch, self._deliver):
                self._guarded(step)
            if last:
                return self._receiver.close()
            self._over.wait(min(SHORTEST_PAUSE, self._pause))
            self._wake.wait(self._pause)

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            step()
        except (Exception, Halt) as error:
            self._trouble(f"webhook{step.__name__}", f"Webhook events are held up. {scrubbed(describe(error))}")
        else:
            self._service.fleet.troubles.pop(f"webhook{step.__name__}", None)

    def _store_announced(self) -> None:
        with self._storing:
            while self._announced:
                notice = self._announced[0]
                self._channel.add(self._shared(notice) if notice.type == "version.changed" else [notice])
                self._announced.popleft()

    def _shared(self, change: Notice) -> list[Notice]:
        """Every replica sees the alias move. Named after the change before it, theirs are one event."""
        before = self._channel.latest(change.type)
        if before and before.subject == change.subject and change.time - before.time < SAME_CHANGE:
            return []
        return [replace(change, identity=f"{before.identity if before else change.time // DAY} {change.subject}")]

    def _watch(self) -> None:
        began, sweeping = time.time(), time.monotonic() >= self._next_sweep
        if sweeping and Journal.exists():
            expire(Journal.current())
        found = self._happenings.after(self._watched - OVERLAP, thorough=sweeping)
        wanted = {(each.type, each.identity): each for each in found if each.type in self._wanted}
        self._channel.add(each for key, each in wanted.items() if key not in self._stored)
        self._watched, self._stored = began, set(wanted) if sweeping else self._stored.union(wanted)
        if sweeping:
            self._next_sweep = time.monotonic() + SWEEP_EVERY * self._pause
            if lost := self._channel.tidy(began):
                self._trouble("webhook lost", f"{_events(lost)} never reached {self._receiver.host}, and will not.")

    def _deliver(self) -> None:
        until = time.monotonic() + max(self._pause, 1)
        while claimed := self._channel.claim():
            failure = self._send(claimed[0])
            self._channel.settle(*claimed, delivered=not failure)
            self._failure = failure or self._failure
            if time.monotonic() > until:
                self._wake.set()
                break
        if self._failure and (waiting := self._channel.undelivered()):
            message = f"{_events(waiting)} could not be delivered to {self._receiver.host} yet: {self._failure}."
            self._trouble("webhook", message)
        else:
            self._failure = ""
            self._service.fleet.troubles.pop("webhook", None)

    def _send(self, notice: Notice) -> str | None:
        try:
            data = data_of(notice, self._service.fleet.champion.version)
            when = datetime.fromtimestamp(notice.time, UTC)
            payload = {"type": notice.type, "timestamp": when, "name": self._service.name, "data": data}
            return None if data is None else self._receiver.send(f"msg_{notice.identity}", payload)
        except (Exception, Halt) as error:
            return scrubbed(describe(error)).rstrip(".")

    def _trouble(self, subject: str, message: str) -> None:
        """Logged when it begins, and not again as its count grows."""
        if subject not in (troubles := self._service.fleet.troubles):
            log.warning("%s", message)
        troubles[subject] = message


def _events(count: int) -> str:
    return f"{count:,} webhook event{'' if count == 1 else 's'}"
