"""The shapes of labelled files for `agent` and `tool_call`: a request, and the calls that it should lead to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from honed.core.errors import suggest
from honed.data.cells import caller_in, cell, history_in, parsed, typed_list
from honed.data.rows import Row, as_text, text_in, texts_in
from honed.data.shapes import CALLER, Shape
from honed.data.tables import Columns, Line
from honed.signatures.actions import ToolSpec
from honed.signatures.schemas import mended, plain

_NO_CALL = ("", "none", "-")
_NAME = re.compile(r"[\w.\-/:]+")


class Requests(Shape):
    """Tool calling: each row brings its own tools."""

    needs = Columns(["request", "tools", "expected"], ["history", "category"])

    def row(self, line: Line) -> Row:
        inputs = _inputs(line) | {"tools": typed_list(line, "tools", ToolSpec)}
        expected = _expected(line, [each["name"] for each in inputs["tools"]])
        group = expected[0]["name"] if expected else None
        return Row(
            inputs,
            {"expected": expected},
            group,
            as_text(line.values.get("category")) or ("no call", "one call", "several calls")[min(len(expected), 2)],
        )


@dataclass(frozen=True, kw_only=True)
class Tasks(Shape):
    """An agent's rows. Each may also give accepted answers, the caller, and what tools return."""

    tools: Mapping[str, ToolSpec]

    needs = Columns(
        ["request", "expected"],
        ["history", "answers", "results", *CALLER, "category"],
        {"answers": ["answer"], "roles": ["role"]},
    )

    def row(self, line: Line) -> Row:
        expected = _expected(line, [*self.tools])
        for call in expected:
            known = self.tools[call["name"]].properties
            for name in call.get("arguments", {}).keys() - known.keys():
                raise line.error(f'{call["name"]} has no argument "{name}". {suggest(name, known)}')
            if "arguments" in call:
                _require_listed(line, known, call["arguments"])
                call["arguments"] = {name: _typed_as(known[name], each) for name, each in call["arguments"].items()}
        labels: dict[str, Any] = {"expected": expected, "answers": texts_in(line, "answers")}
        results = self._results(line)
        if failing := [each["name"] for each in results if each.get("error")]:
            labels["failing"] = failing
        setting = caller_in(line) | {"results": results}
        stratum = as_text(line.values.get("category")) or (expected[0]["name"] if expected else "no call")
        return Row(_inputs(line), labels, None, stratum, setting={k: v for k, v in setting.items() if v})

    def _results(self, line: Line) -> list[dict[str, Any]]:
        given = cell(line, "results") or []
        if isinstance(given, dict):
            given = [given] if "name" in given else [{"name": name, "result": value} for name, value in given.items()]
        for each in given if isinstance(given, list) else [given]:
            if not isinstance(each, dict) or "name" not in each or each.keys().isdisjoint(("result", "error")):
                raise line.error('"results" must be a list such as [{"name": "TOOL", "result": ...}], or with "error".')
            if not isinstance(each.get("arguments", {}), dict):
                raise line.error('"arguments" in "results" must be an object.')
            each["name"] = _known(line, each["name"], [*self.tools])
            if "arguments" in each:
                each["arguments"] = mended(each["arguments"], self.tools[each["name"]].parameters)
        return given


def _inputs(line: Line) -> dict[str, Any]:
    return {"request": text_in(line, "request"), **history_in(line)}


def _expected(line: Line, tools: list[str]) -> list[dict[str, Any]]:
    """Calls with a list of accepted values for each argument. A bare name, or a bare value, is short for that."""
    if "expected" not in line.values:
        raise line.error('"expected" is missing. Give an empty list if no tool should be called.')
    given = cell(line, "expected")
    if isinstance(given, str):
        given = [] if given.lower() in _NO_CALL else re.split(r"\s*[,;|\n]\s*", given)
    calls: list[dict[str, Any]] = []
    for each in given if isinstance(given, list) else [] if given is None else [given]:
        call = {"name": each} if isinstance(each, str) and _NAME.fullmatch(each) else each
        if not isinstance(call, dict) or "name" not in call or call.keys() - {"name", "arguments", "id"}:
            raise line.error('"expected" must be tool names, or a list such as [{"name": "TOOL", "arguments": {...}}].')
        calls.append({"name": _known(line, call["name"], tools)})
        if (arguments := parsed(line, "expected", call.get("arguments"))) is not None:
            if not isinstance(arguments, dict):
                raise line.error('"arguments" in "expected" must be an object.')
            calls[-1]["arguments"] = {k: v if isinstance(v, list) else [v] for k, v in arguments.items()}
    return calls


def _require_listed(line: Line, schemas: Mapping[str, Any], arguments: Mapping[str, list[Any]]) -> None:
    """A value outside an argument's choices could never be matched."""
    for name, accepted in arguments.items():
        listed = [str(each).casefold() for each in plain(schemas[name]).get("enum", ())]
        for value in (
            each for each in accepted if listed and each not in ("", None) and str(each).casefold() not in listed
        ):
            raise line.error(f'"{name}" cannot be "{value}". {suggest(str(value), listed)}')


def _typed_as(schema: Any, accepted: list[Any]) -> list[Any]:
    """Accepted values as the executor would pass them: 123 is "123" to an argument that is text."""
    item = schema.get("items", schema) if isinstance(schema, dict) else schema
    return [mended(each, schema if isinstance(each, list) else item) for each in accepted]


def _known(line: Line, name: Any, tools: list[str]) -> str:
    alike = [each for each in tools if each.casefold() == str(name).casefold()]
    if name not in alike and len(alike) != 1:
        raise line.error(f'there is no tool "{name}". {suggest(str(name), tools)}')
    return name if name in alike else alike[0]
