"""Each caller's A2A tasks.

The latest are in memory, and in the store if processes share one. One that an agent worked on is also read back from
the journal.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, takewhile
from weakref import WeakValueDictionary

from a2a import types
from a2a.helpers import get_message_text, new_text_message
from a2a.utils.errors import TaskNotFoundError

from honed.app.serving import deciding
from honed.app.serving.a2a_sharing import Sharing
from honed.app.serving.a2a_tasks import FAILED, MOST_MESSAGES, WORKING, Held, owner_of
from honed.app.serving.refusals import Refusal
from honed.app.serving.service import Service
from honed.app.serving.waiting import approvals_in
from honed.core.files import digest
from honed.core.run import Caller, Errand
from honed.memory.tasks import SECONDS
from honed.programs.assisting.confirming import runs_of
from honed.signatures.actions import Turn
from honed.tools.journal import Journal
from honed.tools.transcript import Transcript

MOST_TASKS, MOST_BYTES = 5000, 32 * 2**20


class Store:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._tasks: OrderedDict[str, tuple[Held, int]] = OrderedDict()
        """With their sizes, the one that changed longest ago first."""
        self._bytes = 0
        self._locks = WeakValueDictionary[str, asyncio.Lock]()
        self.sharing = Sharing(service) if service.shared else None

    def lock(self, task_id: str) -> asyncio.Lock:
        """To be held from `find` to `keep`."""
        return self._locks.setdefault(task_id, asyncio.Lock())

    async def keep(self, held: Held) -> bool:
        """False if another process has changed it first. That change stands, and `find` will give it."""
        if self.sharing and not await self.sharing.write(held):
            self._drop(held.task.id)
            return False
        self._remember(held)
        return True

    async def claim(self, held: Held) -> bool:
        """As `keep`, before work on it begins. If the store fails, it is as it was."""
        self._drop(held.task.id)
        return await self.keep(held)

    async def get(self, caller: Caller, task_id: str) -> Held:
        async with self.lock(task_id):
            return (await self.find(caller, task_id))[0]

    async def find(self, caller: Caller, task_id: str) -> tuple[Held, bool]:
        """The task as it stands, and whether that is news. Another caller's does not exist."""
        self._trim()
        await self._catch_up(caller, task_id)
        if not (held := (known := self._held(task_id))):
            if not (runs := await deciding.as_caller(caller, lambda: self._runs(task_id))):
                raise TaskNotFoundError
            held = _restored(task_id, runs[-1])
        if held.owner != owner_of(caller):
            raise TaskNotFoundError
        return held, await self._refresh(caller, held) and bool(known)

    async def all_of(self, caller: Caller) -> list[Held]:
        """The latest, and any that wait for approval."""
        self._trim()
        await self._catch_up(caller)
        owner, waiting = owner_of(caller), {each.run_id for each in await deciding.waiting(self._service, caller)}
        runs = await deciding.as_caller(caller, lambda: runs_of(list(waiting)))
        ids = {each.entries[0].detail.get("task") for each in runs if owner_of(each.caller) == owner} - {None}
        ids |= {each.task.id for each in self._of(caller) if each.open}
        for task_id in ids:
            with suppress(TaskNotFoundError):
                await self.get(caller, str(task_id))
        return self._of(caller)

    async def history(self, caller: Caller, context_id: str) -> list[Turn]:
        await self._catch_up(caller, context_id=context_id)
        tasks = [each.task for each in self._of(caller) if each.task.context_id == context_id]
        tasks.sort(key=lambda each: each.status.timestamp.ToNanoseconds())
        return [
            Turn(role="assistant" if each.role == types.Role.ROLE_AGENT else "user", content=text)
            for each in [message for task in tasks for message in task.history][-MOST_MESSAGES:]
            if (text := get_message_text(each))
        ]

    async def errand(self, caller: Caller, held: Held, *, first: bool) -> Errand:
        task = held.task
        earlier = 0 if first else len(await deciding.as_caller(caller, lambda: _recorded(task.id)))
        return Errand(task.id, task.context_id, _run_ids(task.id, earlier))

    async def _refresh(self, caller: Caller, held: Held) -> bool:
        """Whether another process, or another request, has moved it on."""
        if held.work or held.elsewhere or not held.open:
            return False
        task_id, abandoned, held.busy_until = held.task.id, bool(held.busy_until), 0
        try:
            # The reply to a question may have gone to another replica, and begun another run there.
            runs = [] if held.approvals else await deciding.as_caller(caller, lambda: self._runs(task_id))
            if not (run_id := runs[-1].run_id if runs else held.run_id):
                if abandoned:
                    held.set(FAILED, "The server that worked on it has stopped.")
                    await self.keep(held)
                return abandoned
            alive = await deciding.as_caller(caller, lambda: Journal.current().runs({"id": run_id}).get(run_id))
            outputs = await deciding.outputs_of_run(self._service, caller, run_id)
        except Refusal as refusal:
            if refusal.status != 404:
                raise
            self._drop(task_id)
            raise TaskNotFoundError from None
        waits = [[(each.id, each.state) for each in some] for some in (held.approvals, approvals_in(outputs))]
        if held.task.status.state != WORKING and run_id == held.run_id and waits[0] == waits[1]:
            return False
        if outputs["reason"] == "interrupted" and not waits[1] and (alive or held.task.status.state != WORKING):
            held.approvals, held.run_id = [], run_id
            held.set(WORKING)
        else:
            held.settle(outputs)
        await self.keep(held)
        return True

    async def _catch_up(self, caller: Caller, task_id: str = "", context_id: str = "") -> None:
        """Take over what other processes have done to one of the caller's tasks, to a context's, or to all."""
        if not self.sharing:
            return
        mine: Iterable[Held] = filter(None, [self._held(task_id)]) if task_id else self._of(caller)
        mine = (each for each in mine if each.owner == owner_of(caller) and context_id in ("", each.task.context_id))
        before = {each.task.id: each for each in mine if each.revision}
        for held in await self.sharing.read(caller, MOST_TASKS, task_id, context_id):
            before.pop(held.task.id, None)
            own = self._held(held.task.id)
            if (not own or own.revision < held.revision) and not (own and own.work):
                self._remember(held)
        # They have been forgotten.
        for held in before.values():
            if not held.work and self._held(held.task.id) is held:
                self._drop(held.task.id)

    def _held(self, task_id: str) -> Held | None:
        return self._tasks[task_id][0] if task_id in self._tasks else None

    def _remember(self, held: Held) -> None:
        self._drop(held.task.id)
        # Protobuf frees nothing that a message has ever held until the message itself goes.
        held.task, held.touched = held.copy(), time.monotonic()
        self._tasks[held.task.id] = held, (size := held.task.ByteSize())
        self._bytes += size
        self._trim()

    def _runs(self, task_id: str) -> list[Transcript]:
        return [each for each in _recorded(task_id) if each.agent == self._service.name]

    def _of(self, caller: Caller) -> list[Held]:
        owner = owner_of(caller)
        return [held for held, _ in self._tasks.values() if held.owner == owner]

    def _trim(self) -> None:
        """Those at work stay, and the server's queue bounds them."""
        for _ in range(len(self._tasks)):
            held = next(iter(self._tasks.values()))[0]
            fits = len(self._tasks) <= MOST_TASKS and self._bytes <= MOST_BYTES
            if fits and time.monotonic() - held.touched < SECONDS:
                return
            if held.work:
                self._tasks.move_to_end(held.task.id)
            else:
                self._drop(held.task.id)

    def _drop(self, task_id: str) -> None:
        self._bytes -= self._tasks.pop(task_id, (None, 0))[1]


def _run_ids(task_id: str, start: int = 0) -> Iterator[str]:
    """They follow from the task's id, so the journal needs no table of tasks. A generator is not for many threads."""
    return map(lambda place: digest([task_id, place])[:12], count(start))  # noqa: C417


def _recorded(task_id: str) -> list[Transcript]:
    found = (runs_of([each]) for each in _run_ids(task_id)) if Journal.exists() else iter([])
    return [each[0] for each in takewhile(bool, found)]


def _restored(task_id: str, run: Transcript) -> Held:
    held = Held(run.caller, types.Task(id=task_id, context_id=run.entries[0].detail["conversation"]))
    held.hear(new_text_message(run.request, role=types.Role.ROLE_USER))
    held.set(WORKING)
    return held
