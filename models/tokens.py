"""Counting tokens for a remote model, whose tokenizer is not at hand. The estimate errs on the high side."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any

from dspy import lm15
from dspy._vendor.lm15.serde import request_to_dict

from honed.models.media import IMAGE_TOKENS, images_in, without_pixels

# Many tokenizers take digits one at a time. A space joins the word after it, but not a digit or another space.
_ASCII = re.compile(r" ?\b(?:[A-Z]?[a-z]{1,4}|[A-Z]{1,2})|[a-z]{1,3}| ?[!-/:-@\[-`{-~]| {1,4}|[\x00-\x7f]")
_TURN = 8
"""The marks that a chat template puts around a message."""
_PREAMBLE = 32
"""What a template adds once, such as the date."""
_TOOLS = 350
"""The words in which a provider explains tools to its model. Anthropic's take about this many."""
_MOST_IMAGE, _MOST_MINI_IMAGE = 4 * IMAGE_TOKENS, 50_000
"""What an image of the gateway's size may be billed as. gpt-4o-mini charges 33 times the tokens that it reads."""


def estimate(text: str) -> int:
    rest, count = _ASCII.subn("", text)
    # A small vocabulary spells other scripts almost byte by byte.
    return math.ceil(1.04 * count + 0.875 * len(rest.encode(errors="replace")))


def estimated_need(request: lm15.Request, *, schema: bool) -> int:
    """The prompt and the longest reply. With `schema`, the provider writes the reply's schema into the prompt."""
    turns = [request.system or "", *(message.parts for message in request.messages)]
    prompt = _PREAMBLE + sum(_TURN + _parts(each) for each in turns)
    if request.tools:
        prompt += _TOOLS + sum(_TURN + _data([tool.name, tool.description, tool.parameters]) for tool in request.tools)
    if schema and request.config.response_format:
        prompt += _data(request.config.response_format)
    return prompt + (request.config.max_tokens or 0)


def most_tokens(request: lm15.Request) -> int:
    """An upper bound, for money: no token is shorter than a byte."""
    images = len(images_in(request)) * (_MOST_MINI_IMAGE if "4o-mini" in request.model else _MOST_IMAGE)
    return images + len(json.dumps(request_to_dict(without_pixels(request)), ensure_ascii=False).encode())


def _data(value: Any) -> int:
    return estimate(json.dumps(value, ensure_ascii=False))


def _parts(parts: str | Iterable[Any]) -> int:
    return estimate(parts) if isinstance(parts, str) else sum(map(_part, parts))


def _part(part: Any) -> int:
    if part.type == "tool_call":
        return _TURN + _data([part.name, part.input])
    if part.type == "tool_result":
        return _TURN + _parts(part.content)
    if part.type == "data":
        return _data(part.value)
    return estimate(part.text or "") if hasattr(part, "text") else IMAGE_TOKENS
