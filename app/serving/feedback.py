"""Keeping and tracing turns, and the endpoints for feedback and for figures."""

import asyncio
import weakref
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request
from pydantic import ValidationError

from honed.app.serving.bodies import json_of
from honed.app.serving.deciding import apart
from honed.app.serving.door import client_of
from honed.app.serving.refusals import Refusal
from honed.app.serving.service import Service
from honed.app.serving.versions import Version
from honed.bundles.code import is_own
from honed.core.files import jsonable
from honed.core.parts import walk
from honed.core.validation import explain
from honed.experiments.operating import backlog
from honed.experiments.operating.recording import Feedback, Manner, Recorder
from honed.experiments.operating.tracing import Tracer, destination
from honed.programs.agent import Agent
from honed.retrieval.index import snapshot_of

TRIES = 4
"""Another replica may not have written the turn yet."""
_BODY = {"required": True, "content": {"application/json": {"schema": Feedback.model_json_schema()}}}


def mount(app: FastAPI, service: Service) -> AbstractAsyncContextManager[object]:
    settings, fleet, reporting = service.settings, service.fleet, asyncio.Lock()
    known: dict[str, Manner] = {}

    def manner(ref: str) -> Manner:
        """It is remembered, since a version may have been replaced by the time that its turns are written."""
        for version in (each.version for each in (fleet.champion, fleet.candidate) if each):
            if version.ref not in known:
                known[version.ref] = _manner(version)
        return known.get(ref) or known[next(reversed(known))]

    manner(fleet.champion.version.ref)
    recorder = Recorder(service.name, settings.review, manner, shadowed=bool(settings.candidate.shadow))
    backlogs = app.state.backlogs = {"turns": recorder.backlog}
    service.on_turn.append(recorder.backlog.add)
    if (to := destination(settings.traces, registered=bool(fleet.champion.version.bundle.ref))) != "off":
        tracer = Tracer(service.name, settings.traces, to, manner)
        backlogs["traces"] = tracer.backlog
        service.on_turn.append(tracer.note)

    @app.post("/v1/feedback", tags=["operating"], openapi_extra={"requestBody": _BODY})
    async def feedback(request: Request) -> dict[str, Any]:
        """Rate one of the caller's own turns. A thumbs-down joins the review queue."""
        try:
            given, client = Feedback.model_validate(await json_of(request)), client_of(request)
        except ValidationError as error:
            raise Refusal(422, "bad_input", explain(error)) from None
        for attempt in range(TRIES):
            await asyncio.sleep(backlog.EVERY * bool(attempt))
            if turn := await apart(lambda: recorder.rate(given, None if client.operates else client.caller)):
                return {"id": turn.id, "rating": turn.rating}
        raise Refusal(404, "not_found", "There is no such turn, or it is no longer kept.")

    @app.get("/v1/monitor", tags=["operating"])
    async def monitor(request: Request, since: str = "24h") -> dict[str, Any]:
        """For operators: figures for each version and tenant, and drift from the training data."""
        if not client_of(request).operates:
            raise Refusal(403, "not_an_operator", "These figures cover every tenant. They need the role operator.")

        def work() -> dict[str, Any]:
            from honed.experiments.operating.monitoring import report

            recorder.backlog.flush()
            return jsonable(report(service.name, since, fleet.champion.version.bundle))

        async with reporting:
            return await apart(work)

    @asynccontextmanager
    async def lasting() -> AsyncIterator[None]:
        try:
            yield
        finally:
            for each in backlogs.values():
                await asyncio.to_thread(each.close)

    return lasting()


def _manner(version: Version) -> Manner:
    """It outlasts the version, and must not keep its models in memory."""
    held = weakref.ref(version)

    def keeps_secrets() -> bool:
        if (alive := held()) is None or alive.runs_own_code:
            return True
        if (used := alive.bundle.manifest.database) and any(each.filter for each in used.settings.tables.values()):
            return True
        # Asked each time, since a running program takes changed documents.
        snapshot, agents = (
            snapshot_of(alive.program),
            (part for _, part in walk(alive.program) if isinstance(part, Agent)),
        )
        return bool(snapshot and snapshot.catalog.restricted.any()) or any(
            each.toolbox.keeps_secrets for each in agents
        )

    guards = version.program.guards if version.shape.keeps_conversations else None
    return Manner(guards, is_own(version.bundle.manifest.program), keeps_secrets)
