"""What the gateway asks of an engine, and the request and reply shapes that engines share."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from dspy import lm15

from honed.models.errors import ModelError

OPENINGS = 8

Write = Callable[[str], None]
"""Is given the whole of a reply so far, each time that it grows."""


class Engine(Protocol):
    max_tokens: int
    """The cap on a reply when neither the request nor the model's entry sets one."""
    context: int
    """The most tokens that a request may need."""
    supports_response_schema: bool

    @property
    def supports_function_calling(self) -> bool: ...

    def identify(self, ask: Callable[[], lm15.Response]) -> str:
        """Show that the model can be used, and name what really answers. `ask` spends one short call."""

    def count(self, text: str) -> int:
        """The tokens in a text, or a high estimate."""

    def need(self, request: lm15.Request) -> int:
        """The most tokens of the context that a request can take, with no call to the model."""

    def complete(self, request: lm15.Request, write: Write | None = None) -> lm15.Response:
        """One attempt, with no retry. Failures are `ModelError`s. An engine that cannot stream ignores `write`."""


def text_of(parts: Any) -> str:
    """The text of a message's parts, for an engine that reads nothing else."""
    if isinstance(parts, str):
        return parts
    pieces = []
    for part in parts:
        if part.type == "text":
            pieces.append(part.text)
        elif part.type == "tool_call":
            pieces.append(json.dumps({"name": part.name, "args": part.input}, ensure_ascii=False))
        elif part.type == "tool_result":
            pieces.append(text_of(part.content))
        elif part.type != "thinking":
            raise ModelError(f"This model reads only text, and the prompt holds a part of type {part.type}.")
    return "\n".join(pieces)


def turns(request: lm15.Request) -> list[dict[str, Any]]:
    """The request as plain chat messages."""
    system = [{"role": "system", "content": text_of(request.system)}] if request.system else []
    return system + [turn(message.role, message.parts) for message in request.messages]


def turn(role: str, parts: Sequence[Any]) -> dict[str, Any]:
    """Images stand beside the text, as Ollama takes them. The gateway lets none through to a model that cannot see."""
    images = [part.data for part in parts if part.type == "image"]
    text = text_of([part for part in parts if part.type != "image"])
    return {"role": "assistant" if role == "assistant" else "user", "content": text} | (
        {"images": images} if images else {}
    )


def schema_of(request: lm15.Request) -> dict[str, Any] | None:
    """The JSON Schema that the reply has to meet, if any."""
    wanted = request.config.response_format
    return wanted.get("schema", {"type": "object"}) if wanted else None


def reply(
    request: lm15.Request,
    text: str,
    *,
    input_tokens: int,
    output_tokens: int,
    finished: bool = True,
    cached: int = 0,
    logprob: float | None = None,
    openings: Sequence[lm15.TopLogprob] = (),
) -> lm15.Response:
    """`logprob` is the mean over the reply's tokens, and `openings` are the likeliest first tokens."""
    return lm15.Response(
        id=None,
        model=request.model,
        message=lm15.Message.assistant(text),
        finish_reason="stop" if finished else "length",
        usage=lm15.Usage(input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=cached),
        logprobs=None if logprob is None else (lm15.TokenLogprob(text, min(float(logprob), 0.0), top=tuple(openings)),),
    )


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max()
    return shifted - np.log(np.exp(shifted).sum())


def likeliest(logits: np.ndarray, decode: Callable[[list[int]], str]) -> list[lm15.TopLogprob]:
    logprobs = log_softmax(logits)
    best = [token for token in np.argpartition(-logits, OPENINGS)[:OPENINGS].tolist() if np.isfinite(logprobs[token])]
    return [lm15.TopLogprob(decode([token]) or " ", min(float(logprobs[token]), 0.0)) for token in best]


def before_stop(text: str, request: lm15.Request) -> str:
    """The text up to the first of the request's stop strings."""
    for stop in request.config.stop:
        text = text.partition(stop)[0]
    return text


def before_any_stop(begun: str, request: lm15.Request) -> str:
    """The part of an unfinished text that no stop string can take back."""
    stops = request.config.stop
    starts = (len(begun) - size for stop in stops for size in range(1, len(stop)) if begun.endswith(stop[:size]))
    return begun[: min([len(before_stop(begun, request)), *starts])]
