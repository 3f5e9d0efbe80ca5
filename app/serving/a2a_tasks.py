"""One A2A task: how a turn's events and outputs become its status and artifacts."""

import asyncio
import time
from collections.abc import AsyncGenerator
from typing import Any
from uuid import uuid4

from a2a import types
from a2a.helpers import new_data_part, new_text_part
from a2a.types import TaskState

from honed.app.serving.refusals import Refusal, refusal_for
from honed.app.serving.shape import said
from honed.app.serving.turning import Answer
from honed.app.serving.waiting import approvals_in
from honed.core.errors import describe
from honed.core.progress import log
from honed.core.run import Caller, Event
from honed.programs.assisting.releasing import RESTART
from honed.signatures.actions import Approval

WORKING, INPUT_REQUIRED = TaskState.TASK_STATE_WORKING, TaskState.TASK_STATE_INPUT_REQUIRED
COMPLETED, FAILED = TaskState.TASK_STATE_COMPLETED, TaskState.TASK_STATE_FAILED
CANCELED = TaskState.TASK_STATE_CANCELED

MOST_MESSAGES = 40
_CALL = {"id", "name", "arguments", "state", "approver", "why", "expires"}

Update = types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent


def owner_of(caller: Caller) -> tuple[str | None, ...]:
    """A user's roles may differ from one request to the next. Callers with no user are told apart by theirs."""
    return caller.user, caller.tenant, *(() if caller.user else sorted(caller.roles))


class Held:
    """Used only on the event loop."""

    def __init__(self, caller: Caller, task: types.Task) -> None:
        self.caller, self.owner, self.task = caller, owner_of(caller), task
        self.touched = time.monotonic()
        self.run_id: str | None = None
        """The agent's latest run for the task, which another process may move on."""
        self.approvals: list[Approval] = []
        self.work: asyncio.Future[Answer] | None = None
        self.revision = 0
        """In the shared store, if there is one."""
        self.busy_until = 0.0
        """If the process that works on it has not ended that by then, it is taken for dead."""
        self.deciding = False
        """The work is a decision, which nothing cancels."""
        self._followers: list[asyncio.Queue[Update | None]] = []
        self._streamed: str | None = None

    @property
    def open(self) -> bool:
        return self.task.status.state in (WORKING, INPUT_REQUIRED)

    @property
    def elsewhere(self) -> bool:
        """Whether another process is working on it."""
        return not self.work and time.time() < self.busy_until

    def copy(self) -> types.Task:
        return types.Task.FromString(self.task.SerializeToString())

    def hear(self, message: types.Message) -> None:
        self.task.history.append(message)
        self.task.history[-1].task_id, self.task.history[-1].context_id = self.task.id, self.task.context_id
        del self.task.history[:-MOST_MESSAGES]

    def set(self, state: TaskState, text: str = "", data: dict[str, Any] | None = None) -> None:
        status = types.TaskStatus(state=state, message=self._message(text, data) if text else None)
        status.timestamp.GetCurrentTime()
        self.task.status.CopyFrom(status)
        self._streamed = self._streamed if state == WORKING else None
        self._publish(types.TaskStatusUpdateEvent(status=status))

    def progress(self, event: Event) -> None:
        if event.kind == "tool":
            self.set(WORKING, f"Used {event.name}")
        elif event.kind == "text":
            self._write(("" if event.name == RESTART else self._streamed or "") + event.outputs, last=False)

    def settle(self, outputs: dict[str, Any], *, state: TaskState | None = None, **more: Any) -> None:
        """Take a turn's outputs, or those of its run as it now stands."""
        text, self.approvals = said(outputs), approvals_in(outputs)
        agent = outputs if "run_id" in outputs else {}
        self.run_id = agent.get("run_id")
        self._write(text, last=True)
        self._keep(data := _artifact("outputs", new_data_part(outputs | more)))
        self._publish(types.TaskArtifactUpdateEvent(artifact=data, last_chunk=True))
        self.hear(self._message(text))
        if state:
            self.set(state)
        elif self.approvals or agent.get("reason") == "asked":
            self.ask(text)
        elif agent.get("status") == "stopped" or outputs.get("route") == "failed":
            self.set(FAILED, text)
        else:
            self.set(COMPLETED)

    def ask(self, text: str, **more: Any) -> None:
        calls = [each.model_dump(mode="json", include=_CALL) for each in self.approvals]
        self.set(INPUT_REQUIRED, text, {"approvals": calls, **more} if calls else None)

    def end(self, job: asyncio.Future[Answer]) -> None:
        self.busy_until = 0
        if job.cancelled():
            self.set(CANCELED)
        elif error := job.exception():
            if not isinstance(error, Refusal):
                log.warning("Task %s failed: %s", self.task.id, describe(error))
            self._refuse(refusal_for(error, self.task.id))
        else:
            self.settle(job.result().outputs, honed=job.result().about)

    def release(self) -> None:
        """The work is over, and on record."""
        self.work = None
        for each in self._followers:
            each.put_nowait(None)

    async def updates(self) -> AsyncGenerator[types.Task | Update]:
        """The task, and its updates until this process's work on it has ended."""
        self._followers.append(updates := asyncio.Queue[Update | None]())
        work, last = self.work, []
        try:
            yield self.copy()
            while work and (update := await updates.get()):
                if isinstance(update, types.TaskStatusUpdateEvent) and update.status.state != WORKING:
                    # Until it is on record, the client's next request could find another process that has not heard.
                    last = [update]
                else:
                    yield update
        finally:
            self._followers.remove(updates)
        for update in last:
            yield update

    def as_updates(self) -> list[Update]:
        """For a client that has followed it while another process worked on it."""
        ids: dict[str, Any] = {"task_id": self.task.id, "context_id": self.task.context_id}
        whole = (types.TaskArtifactUpdateEvent(artifact=each, last_chunk=True, **ids) for each in self.task.artifacts)
        return [*whole, types.TaskStatusUpdateEvent(status=self.task.status, **ids)]

    def _refuse(self, refusal: Refusal) -> None:
        """A write that was not decided still waits."""
        body = refusal.body()
        if self.approvals:
            self.ask(body["error"]["message"], **body)
        else:
            self.set(FAILED, body["error"]["message"], body)

    def _write(self, text: str, *, last: bool) -> None:
        adds = bool(self._streamed and text.startswith(self._streamed))
        piece, self._streamed = text[len(self._streamed or "") :] if adds else text, text
        self._keep(_artifact("answer", new_text_part(text)))
        artifact = _artifact("answer", new_text_part(piece))
        self._publish(types.TaskArtifactUpdateEvent(artifact=artifact, append=adds, last_chunk=last))

    def _keep(self, artifact: types.Artifact) -> None:
        kept = next((each for each in self.task.artifacts if each.name == artifact.name), None)
        (kept or self.task.artifacts.add()).CopyFrom(artifact)

    def _message(self, text: str, data: dict[str, Any] | None = None) -> types.Message:
        parts = [new_text_part(text), *([new_data_part(data)] if data else [])]
        ids = {"message_id": str(uuid4()), "task_id": self.task.id, "context_id": self.task.context_id}
        return types.Message(role=types.Role.ROLE_AGENT, parts=parts, **ids)

    def _publish(self, update: Update) -> None:
        update.task_id, update.context_id = self.task.id, self.task.context_id
        for each in self._followers:
            each.put_nowait(update)


def _artifact(name: str, part: types.Part) -> types.Artifact:
    return types.Artifact(artifact_id=name, name=name, parts=[part])
