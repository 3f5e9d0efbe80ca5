"""What an MCP server offers, as tools and plain values."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from mcp import ClientSession, types
from mcp.shared.exceptions import MCPError

from honed.core.errors import InputError
from honed.core.progress import log
from honed.core.run import Caller
from honed.signatures.actions import ToolSpec
from honed.tools.errors import OutcomeUnknown, ToolError
from honed.tools.mcp.connection import Connection
from honed.tools.policy import Policy
from honed.tools.remote import checked_against, excerpt, tool_name
from honed.tools.schemas import checked_schema, inlined
from honed.tools.tool import Tool

T = TypeVar("T")

MAX_PAGES = 1000
MAX_LISTED = 10_000

_TEXT = {"type": "string"}


class Offer:
    def __init__(self, connection: Connection) -> None:
        self.connection, self._name = connection, connection.name

    def tools(self) -> list[Tool]:
        try:
            listed = self._listed("tools", "tools")
            extras = self._resource_tools() if self.list_resources() else []
            extras += self._prompt_tools() if self.list_prompts() else []
        except (ToolError, ConnectionError) as error:
            raise InputError(f"The tools of the MCP server {self._name} cannot be listed. {error}") from None
        tools: dict[str, Tool] = {}
        for each in _by_name(listed).values():
            name = tool_name(each.name, tools)
            try:
                tools[name] = self._tool(name, each)
            except InputError as error:
                log.warning("%s: %s It is left out.", self._name, error)
        for method, description, properties in extras:
            name = tool_name(method.__name__, tools)
            tools[name] = _read_tool(name, method, description, properties)
        return list(tools.values())

    def list_resources(self) -> list[dict[str, Any]]:
        listed = self._listed("resources", "resources") + self._listed("resources", "resource_templates")
        shown = {"name", "uri", "uri_template", "description", "mime_type"}
        return [_shown(each, shown) for each in listed]

    def read_resource(self, uri: str) -> str:
        result = self.connection.look_up(lambda session: session.read_resource(uri, allow_input_required=True))
        return _text(self._finished(result).contents)

    def list_prompts(self) -> list[dict[str, Any]]:
        return [_shown(each, {"name", "description", "arguments"}) for each in self._listed("prompts", "prompts")]

    def get_prompt(self, name: str, arguments: Mapping[str, Any] | None = None) -> list[dict[str, str]]:
        texts = {key: each if isinstance(each, str) else json.dumps(each) for key, each in (arguments or {}).items()}
        result = self.connection.look_up(lambda session: session.get_prompt(name, texts, allow_input_required=True))
        return [{"role": each.role, "content": _text([each.content])} for each in self._finished(result).messages]

    # These name no resource and no prompt, so that a compiled program stays valid when the lists change.
    def _resource_tools(self) -> list[tuple[Callable[..., Any], str, dict[str, Any]]]:
        return [
            (self.list_resources, f"List the documents and data that can be read from {self._name}.", {}),
            (self.read_resource, f"Read from {self._name} by a listed uri, or a filled uri_template.", {"uri": _TEXT}),
        ]

    def _prompt_tools(self) -> list[tuple[Callable[..., Any], str, dict[str, Any]]]:
        properties = {"name": _TEXT, "arguments": {"type": "object"}}
        return [
            (self.list_prompts, f"List the prompts of {self._name}, with their arguments.", {}),
            (self.get_prompt, f"Get a prompt of {self._name}, filled with its arguments.", properties),
        ]

    def _tool(self, name: str, listed: types.Tool) -> Tool:
        promised = _promised(listed)

        def run(arguments: dict[str, Any], caller: Caller) -> Any:
            # Client.call_tool would send a call again after some replies. The session never does.
            reply = self.connection.send(
                lambda session: session.call_tool(listed.name, arguments, allow_input_required=True)
            )
            return _value(self._finished(reply), listed)

        def offered_now() -> ToolSpec | None:
            current = _by_name(self._listed("tools", "tools")).get(listed.name)
            try:
                return _spec(name, current) if current else None
            except InputError:
                return None

        return Tool(
            _spec(name, listed), run, checked_result=partial(checked_against, promised), offered_now=offered_now
        )

    def _listed(self, capability: str, kind: str) -> list[Any]:
        async def pages(session: ClientSession) -> list[Any]:
            if getattr(session.server_capabilities, capability, None) is None:
                return []
            try:
                return await self._all_pages(getattr(session, f"list_{kind}"), kind)
            except MCPError as error:
                # Many servers that have resources lack the method that lists templates.
                if error.code == types.METHOD_NOT_FOUND and kind != "tools":
                    return []
                raise

        return self.connection.look_up(pages)

    async def _all_pages(self, fetch: Callable[..., Awaitable[Any]], kind: str) -> list[Any]:
        items: list[Any] = []
        cursor = None
        for _ in range(MAX_PAGES):
            page = await fetch(params=types.PaginatedRequestParams(cursor=cursor) if cursor else None)
            items += getattr(page, kind)
            if len(items) > MAX_LISTED:
                break
            if not (cursor := page.next_cursor):
                return items
        if kind == "tools":
            raise ToolError(f"{self._name} lists more than the limit of {MAX_LISTED:,} tools or {MAX_PAGES:,} pages.")
        return items[:MAX_LISTED]

    def _finished(self, result: T | types.InputRequiredResult) -> T:
        if not isinstance(result, types.InputRequiredResult):
            return result
        if result.input_requests:
            raise ToolError(f"{self._name} asked for sampling, elicitation or roots, which a server is not given.")
        raise OutcomeUnknown(f"{self._name} did not finish, and asked for the call to be sent again.")


def _by_name(listed: list[types.Tool]) -> dict[str, types.Tool]:
    return {each.name: each for each in listed}


def _spec(name: str, listed: types.Tool) -> ToolSpec:
    parameters = {"type": "object", "properties": {}} | checked_schema(name, listed.input_schema)
    return ToolSpec(name=name, description=" ".join((listed.description or "").split()), parameters=parameters)


def _read_tool(name: str, method: Callable[..., Any], description: str, properties: dict[str, Any]) -> Tool:
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    spec = ToolSpec(name=name, description=description, parameters=parameters)
    return Tool(spec, lambda arguments, caller: method(**arguments), Policy(effect="read"))


def _promised(listed: types.Tool) -> dict[str, Any]:
    """The schema of what `_value` returns."""
    try:
        schema = inlined(listed.output_schema or {})
    except InputError:
        return {}
    return schema["properties"]["result"] if _only_result(schema.get("properties")) else schema


def _value(result: types.CallToolResult, listed: types.Tool) -> Any:
    structured = result.structured_content
    if result.is_error:
        said = _text(result.content) or ("" if structured is None else json.dumps(structured))
        raise ToolError(excerpt(said, 4000) or "It failed, and gave no reason.")
    if structured is None:
        return _text(result.content)
    wrapped = listed.output_schema is None or _only_result(listed.output_schema.get("properties"))
    return structured["result"] if wrapped and _only_result(structured) else structured


def _only_result(value: Any) -> bool:
    """The SDK wraps whatever is not an object as `{"result": ...}`."""
    return isinstance(value, dict) and list(value) == ["result"]


def _shown(item: Any, fields: set[str]) -> dict[str, Any]:
    dumped = item.model_dump(mode="json", include=fields, exclude_none=True)
    return {key: value for key, value in dumped.items() if value}


def _text(parts: Iterable[Any]) -> str:
    def told(part: Any) -> str:
        part = getattr(part, "resource", part)
        if isinstance(text := getattr(part, "text", None), str):
            return text
        facts = (getattr(part, "type", "binary"), getattr(part, "mime_type", None), getattr(part, "uri", None))
        return f"[{', '.join(str(fact)[:300] for fact in facts if fact)}]"

    return "\n".join(told(part) for part in parts)
