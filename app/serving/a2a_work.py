"""What a message does to its A2A task: it takes a turn, or decides a write."""

import asyncio
import time
from contextlib import aclosing, suppress
from functools import partial
from typing import Any
from uuid import NAMESPACE_URL, uuid4, uuid5

from a2a import types
from a2a.helpers import get_message_text
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict

from honed.app.serving import deciding
from honed.app.serving.a2a_messages import data_in, decisions_in, moves_on, reminder
from honed.app.serving.a2a_store import Store
from honed.app.serving.a2a_tasks import CANCELED, INPUT_REQUIRED, WORKING, Held, owner_of
from honed.app.serving.deciding import Decision
from honed.app.serving.refusals import Refusal
from honed.app.serving.service import Service
from honed.app.serving.turning import Answer
from honed.app.serving.waiting import approvals_in
from honed.core.files import digest
from honed.core.run import Caller
from honed.experiments import resuming
from honed.programs.assisting.confirming import withdrawn
from honed.programs.assisting.thread import LONGEST_ID

POLL_SECONDS = 0.25
"""Between looks at what another process does to a task."""
LAST_SECONDS = 10.0
"""Past a turn's time limit, for its process to record how it ended."""


class Work:
    def __init__(self, service: Service, store: Store) -> None:
        self._service, self._store = service, store

    async def receive(self, caller: Caller, message: types.Message) -> Held:
        """The message's task, with any work on it begun."""
        data = data_in(message)
        if len(message.context_id) > LONGEST_ID:
            raise errors.InvalidParamsError(f"A contextId has up to {LONGEST_ID} characters.")
        task_id = message.task_id or self._task_id(caller, message)
        async with self._store.lock(task_id):
            try:
                held, news = await self._store.find(caller, task_id)
            except errors.TaskNotFoundError:
                if message.task_id:
                    raise
                held = Held(caller, types.Task(id=task_id, context_id=message.context_id or str(uuid4())))
            else:
                if not moves_on(held, message, unseen=news and not (data and "approval" in data)):
                    return held
            if await self._take(caller, held, message, data):
                return held
            return (await self._store.find(caller, task_id))[0]

    async def cancel(self, caller: Caller, task_id: str) -> Held:
        async with self._store.lock(task_id):
            held, _ = await self._store.find(caller, task_id)
            if held.work and not held.deciding:
                held.work.cancel()
            elif held.elsewhere and not held.approvals and self._store.sharing:
                await self._store.sharing.ask_to_cancel(held)
            else:
                await self._withdraw(caller, held)
                if not await self._store.keep(held):
                    raise errors.TaskNotCancelableError("The task has just moved on. Get it again.")
        held = await self.ended(caller, held)
        if held.task.status.state != CANCELED:
            raise errors.TaskNotCancelableError("Its turn ended before it could be stopped. Get it again.")
        return held

    async def ended(self, caller: Caller, held: Held) -> Held:
        """The task once the work in hand has ended, in whichever process."""
        async for _ in held.updates():
            pass
        while held.elsewhere:
            await asyncio.sleep(POLL_SECONDS)
            held = await self._store.get(caller, held.task.id)
        return held

    def _task_id(self, caller: Caller, message: types.Message) -> str:
        """The same for a first message that is sent again. Its parts count too, as some clients repeat their ids."""
        parts = [MessageToDict(each) for each in message.parts]
        same = digest([self._service.name, owner_of(caller), message.context_id, message.message_id, parts])
        return str(uuid5(NAMESPACE_URL, same))

    async def _take(self, caller: Caller, held: Held, message: types.Message, data: dict[str, Any] | None) -> bool:
        """False if another process was quicker."""
        self._service.require_room()
        text = get_message_text(message)
        if not held.approvals:
            inputs = await self._inputs(caller, held, text, data, alone=not (message.context_id or message.task_id))
            work = partial(self._turn, caller, held, inputs, first=not message.task_id)
        elif decisions := decisions_in(held, text, data):
            work = partial(self._decide, caller, held, decisions)
        else:
            held.ask(reminder(held))
            return await self._store.keep(held)
        held.hear(message)
        held.set(WORKING)
        held.busy_until = time.time() + self._service.settings.limits.seconds + LAST_SECONDS
        if not await self._store.claim(held):
            return False
        held.work, held.deciding = asyncio.ensure_future(work()), bool(held.approvals)
        self._service.afterwork.add(attending := asyncio.ensure_future(self._attend(held, held.work)))
        attending.add_done_callback(self._service.afterwork.discard)
        return True

    async def _attend(self, held: Held, job: asyncio.Future[Answer]) -> None:
        sharing = None if held.deciding else self._store.sharing
        while not (await asyncio.wait([job], timeout=POLL_SECONDS if sharing else None))[0]:
            with suppress(Refusal):
                if sharing and await sharing.is_to_be_cancelled(held):
                    job.cancel()
        async with self._store.lock(held.task.id):
            try:
                held.end(job)
                # Its client is still answered, and the cause is logged.
                with suppress(Refusal):
                    await self._store.keep(held)
            finally:
                held.release()

    async def _withdraw(self, caller: Caller, held: Held) -> None:
        if held.task.status.state != INPUT_REQUIRED:
            raise errors.TaskNotCancelableError("The task has ended, or a decision on it is being carried out.")
        if not (asked := held.approvals):
            return held.set(CANCELED)
        abandon = partial(resuming.reject, trust=self._service.trust)
        await deciding.as_caller(caller, partial(withdrawn, asked, abandon))
        outputs = await deciding.outputs_of_run(self._service, caller, asked[0].run_id)
        if approvals_in(outputs):
            raise errors.TaskNotCancelableError("Its write still waits, and only its approver can reject it.")
        if not any((step["observation"] or {}).get("status") == "rejected" for step in outputs["steps"]):
            raise errors.TaskNotCancelableError("Its write has been decided.")
        return held.settle(outputs, state=CANCELED)

    async def _inputs(self, caller: Caller, held: Held, text: str, data: Any, *, alone: bool) -> dict[str, Any]:
        shape, context = self._service.shape, held.task.context_id
        history = await self._store.history(caller, context) if shape.takes_history and not alone else []
        try:
            given = data or {}
            if text and data:
                # Beside data that has every input, a text is only a remark.
                with suppress(Refusal):
                    given = shape.inputs_for(text) | data
            elif data is None:
                given = shape.inputs_for(text)
            shape.checked(inputs := shape.continuing(given, history, context))
        except Refusal as refusal:
            self._service.refused(refusal)
            raise
        return inputs

    async def _turn(self, caller: Caller, held: Held, inputs: dict[str, Any], *, first: bool) -> Answer:
        errand = await self._store.errand(caller, held, first=first)
        async with aclosing(self._service.stream(caller, inputs, "a2a", errand)) as events:
            async for event in events:
                if isinstance(event, Answer):
                    answer = event
                else:
                    held.progress(event)
        return answer

    async def _decide(self, caller: Caller, held: Held, decisions: dict[str, Decision]) -> Answer:
        for approval_id, decision in decisions.items():
            told = decision.model_copy(update={"conversation": held.task.context_id})
            answer = await deciding.decide(self._service, caller, approval_id, told, "a2a")
            # The outcome of one write may drop those that were proposed with it.
            if decisions.keys().isdisjoint(each.id for each in approvals_in(answer.outputs)):
                break
        return answer
