"""Running one turn on a thread, and making a record of it whatever happens."""

import json
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any

import dspy

from honed.app.serving.refusals import MODEL_FAILED, Refusal, refusal_for
from honed.app.serving.shape import said
from honed.app.serving.versions import Version, as_shadow
from honed.core.errors import Cancelled, describe
from honed.core.files import jsonable
from honed.core.progress import log
from honed.core.run import Caller, Errand, Event, Usage, running
from honed.evaluation.records import outputs_of
from honed.experiments.operating.turns import Arm, Ending, Served
from honed.tools.secrets import scrubbed


def new_id() -> str:
    return secrets.token_hex(12)


@dataclass(frozen=True)
class Job:
    caller: Caller
    via: str
    inputs: dict[str, Any]
    deadline: float | None
    listener: Callable[[Event], None] | None = None
    """Given `text`, `tool` and `guard` events as they happen."""
    decision: Any = None
    errand: Errand | None = None
    id: str = field(default_factory=new_id)
    cancelled: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Answer:
    id: str
    """The turn's, by which feedback names it."""
    version: str
    outputs: dict[str, Any]
    """JSON data."""
    usage: Usage

    @property
    def text(self) -> str:
        return said(self.outputs)

    @property
    def about(self) -> dict[str, Any]:
        return {"id": self.id, "version": self.version, "usage": asdict(self.usage)}


Ended = tuple[Served, Answer | Refusal]


def take_turn(job: Job, version: Version, arm: Arm, work: Callable[[], Any]) -> Ended:
    events: list[Event] = []

    def sink(event: Event) -> None:
        events.append(event)
        if job.listener and event.kind in ("text", "tool", "guard"):
            job.listener(event)

    started, clock, refusal = time.time(), time.perf_counter(), None
    ending: Ending
    run = {"caller": job.caller, "cancelled": job.cancelled, "deadline": job.deadline, "sink": sink}
    run |= {"relayed": job.via == "mcp", "errand": job.errand}
    try:
        with running(**run, streaming=bool(job.listener)) as now, as_shadow() if arm == "shadow" else nullcontext():
            now.check()
            result = work()
        outputs, error = for_client(result, version)
        ending = "error" if error else "ok"
    except BaseException as failure:
        outputs, error, refusal = {}, scrubbed(describe(failure))[:1000], refusal_for(failure, job.id)
        ending = "cancelled" if isinstance(failure, Cancelled) else "bad_input" if refusal.status < 500 else "error"
        if ending == "error":
            log.warning("Turn %s failed on %s (%s): %s", job.id, version.ref, arm, error)
    turn = Served(
        id=job.id,
        name=version.bundle.manifest.name,
        version=version.ref,
        arm=arm,
        via=job.via,
        caller=job.caller,
        inputs=jsonable(job.inputs),
        outputs=outputs,
        ending=ending,
        error=error,
        started=started,
        seconds=time.perf_counter() - clock,
        usage=sum((event.usage for event in events), Usage()),
        events=events,
        decision=job.decision,
    )
    return turn, refusal or Answer(turn.id, version.label, outputs, turn.usage)


def for_client(result: Any, version: Version) -> tuple[dict[str, Any], str | None]:
    """The outputs, and the cause if they only apologise for a failed model. That is taken out: it may name a host."""
    outputs = outputs_of(dspy.Prediction(**result) if isinstance(result, dict) else result)
    # Half of a surrogate pair, as in an odd file name, can be sent by no protocol.
    outputs = json.loads(json.dumps(outputs, ensure_ascii=False).encode(errors="replace"))
    if version.shape.keeps_conversations and outputs.get("route") == "failed":
        return outputs, scrubbed(outputs.pop("error", MODEL_FAILED))
    return outputs, MODEL_FAILED if "run_id" in outputs and outputs.get("reason") == "model_error" else None
