"""Writing values into a request, so that none of them can change where it goes."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from honed.tools.errors import InvalidArguments
from honed.tools.openapi.operations import FORM, PLACEHOLDER, Operation, Slot

MAX_PATH_VALUE = 2000

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


@dataclass
class Request:
    path: str
    query: list[tuple[str, str]] = field(default_factory=list)
    """Percent-encoded, as the path is."""
    headers: dict[str, str] = field(default_factory=dict)
    content: bytes | None = None

    def url(self, base: str) -> str:
        return base.rstrip("/") + self.path + (f"?{_joined(self.query)}" if self.query else "")


def written(operation: Operation, values: Iterable[tuple[Slot, Any]], slashes: bool) -> Request:
    request, in_path = Request(""), {}
    body: list[tuple[Slot, Any]] = []
    for slot, value in values:
        if slot.place == "path":
            in_path[slot.name] = _in_path(slot, value, slashes)
        elif slot.place in ("body", "whole body"):
            body.append((slot, value))
        elif value is not None and slot.place == "query":
            request.query += _pairs(slot, value)
        elif value is not None and slot.place == "header":
            request.headers[slot.name] = _in_header(slot, value)
    # Some specs tell apart the operations of one path by a fragment.
    pieces = PLACEHOLDER.split(operation.path.partition("#")[0])
    request.path = "".join(
        in_path[piece] if index % 2 else quote(piece, safe="/%:@!$&'()*+,;=") for index, piece in enumerate(pieces)
    )
    if {".", ".."} & set(request.path.split("/")):
        raise InvalidArguments('A part of the path cannot be "." or "..".')
    if operation.media and (body or operation.body_required):
        request.headers["Content-Type"] = operation.media
        request.content = (_form(body) if operation.media == FORM else _json(body)).encode()
    return request


def encoded(value: Any) -> str:
    return quote(_text(value), safe="", errors="replace")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _items(slot: Slot, value: Any) -> list[list[str]]:
    """Each item of a list alone, each key of an object with its value, or else the one value."""
    if isinstance(value, dict) and slot.style != "json":
        return [[key, _text(each)] for key, each in value.items() if each is not None]
    if isinstance(value, list) and slot.style != "json":
        return [[_text(each)] for each in value if each is not None]
    return [[json.dumps(value, separators=(",", ":")) if slot.style == "json" else _text(value)]]


def _in_path(slot: Slot, value: Any, slashes: bool) -> str:
    items = _items(slot, value)
    text = "".join(part for item in items for part in item)
    if value is None or not 0 < len(text) <= MAX_PATH_VALUE:
        raise InvalidArguments(f"{slot.name} needs from 1 to {MAX_PATH_VALUE:,} characters.")
    # Encoding is not enough: many servers, FastAPI among them, decode %2F before they choose the endpoint.
    steps = re.split(r"[/\\]", text)
    if len(steps) > 1 and not slashes:
        raise InvalidArguments(f"{slot.name} cannot hold a slash.")
    if any(step.partition(";")[0].strip() in (".", "..") for step in steps):
        raise InvalidArguments(f'{slot.name} cannot be "." or "..".')
    parts = [("=" if slot.explode else ",").join(map(encoded, item)) for item in items]
    if slot.style == "label":
        return "." + ("." if slot.explode else ",").join(parts)
    if slot.style == "matrix":
        lead = ";" if slot.explode and isinstance(value, dict) else f";{encoded(slot.name)}="
        return lead + (lead if slot.explode else ",").join(parts)
    return ",".join(parts)


def _in_header(slot: Slot, value: Any) -> str:
    text = ",".join(("=" if slot.explode else ",").join(item) for item in _items(slot, value))
    if not (text.isascii() and text.isprintable()) or text != text.strip():
        raise InvalidArguments(f"{slot.name} has to be one line of ASCII text, with no space at either end.")
    return text


def _pairs(slot: Slot, value: Any) -> list[tuple[str, str]]:
    if slot.style == "deepObject":
        return _deep(slot.name, value)
    name, items = encoded(slot.name), [[encoded(part) for part in item] for item in _items(slot, value)]
    if slot.explode:
        return [(item[0] if len(item) == 2 else name, item[-1]) for item in items]
    return [(name, _DELIMITERS.get(slot.style, ",").join(part for item in items for part in item))] if items else []


def _deep(name: str, value: Any) -> list[tuple[str, str]]:
    if isinstance(value, dict | list):
        inner = value.items() if isinstance(value, dict) else enumerate(value)
        return [pair for key, each in inner for pair in _deep(f"{name}[{key}]", each)]
    return [] if value is None else [(encoded(name), encoded(value))]


def _joined(pairs: Iterable[tuple[str, str]]) -> str:
    return "&".join(f"{name}={value}" for name, value in pairs)


def _form(body: list[tuple[Slot, Any]]) -> str:
    return _joined(pair for slot, value in body if value is not None for pair in _pairs(slot, value))


def _json(body: list[tuple[Slot, Any]]) -> str:
    whole = [value for slot, value in body if slot.place == "whole body"]
    return json.dumps(whole[0] if whole else {slot.name: value for slot, value in body})
