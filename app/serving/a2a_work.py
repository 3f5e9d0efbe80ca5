"""What a message does to its A2A task: it takes a turn, or decides a write."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any
from uuid import uuid4

from a2a import types
from a2a.helpers import get_data_parts, get_message_text
from a2a.utils import errors
from pydantic import ValidationError

from honed.app.serving import deciding
from honed.app.serving.a2a_store import Store
from honed.app.serving.a2a_tasks import CANCELED, INPUT_REQUIRED, WORKING, Held
from honed.app.serving.deciding import Decision
from honed.app.serving.refusals import Refusal, refusal_for
from honed.app.serving.service import Service
from honed.app.serving.turning import Answer
from honed.app.serving.waiting import approvals_in
from honed.core.errors import describe
from honed.core.progress import log
from honed.core.run import Caller
from honed.core.validation import explain
from honed.experiments import resuming
from honed.programs.assisting.confirming import confirming, verdict, withdrawn
from honed.programs.assisting.thread import LONGEST_ID
from honed.signatures.actions import Call
from honed.tools.a2a.parts import with_integers

_HOW = 'Send a data part such as {"action": "approve"} or {"action": "reject"}'


class Work:
    def __init__(self, service: Service, store: Store) -> None:
        self._service, self._store = service, store

    async def receive(self, caller: Caller, message: types.Message) -> Held:
        """The message's task, with any work on it begun."""
        text, data = get_message_text(message), _data_in(message)
        if len(message.context_id) > LONGEST_ID:
            raise errors.InvalidParamsError(f"A contextId has up to {LONGEST_ID} characters.")
        if message.task_id:
            held, news = await self._store.find(caller, message.task_id)
            if message.context_id not in ("", held.task.context_id):
                raise errors.InvalidParamsError("The task belongs to another context.")
            # A message that is sent again must not answer the question that came after it.
            if any(each.message_id == message.message_id for each in held.task.history):
                return held
            if held.task.status.state != INPUT_REQUIRED:
                raise errors.UnsupportedOperationError("The task waits for no input. Send this without a taskId.")
            if news and not (data and "approval" in data):
                # The sender has not seen what it now waits for.
                return held
        else:
            held = Held(caller, str(uuid4()), message.context_id or str(uuid4()))
        self._service.require_room()
        if not held.approvals:
            inputs = self._inputs(caller, held, text, data, alone=not (message.context_id or message.task_id))
            self._begin(held, message, partial(self._turn, caller, held, inputs, first=not message.task_id))
        elif decisions := _decisions(held, text, data):
            self._begin(held, message, partial(self._decide, caller, held, decisions))
        else:
            held.ask(_reminder(held))
            self._store.keep(held)
        return held

    async def cancel(self, caller: Caller, held: Held) -> None:
        if held.work and not held.deciding:
            held.work.cancel()
            await asyncio.wait([held.work])
        elif held.task.status.state != INPUT_REQUIRED:
            raise errors.TaskNotCancelableError("The task has ended, or a decision on it is being carried out.")
        elif held.approvals:
            abandon = partial(resuming.reject, trust=self._service.trust)
            await deciding.as_caller(caller, partial(withdrawn, asked := held.approvals, abandon))
            outputs = await deciding.outputs_of_run(self._service, caller, asked[0].run_id)
            if approvals_in(outputs):
                raise errors.TaskNotCancelableError("Its write still waits, and only its approver can reject it.")
            rejected = any((step["observation"] or {}).get("status") == "rejected" for step in outputs["steps"])
            if not rejected:
                raise errors.TaskNotCancelableError("Its write has been decided.")
            held.settle(outputs, state=CANCELED)
        else:
            held.set(CANCELED)
        self._store.keep(held)

    def _inputs(self, caller: Caller, held: Held, text: str, data: Any, *, alone: bool) -> dict[str, Any]:
        shape, context = self._service.shape, held.task.context_id
        history = self._store.history(caller, context) if shape.takes_history and not alone else []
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

    def _begin(self, held: Held, message: types.Message, work: Callable[[], Awaitable[Answer]]) -> None:
        async def settled() -> None:
            answer = await work()
            held.settle(answer.outputs, honed=answer.about)

        def ended(job: asyncio.Task[None]) -> None:
            held.work = None
            if job.cancelled():
                held.set(CANCELED)
            elif error := job.exception():
                if not isinstance(error, Refusal):
                    log.warning("Task %s failed: %s", held.task.id, describe(error))
                held.refuse(refusal_for(error, held.task.id))
            for each in held.followers:
                each.put_nowait(None)
            self._store.keep(held)

        held.hear(message)
        held.set(WORKING)
        held.work, held.deciding = asyncio.ensure_future(settled()), bool(held.approvals)
        held.work.add_done_callback(ended)
        self._store.keep(held)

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


def _decisions(held: Held, text: str, data: dict[str, Any] | None) -> dict[str, Decision]:
    """Words decide only the writes that the caller confirms, whatever roles the key has."""
    if data is None:
        asked = confirming(held.approvals)
        if not asked or (said := verdict(text, asked)) not in ("yes", "no"):
            return {}
        return {each.id: Decision(action="approve" if said == "yes" else "reject") for each in asked}
    ids = [each.id for each in held.approvals]
    if (named := data.get("approval", ids[0] if len(ids) == 1 else None)) not in ids:
        raise errors.InvalidParamsError(f'Set "approval" to one that waits: {", ".join(ids)}.')
    try:
        return {named: Decision.model_validate({key: value for key, value in data.items() if key != "approval"})}
    except ValidationError as error:
        raise errors.InvalidParamsError(f"{explain(error)} {_HOW}.") from None


def _reminder(held: Held) -> str:
    calls = ", ".join(str(Call(name=each.name, arguments=each.arguments)) for each in held.approvals)
    if confirming(held.approvals):
        return f"Please confirm: {calls}\nSay yes or no. For anything else, start a new task."
    first = held.approvals[0]
    if first.state == "unknown":
        return f'This may have taken effect: {calls}\nSend {{"action": "resolve", "happened": true or false}}.'
    return f'This still waits for "{first.approver}": {calls}\n{_HOW}, if that is you.'


def _data_in(message: types.Message) -> dict[str, Any] | None:
    if any(each.WhichOneof("content") not in ("text", "data") for each in message.parts):
        raise errors.ContentTypeNotSupportedError("Send text parts or a data part. Files are not read.")
    try:
        found = get_data_parts(message.parts)
    except ValueError:
        raise errors.InvalidParamsError("A data part cannot hold NaN or Infinity.") from None
    if len(found) > 1 or not all(isinstance(each, dict) for each in found):
        raise errors.InvalidParamsError("Send at most one data part, which is a JSON object.")
    return with_integers(found[0]) if found else None
