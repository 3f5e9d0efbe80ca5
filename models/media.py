"""The images and other media in a request."""

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from dspy import lm15

IMAGE_TOKENS = 1600
"""The most of a context that an image of the gateway's size takes, and about what other media do."""

_KINDS = ("image", "audio", "video", "document", "binary")


def media_in(request: lm15.Request) -> list[Any]:
    def within(parts: Sequence[Any]) -> Iterator[Any]:
        for part in parts:
            yield from within(part.content) if part.type == "tool_result" else [part] * (part.type in _KINDS)

    system = () if isinstance(request.system, str | None) else request.system
    return [*within(system), *(part for message in request.messages for part in within(message.parts))]


def images_in(request: lm15.Request) -> list[Any]:
    return [part for part in media_in(request) if part.type == "image"]


def with_images(request: lm15.Request, change: Callable[[Any], Any]) -> lm15.Request:
    """With each image in its messages replaced by the part that `change` gives."""

    def changed(part: Any) -> Any:
        if part.type == "tool_result":
            return replace(part, content=tuple(map(changed, part.content)))
        return change(part) if part.type == "image" else part

    if not images_in(request):
        return request
    return replace(request, messages=tuple(replace(m, parts=tuple(map(changed, m.parts))) for m in request.messages))


def without_pixels(request: lm15.Request) -> lm15.Request:
    """For events, keys and counts: each image is a line that tells it from any other."""

    def named(part: Any) -> Any:
        return lm15.TextPart(f"[image {hashlib.blake2b((part.data or '').encode(), digest_size=12).hexdigest()}]")

    return with_images(request, named)


def image_part(media_type: str, data: bytes) -> lm15.ImagePart:
    return lm15.ImagePart(media_type=media_type, data=base64.b64encode(data).decode())
