"""Filling in the arguments of a tool that has been chosen."""

import json
from collections.abc import Sequence
from typing import Any

import dspy

from honed.programs.acting.following import following
from honed.programs.acting.grounding import form_for
from honed.programs.base import Stage
from honed.signatures.acting import FILL_DEMOS, FILL_WORDINGS, FillArguments
from honed.signatures.actions import Call, ToolSpec
from honed.signatures.schemas import kinds, plain


class Filler(Stage):
    """The model chooses each value from those that the request mentions. Where there is no choice, it is not asked."""

    def __init__(self) -> None:
        self.fill = dspy.Predict(FillArguments)
        self.fill.demos = [dspy.Example(demo) for demo in FILL_DEMOS]
        self.fill.own_format = self.fill.spare = True
        self.fill.wordings = FILL_WORDINGS

    def forward(
        self, tool: ToolSpec, request: str, context: str = "", earlier: Sequence[Call] = (), part: str | None = None
    ) -> dspy.Prediction:
        """`earlier` are the calls already made for this request, and `part` is its stretch about this tool."""
        form, filled = form_for(tool, request, context), {}
        if part and not (narrower := form_for(tool, part)).missing:
            form = narrower
        last = next((call.arguments for call in reversed(earlier) if call.name == tool.name), None)
        if earlier and not form.missing:
            form = following(form, [call.arguments for call in earlier], last)
        if form.asked and not form.missing:
            schema = {"name": "arguments", "schema": form.schema, "strict": False}
            reply = self.fill(
                function=_described(tool, form.asked),
                context=(context or None) if form.request == request else None,
                request=form.request,
                config={"response_format": {"type": "json_schema", "json_schema": schema}},
            )
            filled = {name: value for name, value in _parsed(reply.arguments).items() if name in form.asked}
        return dspy.Prediction(call=Call(name=tool.name, arguments=form.arguments(filled)), missing=form.missing)


def _described(tool: ToolSpec, asked: dict[str, Any]) -> str:
    lines = [f"{tool.name}: {tool.description}"]
    for name in asked:
        schema = plain(tool.properties[name])
        choices = f" One of: {', '.join(map(str, schema['enum']))}." if "enum" in schema else ""
        lines.append(f"- {name} ({'/'.join(sorted(kinds(schema))) or 'any'}): {schema.get('description', '')}{choices}")
    return "\n".join(lines)


def _parsed(text: str) -> dict[str, Any]:
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise dspy.AdapterParseError("Filler", FillArguments, text, message="The arguments are not a JSON object.")
    return arguments
