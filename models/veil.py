"""Keeping personal data from a remote model: hidden in the request, and put back in the reply.

A veil is worked out from its request alone, so nothing is kept between calls. Values are numbered in the order that
they are found, so a conversation that grows keeps its placeholders, and with them the provider's cached prefix.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from dspy import lm15
from dspy._vendor.lm15.serde import request_to_dict

from honed.models.finder import Finder
from honed.models.placeholders import Placeholders

Change = Callable[[str, str], str]
"""From a text, and the key that it stands under if any, to the text that takes its place."""

_VALUES = ("enum", "const", "default", "examples", "description")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")


class Veil:
    def __init__(self, request: lm15.Request, finder: Finder, rules: str = "") -> None:
        """The `rules` are added later and not hidden, but no placeholder may look like a part of them."""
        found: list[tuple[str, str]] = []

        def note(text: str, key: str) -> str:
            found.extend(finder.values(text))
            # A key can be the cue, as in {"passport": "X1234567"}.
            found.extend(each for each in (finder.values(f"{key}: {text}") if key else ()) if each[0] in text)
            return text

        # A model's own reasoning holds the placeholders of the step before, which are neither data nor taken.
        visible = _request(request, note, thought=lambda part: None)
        self._placeholders = Placeholders(found, rules + json.dumps(request_to_dict(visible)) if found else "")
        self.request = _request(request, self._hide, self._thought) if found else request
        """As it is to be sent."""

    def restore(self, response: lm15.Response) -> lm15.Response:
        """Reasoning keeps its placeholders, since providers sign it and want it back unchanged."""
        if not self._placeholders:
            return response
        message = _message(response.message, lambda text, _: self._placeholders.restore(text), lambda part: part)
        return replace(response, message=message)

    def restore_begun(self, text: str) -> str:
        return self._placeholders.restore_begun(text) if self._placeholders else text

    def _hide(self, text: str, key: str) -> str:
        return self._placeholders.hide(text)

    def _thought(self, part: Any) -> Any:
        """Signed reasoning cannot be edited, so if it has a real value it is left out."""
        if (text := self._placeholders.hide(part.text)) == part.text:
            return part
        return None if part.continuation else replace(part, text=text)


def hidden(text: str, finder: Finder) -> str:
    """A text for which nothing has to be put back."""
    return Placeholders(found, text).hide(text) if (found := finder.values(text)) else text


def _request(request: lm15.Request, change: Change, thought: Callable[[Any], Any]) -> lm15.Request:
    """The request with each text changed. What stays the same from step to step comes first."""
    config, system = request.config, request.system
    tools = tuple(
        replace(each, description=_data(each.description, change), parameters=_schema(each.parameters, change))
        if each.type == "function"
        else each
        for each in request.tools
    )
    config = replace(config, response_format=_schema(config.response_format, change))
    system = system and (change(system, "") if isinstance(system, str) else tuple(_parts(system, change, thought)))
    messages = tuple(_message(each, change, thought) for each in request.messages)
    return replace(request, system=system, messages=messages, tools=tools, config=config)


def _message(message: lm15.Message, change: Change, thought: Callable[[Any], Any]) -> lm15.Message:
    return replace(message, parts=tuple(_parts(message.parts, change, thought)) or (lm15.TextPart("-"),))


def _parts(parts: Any, change: Change, thought: Callable[[Any], Any]) -> Iterator[Any]:
    for part in parts:
        if part.type == "thinking":
            yield from filter(None, [thought(part)])
        elif part.type == "tool_result":
            yield replace(part, content=tuple(_parts(part.content, change, thought)))
        else:
            names = (name for name in ("text", "input", "value", "title") if hasattr(part, name))
            yield replace(part, **{name: _data(getattr(part, name), change) for name in names})


def _data(value: Any, change: Change, key: str = "") -> Any:
    if isinstance(value, dict):
        return {change(name, ""): _data(inner, change, name) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_data(inner, change, key) for inner in value]
    if value is None or isinstance(value, bool):
        return value
    # A card's number may have been passed as a number.
    text = change(str(value), key)
    return value if text == str(value) else text


def _schema(schema: Any, change: Change) -> Any:
    """Only the values in it. The names of its properties are the program's own, and the reply has to have them."""
    if isinstance(schema, list):
        return [_schema(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    changed = {}
    for word, inner in schema.items():
        if word in _VALUES:
            changed[word] = _data(inner, change)
        elif word in _NAMED_SCHEMAS and isinstance(inner, dict):
            changed[word] = {key: _schema(each, change) for key, each in inner.items()}
        else:
            changed[word] = _schema(inner, change)
    return changed
