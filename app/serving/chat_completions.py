"""The endpoints that OpenAI's clients call."""

import time
from typing import Any, Literal

from fastapi import FastAPI, Request
from pydantic import BaseModel, Field
from starlette.responses import Response

from honed.app.serving.chat_replies import ChatCompletion, Replying
from honed.app.serving.chat_requests import ChatRequest
from honed.app.serving.door import client_of
from honed.app.serving.event_stream import EventStream
from honed.app.serving.keys import Client
from honed.app.serving.refusals import Refusal
from honed.app.serving.service import Service
from honed.app.serving.turning import new_id
from honed.core.parts import walk
from honed.core.run import Caller
from honed.programs.agent import Agent
from honed.programs.rag import Rag

VIA = "openai"
WITH_SOURCES = "-with-sources"
"""After the name. A model's name is the one setting that every chat client lets a person choose."""

_STREAMED: dict[int | str, dict[str, Any]] = {
    200: {"description": "With `stream`, `chat.completion.chunk` events.", "content": {EventStream.media_type: {}}}
}


class Abilities(BaseModel):
    about: str
    inputs: list[str] = Field(description="Those that are required.")
    keeps_conversations: bool
    proposes_calls: bool = Field(description="It takes `tools`, and returns `tool_calls`.")
    acts: bool = Field(description="It runs tools of its own, whose writes may wait for approval.")


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "honed"
    honed: Abilities


class Models(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


def mount(app: FastAPI, service: Service) -> None:
    started = int(time.time())

    async def chat_completion(request: Request, asked: ChatRequest) -> Response:
        """Answer the last message."""
        shape, model = service.shape, asked.model or service.name
        try:
            # Any other name is some client's default. One of this program's other versions is a real wish.
            if model.startswith((f"{service.name}/", f"{service.name}@")) and model not in _refs(service):
                raise _no_such(service)
            caller, inputs = await _caller(service, client_of(request), asked), asked.inputs(shape)
        except Refusal as refusal:
            service.refused(refusal)
            raise
        sources = model == service.name + WITH_SOURCES
        replying = Replying(asked, model if sources else service.name, calls=shape.proposes_calls, sources=sources)
        if asked.stream:
            turn = new_id()
            return EventStream(replying.chunks(turn, service.stream(caller, inputs, VIA, turn_id=turn)))
        completion = replying.whole(await service.answer(caller, inputs, VIA))
        return Response(completion.model_dump_json(), media_type="application/json")

    app.router.add_api_route(
        "/v1/chat/completions",
        chat_completion,
        methods=["POST"],
        tags=["openai"],
        response_model=ChatCompletion,
        responses=_STREAMED,
    )

    @app.get("/v1/models", tags=["openai"])
    async def list_models() -> Models:
        """The served program. One that cites is listed again, under a name that ends its answers with their sources."""
        return Models(data=_models(service, started))

    @app.get("/v1/models/{model:path}", tags=["openai"])
    async def get_model(model: str) -> Model:
        name = service.name if model in _refs(service) else model
        for each in _models(service, started):
            if each.id == name:
                return each
        raise _no_such(service)


async def _caller(service: Service, client: Client, asked: ChatRequest) -> Caller:
    """Many clients fill in `user` unasked, so from a key that may not state one it is no error."""
    # An empty one is refused, or an app that lost its user's name would act with the key's own roles.
    user = asked.user or asked.safety_identifier or asked.user
    if user is not None and client.service and not client.stated:
        await service.rates.admit_user(client := client.acting_for(user))
    return client.caller


def _models(service: Service, created: int) -> list[Model]:
    version = service.fleet.champion.version
    shape, parts = version.shape, [version.program, *(part for _, part in walk(version.program))]
    abilities = Abilities(
        about=shape.about,
        inputs=shape.required,
        keeps_conversations=shape.keeps_conversations,
        proposes_calls=shape.proposes_calls,
        acts=any(isinstance(part, Agent) for part in parts),
    )
    endings = ["", WITH_SOURCES] if any(isinstance(part, Rag) for part in parts) else [""]
    return [Model(id=service.name + each, created=created, honed=abilities) for each in endings]


def _refs(service: Service) -> set[str]:
    followed = f"{service.name}@champion" if service.ref == service.name else service.ref
    return {followed, service.fleet.champion.version.label}


def _no_such(service: Service) -> Refusal:
    return Refusal(404, "model_not_found", f'That model is not served here. Ask for "{service.name}".')
