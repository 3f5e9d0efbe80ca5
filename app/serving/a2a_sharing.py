"""A2A tasks as they pass between the workers and replicas that share a store."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from a2a import types
from google.protobuf.json_format import MessageToDict, ParseDict

from honed.app.serving.a2a_tasks import Held, owner_of
from honed.app.serving.deciding import apart
from honed.app.serving.service import Service
from honed.core.files import digest
from honed.core.run import Caller
from honed.data.personal import masked_json
from honed.experiments.operating.keeping import hidden_kinds
from honed.memory.store import owner
from honed.memory.tasks import Tasks
from honed.signatures.actions import Approval

T = TypeVar("T")

_NOT_KEPT = [{"text": "(not kept)"}]


class Sharing:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def read(self, caller: Caller, most: int, task_id: str = "", context_id: str = "") -> list[Held]:
        """The caller's, the one that changed last at the end."""
        equal = {"asker": self._asker(caller)}
        equal |= {"id": self._key(task_id)} if task_id else {"context": digest(context_id)} if context_id else {}
        return await _using(lambda tasks: [_held(caller, row) for row in tasks.find(most, **equal)])

    async def write(self, held: Held) -> bool:
        """False if another process has changed or deleted it since it was read."""
        task, seen = held.copy(), held.revision
        row = {"id": self._key(task.id), "asker": self._asker(held.caller), "context": digest(task.context_id)}
        approvals = [each.model_dump(mode="json") for each in held.approvals]
        about = {"run_id": held.run_id, "approvals": approvals, "busy_until": held.busy_until}

        def put(tasks: Tasks) -> bool:
            return tasks.write(row | owner(held.caller) | {"detail": json.dumps(about | self._stored(task))}, seen)

        held.revision += (written := await _using(put))
        return written

    async def ask_to_cancel(self, held: Held) -> None:
        await _using(lambda tasks: tasks.ask_to_cancel(self._key(held.task.id), held.revision))

    async def is_to_be_cancelled(self, held: Held) -> bool:
        return bool(await _using(lambda tasks: tasks.find(1, id=self._key(held.task.id), cancelling=True)))

    def _stored(self, task: types.Task) -> dict[str, Any]:
        """A user's words have passed no guard, so they are kept only for a program that is told them again."""
        stored = MessageToDict(task)
        for message in (each for each in stored.get("history", ()) if each["role"] == "ROLE_USER"):
            message.pop("metadata", None)
            needed, kinds = self._service.shape.takes_history, hidden_kinds(None, plain=True)
            message["parts"] = masked_json(message["parts"], kinds) if needed else _NOT_KEPT
        return {"task": stored}

    def _key(self, task_id: str) -> str:
        return digest([self._service.name, task_id])

    def _asker(self, caller: Caller) -> str:
        return digest([self._service.name, owner_of(caller)])


async def _using(work: Callable[[Tasks], T]) -> T:
    return await apart(lambda: work(Tasks.current()))


def _held(caller: Caller, row: Any) -> Held:
    about = json.loads(row.detail)
    held = Held(caller, ParseDict(about["task"], types.Task()))
    held.run_id, held.approvals = about["run_id"], list(map(Approval.model_validate, about["approvals"]))
    held.revision, held.busy_until = row.revision, about["busy_until"]
    return held
