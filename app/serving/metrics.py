"""`GET /metrics`, for Prometheus."""

import asyncio
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI, Request
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from starlette.responses import PlainTextResponse, Response

from honed.app.serving.door import client_of
from honed.app.serving.refusals import Refusal
from honed.app.serving.service import Service
from honed.core.parts import walk
from honed.core.run import Event
from honed.experiments.operating.backlog import Backlog
from honed.experiments.operating.turns import Served
from honed.programs.agent import Agent

MOST_VALUES = 200
"""Of a label whose values come from outside. Later ones are counted together."""
OTHER = "(other)"
BUCKETS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


def mount(app: FastAPI, service: Service) -> None:
    meters = Meters(service, app.state.backlogs)
    service.on_turn.append(meters.note)
    service.on_refusal.append(meters.refused)
    if crew := service.crew:
        crew.reports["metrics"] = lambda: [vars(each) for each in meters.registry.collect()]

    @app.get("/metrics", tags=["operating"], response_class=PlainTextResponse)
    async def metrics(request: Request) -> Response:
        """Figures in Prometheus's format. They cover every tenant, so they are for operators."""
        if not client_of(request).operates:
            raise Refusal(403, "not_an_operator", 'Metrics need a key with the role "operator" and no tenant.')
        encode, kind = choose_encoder(request.headers.get("accept", ""))
        figures = _OfWorkers(await crew.gather("metrics")) if crew else meters.registry
        return Response(await asyncio.to_thread(encode, figures), headers={"content-type": kind})


class Meters:
    def __init__(self, service: Service, backlogs: Mapping[str, Backlog[Served]]) -> None:
        self._fleet, self._backlogs, self.registry = service.fleet, backlogs, CollectorRegistry()

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"honed_{name}", about, labels, registry=self.registry)

        self._turns = counter("turns", "Turns that ended.", "version", "arm", "protocol", "ending")
        self._tokens = counter("tokens", "Tokens that models read and wrote.", "tenant", "arm", "direction")
        self._cost = counter("cost_usd", "Spent on models whose price is known.", "tenant", "arm")
        self._refusals = counter("refusals", "Requests that were turned away before a turn began.", "code")
        self._tool_calls = counter("tool_calls", "Tool calls that have a result.", "tool", "outcome")
        self._guard_hits = counter("guard_hits", "Times that a guard found something.", "guard", "place", "blocked")
        self._escalations = counter("escalations", "Turns that were handed to a person.")
        self._decisions = counter("approval_decisions", "Decisions taken through this server.", "decision")
        self._seconds = Histogram(
            "honed_turn_seconds",
            "How long an answered or failed turn took, without its wait in the queue.",
            ("version", "arm"),
            registry=self.registry,
            buckets=BUCKETS,
        )
        pending = Gauge("honed_pending_turns", "Turns that are running or waiting.", registry=self.registry)
        pending.set_function(lambda: service.pending)
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        agents = (part for _, part in walk(self._fleet.champion.version.program) if isinstance(part, Agent))
        self._tenants = _Values(["", *(key.tenant for key in service.settings.keys if key.tenant)])
        self._tools, self._guards = _Values(name for each in agents for name in each.tools().tools), _Values(())

    def note(self, turn: Served) -> None:
        self._turns.labels(turn.version, turn.arm, turn.via, turn.ending).inc()
        if turn.ending in ("ok", "error"):
            self._seconds.labels(turn.version, turn.arm).observe(turn.seconds)
        if (usage := turn.usage).tokens or usage.usd:
            tenant = self._tenants.admit(turn.caller.tenant or "")
            self._tokens.labels(tenant, turn.arm, "input").inc(usage.input_tokens)
            self._tokens.labels(tenant, turn.arm, "output").inc(usage.output_tokens)
            self._cost.labels(tenant, turn.arm).inc(usage.usd)
        if turn.arm == "shadow":
            return
        for event in turn.events:
            self._note_event(event)
        if turn.outputs.get("route") == "escalate":
            self._escalations.inc()
        # One that was refused has no outputs.
        if turn.decision and turn.outputs:
            self._decisions.labels(turn.decision).inc()

    def refused(self, refusal: Refusal) -> None:
        self._refusals.labels(refusal.code).inc()

    def collect(self) -> Iterator[Metric]:
        served = GaugeMetricFamily("honed_version_info", "The versions that are served.", labels=("version", "role"))
        for role, member in {"champion": self._fleet.champion, "candidate": self._fleet.candidate}.items():
            if member:
                served.add_metric((member.version.ref, role), 1)
        yield served
        dropped = CounterMetricFamily("honed_dropped", "Turns and traces that could not be kept.", labels=("what",))
        for what, backlog in self._backlogs.items():
            dropped.add_metric((what,), backlog.dropped)
        yield dropped
        yield GaugeMetricFamily("honed_troubles", "Problems that /v1/status lists.", len(self._fleet.troubles))

    def _note_event(self, event: Event) -> None:
        if event.kind == "tool":
            # A call that is invalid or skipped may name a tool that the model made up.
            real = (status := event.outputs.status) not in ("invalid", "skipped")
            self._tool_calls.labels((self._tools.admit if real else self._tools.known)(event.name), status).inc()
        elif event.kind == "guard":
            blocked = str(event.outputs["blocked"]).lower()
            self._guard_hits.labels(self._guards.admit(event.name), event.inputs["place"], blocked).inc()


@dataclass(frozen=True)
class _OfWorkers:
    """Each has series of its own, since a sum would fall when one of them is replaced."""

    reports: Mapping[int, Any]

    def collect(self) -> Iterable[Metric]:
        found: dict[str, Metric] = {}
        for number, report in self.reports.items():
            for each in report:
                family = found.setdefault(each["name"], Metric(each["name"], each["documentation"], each["type"]))
                for name, labels, value, *_ in each["samples"]:
                    family.add_sample(name, labels | {"worker": str(number)}, value)
        return found.values()


class _Values:
    """Those that a label may take: the ones that are known from the start, and the first few others."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known, self._room, self._lock = set(known), MOST_VALUES, threading.Lock()

    def known(self, value: str) -> str:
        return value if value in self._known else OTHER

    def admit(self, value: str) -> str:
        with self._lock:
            if self._room and value not in self._known:
                self._known.add(value)
                self._room -= 1
        return self.known(value)
