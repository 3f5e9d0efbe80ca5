"""Tools from the operations of one service."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from pydantic import ValidationError

from honed.core.errors import InputError, suggest
from honed.core.progress import log
from honed.core.run import Caller
from honed.core.validation import explain
from honed.signatures.actions import ToolSpec
from honed.tools.errors import InvalidArguments
from honed.tools.openapi.arguments import EVERY_CALL, Arguments
from honed.tools.openapi.document import read_document
from honed.tools.openapi.http import Http
from honed.tools.openapi.operations import METHODS, PLACEHOLDER, Operation, followed, promised, read_operation
from honed.tools.openapi.requests import Request, written
from honed.tools.openapi.security import Security
from honed.tools.policy import Policy
from honed.tools.remote import MAX_REPLY_BYTES, checked_against, checked_url, tool_name
from honed.tools.schemas import checked_schema
from honed.tools.tool import Tool

_TOO_LARGE = f"The reply is larger than the limit of {MAX_REPLY_BYTES // 2**20} MB."
# A TypeError comes from a schema with, say, a number where a list belongs.
_UNUSABLE = (InputError, ValidationError, TypeError, RecursionError)
_ANYONE = Caller("1", tenant="1")


@dataclass(frozen=True)
class Service:
    """The arguments of `openapi`, which explains them."""

    name: str
    source: str | Path
    url: str | None
    keys: str | dict[str, str]
    get_reads: bool
    from_caller: dict[str, str]
    path_slashes: bool
    timeout: float

    def tools(self) -> list[Tool]:
        base, security = self._base(), Security(self.name, self._document, self.keys)
        http = Http(self.name, base, self.timeout)
        tools: dict[str, Tool] = {}
        slots, notes = [], []
        for path, item, method in self._entries:
            try:
                operation = read_operation(self._document, path, item, method)
                slots += operation.slots
                name = tool_name(operation.name, tools)
                tools[name] = self._tool(name, operation, security, base, http)
            except _UNUSABLE as error:
                notes.append(f"{method.upper()} {path} is left out. {_reason(error)}")
                log.warning("%s: %s", self.name, notes[-1])
        if not tools:
            raise InputError(f"{self.name}: the spec has no operation that can be a tool. {''.join(notes[:1])}".strip())
        for name in self.from_caller:
            # A misspelt name would leave the real parameter for a model to fill.
            if not name.startswith(EVERY_CALL) and not any(slot.is_named(name) for slot in slots):
                hint = suggest(name, sorted({slot.name for slot in slots}))
                raise InputError(f'{self.name}: no operation takes "{name}", which the caller should fill. {hint}')
        return list(tools.values())

    @cached_property
    def _document(self) -> dict[str, Any]:
        return read_document(self.source)

    @cached_property
    def _entries(self) -> list[tuple[str, dict[str, Any], str]]:
        return list(self._each_entry())

    def _each_entry(self) -> Iterator[tuple[str, dict[str, Any], str]]:
        for path, item in self._document["paths"].items():
            try:
                item = followed(self._document, item)
            except InputError as error:
                log.warning("%s: %s is left out. %s", self.name, path, error)
            if isinstance(item, dict) and not path.startswith("x-"):
                yield from ((path, item, method) for method in item if method in METHODS)

    def _base(self) -> str:
        if self.url:
            return self.url
        try:
            server = self._document["servers"][0]
            named = PLACEHOLDER.sub(lambda match: str(server["variables"][match[1]]["default"]), server["url"])
        except (LookupError, TypeError):
            named = "/"
        if isinstance(self.source, str):
            try:
                base = urljoin(self.source.partition("?")[0], named)
                if urlsplit(base)[:2] == urlsplit(self.source)[:2]:
                    return checked_url(self.name, base)
            except ValueError:
                pass
        hint = f" The spec names {named[:200]!r}." if "://" in named else ""
        raise InputError(f"{self.name}: add url= to say where calls should go.{hint}")

    def _tool(self, name: str, operation: Operation, security: Security, base: str, http: Http) -> Tool:
        keys = security.keys_for(operation)
        taken = Arguments([slot for slot in operation.slots if not security.fills(slot)], self.from_caller)
        spec = ToolSpec(name=name, description=operation.description, parameters=checked_schema(name, taken.schema()))

        def request_for(arguments: dict[str, Any], caller: Caller) -> Request:
            request = written(operation, taken.values(arguments, caller), self.path_slashes)
            self._check_destination(operation, request)
            return request

        def typed(arguments: dict[str, Any]) -> dict[str, Any]:
            # So that nobody is asked to approve a call that cannot be sent.
            request_for(arguments, _ANYONE)
            return arguments

        def run(arguments: dict[str, Any], caller: Caller) -> Any:
            request = request_for(arguments, caller)
            for scheme, variable in keys:
                scheme.sign(request, variable)
            reply = http.send(operation.method, request.url(base), request.headers, request.content, MAX_REPLY_BYTES)
            # The call itself succeeded, so this is for `checked_result` to report.
            return reply.value() if reply.whole else _TOO_LARGE

        @cache
        def result_schema() -> dict[str, Any]:
            try:
                return promised(self._document, operation)
            except _UNUSABLE:
                return {}

        def checked_result(result: Any) -> Any:
            if result == _TOO_LARGE:
                raise ValueError(_TOO_LARGE)
            return checked_against(result_schema(), result)

        policy = Policy(effect="read") if self.get_reads and operation.method in ("GET", "HEAD") else Policy()
        return Tool(spec, run, policy, typed, checked_result, personal=taken.personal, offered_now=lambda: spec)

    def _check_destination(self, operation: Operation, request: Request) -> None:
        """An id of `export` would turn /orders/{id} into /orders/export, which may have another policy."""
        steps, fixed = unquote(request.path).split("/"), len(PLACEHOLDER.sub("", operation.path))
        for path, _, method in self._entries:
            if method.upper() == operation.method and len(PLACEHOLDER.sub("", path)) > fixed:
                patterns = PLACEHOLDER.sub("?*", re.sub(r"([*?[])", r"[\1]", path)).split("/")
                if len(patterns) == len(steps) and all(map(fnmatchcase, steps, patterns)):
                    raise InvalidArguments(f"With these values the call would reach {path}, another operation.")


def _reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return explain(error)
    return str(error) if isinstance(error, InputError) else "One of its schemas is not valid JSON Schema."
