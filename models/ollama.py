"""The engine for Ollama, on its native API.

Its OpenAI-compatible API drops the start of a prompt that is too long, and cannot be told otherwise.
"""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from statistics import fmean
from typing import Any

from dspy import lm15

from honed.core.files import digest
from honed.models.endpoint import Endpoint, ollama_address
from honed.models.engine import Write, reply, schema_of, text_of, turn, turns
from honed.models.entry import ModelEntry
from honed.models.errors import ModelError, PromptTooLong
from honed.models.relay import relayed
from honed.models.tokens import estimate, estimated_need

DEFAULT_CONTEXT = 8192


class OllamaEngine:
    max_tokens = 1024
    supports_response_schema = True
    count = staticmethod(estimate)

    def __init__(self, entry: ModelEntry) -> None:
        self._entry = entry
        self.context = int(str(entry.options.get("num_ctx") or entry.context or DEFAULT_CONTEXT))
        self._facts: dict[str, Any] = {}
        self._endpoint = Endpoint(entry, ollama_address(entry), entry.key())

    @property
    def supports_function_calling(self) -> bool:
        return "tools" in self._shown().get("capabilities", ())

    @property
    def sees(self) -> bool:
        return "vision" in self._shown().get("capabilities", ())

    def identify(self, ask: Callable[[], lm15.Response]) -> str:
        ask()
        # A name can be pulled again with other weights. The model file holds their hash.
        shown = self._shown()
        return digest([shown.get("modelfile"), shown.get("modified_at")])

    def _shown(self) -> dict[str, Any]:
        if not self._facts:
            with suppress(ModelError):
                self._facts = self._endpoint.post("/api/show", {"model": self._entry.model})
        return self._facts

    def need(self, request: lm15.Request) -> int:
        return estimated_need(request, schema=False)

    def complete(self, request: lm15.Request, write: Write | None = None) -> lm15.Response:
        config, options = request.config, dict(self._entry.options)
        think = options.pop("think", False)
        asked = {"num_predict": config.max_tokens, "temperature": config.temperature, "seed": config.seed}
        options = {"temperature": 0, **options, "num_ctx": self.context}
        options |= {name: value for name, value in asked.items() if value is not None}
        if config.stop:
            options["stop"] = list(config.stop)
        body = {"model": self._entry.model, "messages": turns(request), "options": options, "think": think}
        if config.logprobs is not None:
            body["logprobs"] = True
        if request.tools:
            body |= _with_tools(request)
        if schema := schema_of(request):
            body["format"] = schema
        body |= {"stream": write is not None, "truncate": False, "shift": False}
        answer = self._follow(body, write) if write else self._endpoint.post("/api/chat", body)
        read = answer.get("prompt_eval_count", 0)
        # Releases that predate `truncate` ignore it, and fill the context to the brim.
        if read >= self.context - 1:
            raise PromptTooLong(self._entry.name, f"it fills the context of {self.context} tokens")
        text, written = answer.get("message", {}).get("content", ""), answer.get("eval_count", 0)
        finished = answer.get("done_reason") != "length"
        logprobs = [each["logprob"] for each in answer.get("logprobs") or ()]
        response = reply(
            request,
            text,
            input_tokens=read,
            output_tokens=written,
            finished=finished,
            logprob=fmean(logprobs) if logprobs else None,
        )
        calls = [
            lm15.ToolCallPart(
                each.get("id") or f"call_{at}", each["function"]["name"], each["function"]["arguments"] or {}
            )
            for at, each in enumerate(answer.get("message", {}).get("tool_calls") or ())
        ]
        return (
            replace(response, message=lm15.Message("assistant", (*response.message.parts, *calls)))
            if calls
            else response
        )

    def _follow(self, body: dict[str, Any], write: Write) -> dict[str, Any]:
        """The answer as it would have come in one piece. The last line has the counts."""
        text, logprobs = "", list[Any]()
        with closing(relayed(self._endpoint.lines("/api/chat", body))) as lines:
            for line in lines:
                logprobs += line.get("logprobs") or ()
                text += line.get("message", {}).get("content", "")
                write(text)
        return line | {"message": {"content": text}, "logprobs": logprobs}


def _with_tools(request: lm15.Request) -> dict[str, Any]:
    """The request's tools, and its messages with their calls and results kept apart from the text."""
    messages: list[dict[str, Any]] = [{"role": "system", "content": text_of(request.system)}] if request.system else []
    for message in request.messages:
        if message.role == "tool":
            messages += [{"role": "tool", "tool_name": p.name, "content": text_of(p.content)} for p in message.parts]
        else:
            calls = [
                {"function": {"name": p.name, "arguments": p.input}} for p in message.parts if p.type == "tool_call"
            ]
            said = turn(message.role, [part for part in message.parts if part.type != "tool_call"])
            messages.append(said | ({"tool_calls": calls} if calls else {}))
    offered = ({"name": t.name, "description": t.description or "", "parameters": t.parameters} for t in request.tools)
    return {"messages": messages, "tools": [{"type": "function", "function": each} for each in offered]}
