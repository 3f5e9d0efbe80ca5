"""The typed endpoint, and those for approvals and health."""

import os
from typing import Any

from fastapi import FastAPI, Request
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_json
from starlette.responses import JSONResponse, Response

from honed.app.serving import deciding
from honed.app.serving.bodies import json_of
from honed.app.serving.crew import Crew
from honed.app.serving.deciding import Decision
from honed.app.serving.door import client_of
from honed.app.serving.service import Service
from honed.app.serving.turning import Answer
from honed.core.run import Usage
from honed.signatures.actions import Approval

RUN, HEALTH = "/v1/run", "/health"
PUBLIC = (HEALTH,)


class About(BaseModel):
    """The turn that gave these outputs."""

    id: str
    version: str
    usage: Usage


class Approvals(BaseModel):
    approvals: list[Approval]


def mount(app: FastAPI, service: Service) -> None:
    async def run(request: Request) -> Response:
        return _answered(await service.answer(client_of(request).caller, await json_of(request), "run"))

    # Not one of FastAPI's, whose types are fixed when it is declared: these change with the champion.
    app.add_route(RUN, run, ["POST"])
    if service.crew:
        service.crew.reports["status"] = lambda: _doing(service) | {"pid": os.getpid()}

    @app.get("/v1/approvals", tags=["approvals"])
    async def list_approvals(request: Request) -> Approvals:
        """The writes that this caller asked for or may decide."""
        return Approvals(approvals=await deciding.waiting(service, client_of(request).caller))

    @app.post("/v1/approvals/{approval_id}", tags=["approvals"])
    async def decide(request: Request, approval_id: str, decision: Decision) -> Response:
        """Approve, reject or resolve a write. The reply has the outputs of its run, which goes on."""
        return _answered(await deciding.decide(service, client_of(request).caller, approval_id, decision, "approvals"))

    @app.get("/v1/runs/{run_id}", tags=["approvals"])
    async def get_run(request: Request, run_id: str) -> dict[str, Any]:
        """An agent's run as it stands, such as after somebody else has approved it."""
        return await deciding.outputs_of_run(service, client_of(request).caller, run_id)

    @app.api_route(HEALTH, methods=["HEAD"], include_in_schema=False)
    @app.get(HEALTH, tags=["operating"], openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """It needs no key, and says only that a version is ready."""
        return {"status": "ok"}

    @app.get("/v1/status", tags=["operating"])
    async def status(request: Request) -> dict[str, Any]:
        """What is served. An operator also sees how each version is doing, and what is wrong."""
        version, client = service.fleet.champion.version, client_of(request)
        found: dict[str, Any] = {"name": service.name, "version": version.label, "caller": client.caller}
        if client.operates:
            found |= _doing(service) | (await _of_workers(service.crew) if service.crew else {})
        return found

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi() -> Response:
        return JSONResponse(_document(app, service))


def _doing(service: Service) -> dict[str, Any]:
    fleet = service.fleet
    found: dict[str, Any] = {"pending": service.pending, "troubles": list(fleet.troubles.values()), "candidate": None}
    for arm, member in {"champion": fleet.champion, "candidate": fleet.candidate}.items():
        if member:
            latest = member.vitals
            figures = {"turns": len(latest), "error_rate": latest.error_rate, "p95_seconds": latest.p95}
            found[arm] = {"version": member.version.ref, **figures}
    return found


async def _of_workers(crew: Crew) -> dict[str, Any]:
    reports = await crew.gather("status")
    troubles = [each for report in reports.values() for each in report["troubles"]]
    troubles += [f"Worker {number} does not answer." for number in range(crew.size) if number not in reports]
    return {
        "pending": sum(each["pending"] for each in reports.values()),
        "troubles": list(dict.fromkeys(troubles)),
        "workers": [{"worker": number, **report} for number, report in reports.items()],
    }


def _answered(answer: Answer) -> Response:
    return Response(to_json({**answer.outputs, "honed": answer.about}), media_type="application/json")


def _document(app: FastAPI, service: Service) -> dict[str, Any]:
    version = service.fleet.champion.version
    document = get_openapi(title=service.name, version=version.label, summary=version.shape.about, routes=app.routes)
    parts: list[Any] = [("in", "validation", version.shape.inputs), ("out", "serialization", version.shape.outputs)]
    parts.append(("about", "serialization", TypeAdapter(About)))
    # Apart from FastAPI's own, since a user's type may have the name of one of them.
    top, shared = TypeAdapter.json_schemas(parts, ref_template="#/components/schemas/Program.{model}")
    schemas = {f"Program.{name}": schema for name, schema in shared["$defs"].items()}
    schemas["Program.Outputs"]["properties"]["honed"] = top["about", "serialization"]
    error = {"type": "object", "properties": {name: {"type": "string"} for name in ("message", "type", "code")}}
    schemas["Error"] = {"type": "object", "properties": {"error": error}, "required": ["error"]}
    run = {
        "summary": version.shape.about,
        "operationId": "run",
        "requestBody": {"required": True, **_content(top["in", "validation"])},
        "responses": {"200": {"description": "The program's outputs.", **_content(top["out", "serialization"])}},
    }
    document["paths"] = {RUN: {"post": run}, **document["paths"]}
    for operation in (each for path in document["paths"].values() for each in path.values()):
        operation["responses"].pop("422", None)
        operation["responses"]["default"] = {
            "description": "Why not.",
            **_content({"$ref": "#/components/schemas/Error"}),
        }
    components = document["components"]
    components["schemas"] = {k: v for k, v in components["schemas"].items() if "ValidationError" not in k} | schemas
    if service.keys:
        components["securitySchemes"], document["security"] = (
            {"key": {"type": "http", "scheme": "bearer"}},
            [{"key": []}],
        )
    return document


def _content(schema: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
