"""The one way from any protocol to a program: queued, routed to a version, cancellable, and reported."""

import asyncio
import copy
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from honed.app.serving.crew import Crew
from honed.app.serving.fleet import Fleet
from honed.app.serving.keys import Keys
from honed.app.serving.rates import Ledger, Rates
from honed.app.serving.refusals import Refusal, refusal_for
from honed.app.serving.settings import ServeSettings
from honed.app.serving.shape import Shape
from honed.app.serving.turning import Answer, Ended, Job, new_id, take_turn
from honed.app.serving.versions import Version
from honed.core.errors import HonedError, OutOfTime, describe
from honed.core.progress import log
from honed.core.run import Caller, Errand, Event, running
from honed.experiments.operating.turns import RETAKEN, SHADOW, Arm, Served
from honed.programs.assisting.releasing import PIECE, RESTART, Trickle, text_event
from honed.programs.rag import Rag
from honed.tools.database import shared_url

SHADOWS = 2
"""At once. A turn that finds them all busy is not shadowed, so that a slow candidate builds up no backlog."""
GRACE = 1.0
"""Seconds past its deadline in which a turn may still end in its own words."""


class Service:
    """Its coroutines raise only `Refusal`. Cancelling one cancels its turn."""

    def __init__(
        self, ref: str, settings: ServeSettings, keys: Keys, trust: bool = False, crew: Crew | None = None
    ) -> None:
        self.settings, self.keys, self.trust, self.crew = settings, keys, trust, crew
        self.shared = bool(crew or shared_url())
        """Other processes may get the same clients' requests."""
        ledger = Ledger.current() if self.shared else None
        self.fleet = Fleet(ref, settings, trust)
        self.ref, self.name = ref, self.fleet.name
        self.rates = Rates(self.name, settings.limits, ledger)
        self.on_turn: list[Callable[[Served], None]] = [self.fleet.note]
        """Each is called on the turn's thread before the client is answered, so it has to be quick."""
        self.on_refusal: list[Callable[[Refusal], None]] = []
        """For requests that are turned away before any turn begins."""
        self.pending = 0
        """Turns that are running or waiting."""
        self.afterwork: set[asyncio.Future[None]] = set()
        """What still has to be done about a turn once it has ended, which a stop waits for too."""
        self._threads = ThreadPoolExecutor(settings.limits.threads, "honed-turn")
        self._shadows, self._free_shadows = ThreadPoolExecutor(SHADOWS, "honed-shadow"), threading.Semaphore(SHADOWS)
        self._counting, self._stopping = threading.Lock(), False
        self._shadows_cancelled = threading.Event()
        self.hurried = False
        """Once set, a stop no longer waits for turns."""

    @property
    def shape(self) -> Shape:
        """The champion's, which may change with it."""
        return self.fleet.champion.version.shape

    async def answer(self, caller: Caller, inputs: Any, via: str) -> Answer:
        return await self._answer(Job(caller, via, inputs, self._deadline))

    async def stream(
        self, caller: Caller, inputs: Any, via: str, errand: Errand | None = None, turn_id: str = ""
    ) -> AsyncGenerator[Event | Answer]:
        """The turn's `text`, `tool` and `guard` events, and then its answer. Closing it cancels the turn.

        The pieces of text since the last `restart`, joined, are the answer's text. A protocol that has to name the
        turn before it ends gives a `turn_id` from `new_id`.
        """
        loop, events, shown = asyncio.get_running_loop(), asyncio.Queue[Event | None](), ""

        def listener(event: Event) -> None:
            loop.call_soon_threadsafe(events.put_nowait, event)

        job = Job(caller, via, inputs, self._deadline, listener, errand=errand, id=turn_id or new_id())
        turn = asyncio.ensure_future(self._answer(job))
        turn.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                if event.kind == "text":
                    shown = "" if event.name == RESTART else shown + event.outputs
                yield event
            answer = turn.result()
        finally:
            turn.cancel()
        if not answer.text.startswith(shown):
            shown = ""
            yield text_event(RESTART)
        if rest := answer.text[len(shown) :]:
            yield text_event(PIECE, rest)
        yield answer

    async def work(self, job: Job, work: Callable[[], Ended]) -> Answer:
        """Give a thread something that ends as a turn does."""
        with self._counting:
            self.require_room()
            self.pending += 1
        (future := self._threads.submit(work)).add_done_callback(self._left)
        try:
            async with asyncio.timeout(job.deadline and job.deadline + GRACE - time.monotonic()):
                _, result = await asyncio.wrap_future(future)
        except TimeoutError:
            self.fleet.overdue(job.id)
            raise refusal_for(OutOfTime(), job.id) from None
        except asyncio.CancelledError:
            if not job.decision:
                job.cancelled.set()
            raise
        if isinstance(result, Refusal):
            raise result
        return result

    def require_room(self) -> None:
        if self._stopping:
            raise Refusal(503, "stopping", "The server is stopping.", 1)
        if self.pending >= self.settings.limits.threads + self.settings.limits.queue:
            self.refused(refusal := Refusal(429, "queue_full", "The server is busy, and its queue is full.", 1))
            raise refusal

    def report(self, ended: Ended) -> Ended:
        for watcher in self.on_turn:
            try:
                watcher(ended[0])
            except Exception as error:
                log.warning("Turn %s was not recorded: %s", ended[0].id, describe(error))
        return ended

    def refused(self, refusal: Refusal) -> None:
        for watcher in self.on_refusal:
            watcher(refusal)

    @asynccontextmanager
    async def open(self, lasting: Iterable[AbstractAsyncContextManager[object] | None]) -> AsyncIterator[None]:
        """`lasting` is what records and reports turns, so it is closed after the last of them."""
        async with AsyncExitStack() as stack:
            for each in filter(None, lasting):
                await stack.enter_async_context(each)
            stack.push_async_callback(self._close)
            self.fleet.start()
            yield

    async def _close(self) -> None:
        """Some turns have no connection to wait for: A2A's in the background, and decisions whose sender has left."""
        self._stopping = True
        self.fleet.stop()
        if self.pending:
            log.info("Finishing the turns in progress (%d). Ctrl-C again stops at once.", self.pending)
        while (self.pending or self.afterwork) and not self.hurried:
            await asyncio.sleep(0.02)
        self._shadows_cancelled.set()
        for pool in (self._shadows, self._threads):
            pool.shutdown(wait=False, cancel_futures=True)

    @property
    def _deadline(self) -> float:
        return time.monotonic() + self.settings.limits.seconds

    async def _answer(self, job: Job) -> Answer:
        try:
            if self.shape.takes_images:
                # To decode one can take seconds, in which no other request would be heard.
                await asyncio.to_thread(self.shape.checked, job.inputs)
            else:
                self.shape.checked(job.inputs)
        except Refusal as refusal:
            self.refused(refusal)
            raise
        return await self.work(job, lambda: self._routed(job))

    def _routed(self, job: Job) -> Ended:
        version, arm, shadow = self.fleet.route(job.caller, job.inputs.get("conversation"))
        if shadow and self._free_shadows.acquire(blocking=False):
            # It begins now, so that it reads the conversation before this turn is added to it.
            own = copy.deepcopy(job.inputs)
            twin = replace(job, id=job.id + SHADOW, inputs=own, listener=None, cancelled=self._shadows_cancelled)
            shadowing = self._shadows.submit(self._turn, twin, shadow, "shadow")
            shadowing.add_done_callback(lambda _: self._free_shadows.release())
        ended = self._turn(job, version, arm)
        return ended if ended[0].id == job.id else self._turn(job, self.fleet.champion.version, "champion")

    def _turn(self, job: Job, version: Version, arm: Arm) -> Ended:
        def work() -> Any:
            try:
                inputs = version.shape.checked(job.inputs)
            except Refusal as refusal:
                raise TypeError(f"It does not take the champion's inputs. {refusal}") from None
            program = version.program
            with Trickle().following_rag(program) if isinstance(program, Rag) else nullcontext():
                return program(**inputs)

        self.fleet.begin(job.id, version, arm)
        turn, result = take_turn(job, version, arm, work)
        if arm == "canary" and isinstance(result, Refusal) and _can_repeat(turn, version, job):
            # The champion will take it again, under the id that a stream has already been given.
            turn = replace(turn, id=job.id + RETAKEN)
        if version.shape.keeps_conversations and arm != "shadow" and (job.cancelled.is_set() or _late(job)):
            with running(caller=job.caller), suppress(HonedError):
                version.program.disarm(job.inputs.get("conversation"))
        return self.report((turn, result))

    def _left(self, future: object) -> None:
        with self._counting:
            self.pending -= 1


def _late(job: Job) -> bool:
    return job.deadline is not None and time.monotonic() > job.deadline


def _can_repeat(turn: Served, version: Version, job: Job) -> bool:
    """Whether a failed turn has left no mark. A user's own module may write in ways that leave no event."""
    marked = any(event.kind in ("tool", "text") for event in turn.events)
    return turn.ending == "error" and not (marked or version.runs_own_code or _late(job))
