"""Choosing which live turns to trace, and sending their traces."""

import os
import random
import threading
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from honed.core.files import jsonable
from honed.core.run import Caller, Event
from honed.data.personal import masked_json
from honed.evaluation.records import saw_private
from honed.experiments.operating.backlog import Backlog
from honed.experiments.operating.forgetting import owner_tags
from honed.experiments.operating.keeping import follows_up, heard, hidden_kinds, was_blocked
from honed.experiments.operating.recording import Manner
from honed.experiments.operating.settings import TraceSettings
from honed.experiments.operating.turns import Served
from honed.memory.store import owner

if TYPE_CHECKING:
    from honed.experiments.spans import Trace

MOST_UNSENT = 200
MOST_EVENTS, MOST_CHARACTERS = 300, 300_000
"""Of one trace. Past the second, it goes without its text."""
_BURST = 20.0
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def destination(settings: TraceSettings, *, registered: bool) -> str:
    if settings.to != "auto":
        return settings.to
    return "otlp" if settings.endpoint or any(map(os.environ.get, _ENDPOINTS)) else "mlflow" if registered else "off"


class Tracer:
    def __init__(self, name: str, settings: TraceSettings, to: str, manner: Callable[[str], Manner]) -> None:
        self._name, self._settings, self._to, self._manner = name, settings, to, manner
        self._most = self._allowance = max(_BURST, 2 * settings.per_second)
        self._topped, self._lock = time.monotonic(), threading.Lock()
        self.backlog = Backlog[Served]("traces", MOST_UNSENT, lambda turns: self._send([*map(self._trace, turns)]))

    def note(self, turn: Served) -> None:
        """Half of the allowance is kept for turns that fail."""
        failed = turn.ending == "error"
        if not failed and (turn.ending != "ok" or random.random() >= self._settings.sample):
            return
        with self._lock:
            now = time.monotonic()
            self._allowance = min(self._most, self._allowance + (now - self._topped) * self._settings.per_second)
            self._topped = now
            if self._allowance < (1 if failed else 1 + self._most / 2):
                return
            self._allowance -= 1
        self.backlog.add(turn)

    def _trace(self, turn: Served) -> "Trace":
        """More people can read traces than restricted documents, or what a guard has stopped."""
        from honed.experiments.spans import is_raw, trace_of

        guards = (manner := self._manner(turn.version)).guards
        inputs = turn.inputs if turn.decision else heard(turn, guards)
        events, kinds = [each for each in turn.events if each.kind != "text"], hidden_kinds(guards, plain=is_raw())
        # Its prompts may quote an earlier answer or a tool's result, and no event says whose that was.
        goes_on = turn.decision or (turn.caller != Caller() and follows_up(inputs))
        private = saw_private(turn.events) or (goes_on and manner.keeps_secrets())
        secret = was_blocked(turn) or not inputs or (private and not is_raw())
        shown = not secret and len(str((inputs, turn.outputs, events))) < MOST_CHARACTERS
        tags = {"turn": turn.id, "version": turn.version, "arm": turn.arm, "via": turn.via}
        tags |= owner_tags(owner(turn.caller))
        return trace_of(
            Event("stage", turn.name, turn.started, turn.seconds, inputs, turn.outputs),
            events[-MOST_EVENTS:],
            turn.error,
            tags | ({"tenant": turn.caller.tenant} if turn.caller.tenant else {}),
            (lambda value: masked_json(jsonable(value), kinds)) if shown else None,
        )

    @cached_property
    def _send(self) -> Callable[[Sequence["Trace"]], None]:
        if self._to == "otlp":
            from honed.experiments.operating.otlp import Collector

            return Collector(self._name, self._settings.endpoint)
        from honed.experiments import tracking

        # First, since it waits for any other thread that is importing MLflow. To import a part meanwhile breaks both.
        experiment = tracking.experiment_id(tracking.connect(), self._name)
        from mlflow.tracing.client import TracingClient

        from honed.experiments.traces import log_trace

        client = TracingClient(tracking.uri())

        def send(traces: Sequence["Trace"]) -> None:
            if tracking.is_server():
                tracking.check_server()
            with tracking.explained():
                for trace in traces:
                    log_trace(client, experiment, trace, {})

        return send
