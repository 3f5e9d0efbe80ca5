"""A turn's answer in OpenAI's chat format, whole or in chunks."""

import json
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal

from pydantic import BaseModel, Field

from honed.app.serving.chat_content import WITHDRAWN, cited, sources_line
from honed.app.serving.chat_requests import ChatRequest
from honed.app.serving.endpoints import About
from honed.app.serving.refusals import Refusal
from honed.app.serving.turning import Answer
from honed.core.run import Event
from honed.programs.assisting.releasing import RESTART

NO_CALL = "None of the tools fits this request."


class ChatReply(BaseModel):
    role: Literal["assistant"] = "assistant"
    content: str | None
    refusal: None = None
    annotations: list[dict[str, Any]] = Field(default=[], description="A `url_citation` for each source with a URL.")
    tool_calls: list[dict[str, Any]] | None = Field(default=None, exclude_if=lambda calls: not calls)


class ChatChoice(BaseModel):
    index: int = 0
    message: ChatReply
    finish_reason: Literal["stop", "tool_calls", "content_filter"]
    logprobs: None = None


class ChatUsage(BaseModel):
    """Of all the model calls in the turn."""

    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class ChatTurn(About):
    outputs: dict[str, Any]


class ChatCompletion(BaseModel):
    id: str = Field(description="The turn's, by which feedback names it.")
    object: Literal["chat.completion"] = "chat.completion"
    created: int
    model: str
    system_fingerprint: str = Field(description="The version that answered.")
    choices: list[ChatChoice]
    usage: ChatUsage
    honed: ChatTurn


class Replying:
    """To one request."""

    def __init__(self, asked: ChatRequest, model: str, *, calls: bool, sources: bool) -> None:
        self._asked, self._calls, self._sources = asked, calls, sources
        self._model, self._created = model, int(time.time())

    def whole(self, answer: Answer) -> ChatCompletion:
        used = answer.usage
        return ChatCompletion(
            id=answer.id,
            created=self._created,
            model=self._model,
            system_fingerprint=answer.version,
            choices=[self._proposed(answer) if self._calls else self._said(answer)],
            usage=ChatUsage(
                prompt_tokens=used.input_tokens, completion_tokens=used.output_tokens, total_tokens=used.tokens
            ),
            honed=ChatTurn(**answer.about, outputs=answer.outputs),
        )

    async def chunks(self, turn_id: str, turn: AsyncGenerator[Event | Answer]) -> AsyncGenerator[dict[str, Any]]:
        head = {"id": turn_id, "object": "chat.completion.chunk", "created": self._created, "model": self._model}
        role, sent, standing = {"role": "assistant"}, 0, 0

        def chunk(delta: dict[str, Any], reason: str | None = None, **more: Any) -> dict[str, Any]:
            nonlocal role
            # Only the first has the role, since clients join the strings of every delta.
            delta, role = role | delta, {}
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}], **more}

        async with aclosing(turn):
            async for each in turn:
                if isinstance(each, Answer):
                    done = self.whole(each)
                elif each.kind == "tool":
                    # Its arguments and result have passed no output guard.
                    yield chunk({"content": ""}, honed={"tool": each.name, "status": each.outputs.status})
                elif each.name == RESTART and each.kind == "text":
                    standing = sent = sent + len(WITHDRAWN)
                    yield chunk({"content": WITHDRAWN}, honed={"restart": True})
                elif each.kind == "text" and not self._calls:
                    sent += len(each.outputs)
                    yield chunk({"content": each.outputs})
        [choice] = done.choices
        if rest := (choice.message.content or "")[sent - standing :]:
            yield chunk({"content": rest})
        for at, call in enumerate(choice.message.tool_calls or ()):
            yield chunk({"tool_calls": [{"index": at, **call}]})
        if notes := _annotations(done.honed.outputs, standing, sent):
            yield chunk({"annotations": notes})
        head["system_fingerprint"] = done.system_fingerprint
        yield chunk({}, choice.finish_reason, honed=done.honed)
        if self._asked.stream_options and self._asked.stream_options.include_usage:
            yield head | {"choices": [], "usage": done.usage}

    def _said(self, answer: Answer) -> ChatChoice:
        outputs, text = answer.outputs, answer.text
        content = text + sources_line(outputs) if self._sources else text
        stopped = "guards" in outputs and (outputs.get("withheld") or outputs.get("route") == "blocked")
        message = ChatReply(content=content, annotations=_annotations(outputs, 0, len(text)))
        return ChatChoice(message=message, finish_reason="content_filter" if stopped else "stop")

    def _proposed(self, answer: Answer) -> ChatChoice:
        calls = answer.outputs["calls"][: 1 if self._asked.parallel_tool_calls is False else None]
        if not calls:
            if self._asked.needs_call:
                raise Refusal(422, "no_tool_fits", f'{NO_CALL} To be told so in a reply, leave out "tool_choice".')
            return ChatChoice(message=ChatReply(content=NO_CALL), finish_reason="stop")
        made = [
            {
                "id": f"call_{answer.id}_{at}",
                "type": "function",
                "function": {"name": each["name"], "arguments": json.dumps(each["arguments"], ensure_ascii=False)},
            }
            for at, each in enumerate(calls)
        ]
        return ChatChoice(message=ChatReply(content=None, tool_calls=made), finish_reason="tool_calls")


def _annotations(outputs: dict[str, Any], start: int, end: int) -> list[dict[str, Any]]:
    """A citation supports the answer as a whole."""
    return [
        {"type": "url_citation", "url_citation": {"url": url, "title": title, "start_index": start, "end_index": end}}
        for title, url in cited(outputs)
        if url
    ]
