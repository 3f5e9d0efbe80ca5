"""The adapter for small models: the shortest prompt that works, one call, and a typed value every time.

A lone text output is asked for as plain text. Anything else is asked for under a JSON Schema, which engines enforce
while decoding, so there is no format to explain and no second call to repair a reply.
"""

import json
from functools import lru_cache
from typing import Annotated, Any

import dspy
import pydantic
from dspy import lm15
from dspy.adapters.base import Prompt, user_message
from dspy.adapters.utils import format_field_value
from dspy.clients.requests import build_request, close_object_schemas

from honed.core.files import jsonable

Signature = Any
"""A `dspy.Signature` class."""


class CompactAdapter(dspy.Adapter):
    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: Signature,
        demos: list[dict[str, Any]],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        options = {name: value for name, value in lm_kwargs.items() if name != "tool_choice"}
        if not is_plain(signature):
            schema = _schema(signature, inputs, lm_kwargs.get("tool_choice"))
            options["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "outputs", "schema": schema, "strict": True},
            }
        request = build_request(lm, self.format(signature, demos, inputs), options)
        return [self.parse(signature, lm(request).text or "") for _ in range(lm_kwargs.get("n") or 1)]

    def format(self, signature: Signature, demos: list[dict[str, Any]], inputs: dict[str, Any]) -> Prompt:
        messages = []
        for demo in demos:
            # A small model copies what it is shown, gaps included.
            if all(demo.get(name) is not None for name in signature.output_fields):
                messages.append(user_message(self.format_user_message_content(signature, demo)))
                messages.append(lm15.Message.assistant(self.format_assistant_message_content(signature, demo)))
        inputs = dict(inputs)
        if history := self._get_history_field_name(signature):
            messages += self.format_conversation_history(signature.delete(history), history, inputs)
        messages.append(user_message(self.format_user_message_content(signature, inputs)))
        return Prompt(messages=tuple(messages), system=self.format_system_message(signature))

    def format_system_message(self, signature: Signature) -> str:
        lines = [signature.instructions]
        for name, field in signature.fields.items():
            if meaning := meaning_of(name, field):
                lines.append(f"{_label(name)}: {meaning}")
        return "\n".join(lines)

    def format_user_message_content(self, signature: Signature, inputs: dict[str, Any], *_: Any, **__: Any) -> str:
        given = ((name, field) for name, field in signature.input_fields.items() if inputs.get(name) is not None)
        return "\n".join(f"{_label(name)}: {format_field_value(field, inputs[name])}" for name, field in given) or "-"

    def format_assistant_message_content(
        self, signature: Signature, outputs: dict[str, Any], *_: Any, **__: Any
    ) -> str:
        values = {name: jsonable(outputs[name]) for name in signature.output_fields if name in outputs}
        if is_plain(signature):
            return "".join(map(str, values.values())) or "-"
        return json.dumps(values, ensure_ascii=False)

    def parse(self, signature: Signature, completion: str) -> dict[str, Any]:
        try:
            if is_plain(signature):
                return dict(
                    _outputs(signature).model_validate(dict.fromkeys(signature.output_fields, completion.strip()))
                )
            return dict(_outputs(signature).model_validate_json(completion))
        except pydantic.ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise dspy.AdapterParseError(type(self).__name__, signature, completion, message=problem) from None


def meaning_of(name: str, field: Any) -> str:
    """Its description, if it has more than DSPy's stand-in for one."""
    meaning = field.json_schema_extra.get("desc") or ""
    return "" if meaning == f"${{{name}}}" else meaning


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def is_plain(signature: Signature) -> bool:
    fields = list(signature.output_fields.values())
    return len(fields) == 1 and fields[0].annotation is str and not fields[0].metadata


@lru_cache(maxsize=256)
def _outputs(signature: Any) -> type[pydantic.BaseModel]:
    """The output fields as one model, with their constraints, such as `le=5`, which DSPy itself leaves unchecked."""
    fields: dict[str, Any] = {
        name: Annotated[field.annotation, *field.metadata, pydantic.Field()]
        for name, field in signature.output_fields.items()
    }
    return pydantic.create_model("Outputs", **fields)


def _schema(signature: Signature, inputs: dict[str, Any], tool_choice: Any) -> dict[str, Any]:
    schema = _outputs(signature).model_json_schema()
    for name, field in signature.output_fields.items():
        if field.annotation is dspy.Reasoning:
            schema["properties"][name] = {"type": "string"}
            schema["$defs"].pop("Reasoning", None)
        elif field.annotation is dspy.ToolCalls:
            schema["properties"][name] = _one_call(inputs, tool_choice)
            schema["$defs"] = {key: value for key, value in schema["$defs"].items() if not key.startswith("ToolCall")}
    if not schema.get("$defs"):
        schema.pop("$defs", None)
    return close_object_schemas(schema)


def _one_call(inputs: dict[str, Any], tool_choice: Any) -> dict[str, Any]:
    """The schema for a call of one of the offered tools, or of the one that the caller insists on."""
    offered = [item for value in inputs.values() if isinstance(value, list) for item in value]
    required = tool_choice.get("function", {}).get("name") if isinstance(tool_choice, dict) else None
    calls = [
        {
            "type": "object",
            "properties": {"name": {"const": tool.name}, "args": {"type": "object", "properties": tool.args}},
        }
        for tool in offered
        if isinstance(tool, dspy.Tool) and required in (None, tool.name)
    ]
    one = {"type": "array", "items": {"anyOf": calls}, "minItems": 1, "maxItems": 1}
    return {"type": "object", "properties": {"tool_calls": one}}
