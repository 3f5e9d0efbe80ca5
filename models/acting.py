"""The adapter for an agent's step: native function calling where the model has it, and otherwise a schema."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import dspy
import pydantic
from dspy import lm15
from dspy._vendor.lm15.serde import message_from_dict, message_to_dict
from dspy.adapters.base import Prompt
from dspy.clients.requests import build_request

from honed.core.files import digest
from honed.signatures.actions import Call, Step, ToolSpec, Turn
from honed.signatures.schemas import enforceable

MOST_CALLS = 8
"""In one schema-constrained step. A small model would otherwise repeat itself until it ran out of tokens."""
_DEEPEST = 64


def is_acting(signature: Any) -> bool:
    """Whether it takes `tools` and gives `calls`, as the signatures in `honed.signatures.acting` do."""
    tools, calls = signature.input_fields.get("tools"), signature.output_fields.get("calls")
    return bool(tools and calls and tools.annotation == list[ToolSpec] and calls.annotation == list[Call])


def in_words(inputs: dict[str, Any]) -> dict[str, Any]:
    """A step's inputs as text, for a prompt about the step in which no tool can be called."""
    lines = {
        "history": [f"{turn.role}: {_json(turn.content)}" for turn in inputs.get("history") or ()],
        "tools": [_json(each.model_dump()) for each in inputs["tools"]],
        "steps": [f"{step.action} -> {_json(_result(step))}" for step in inputs.get("steps") or ()],
    }
    given = inputs | {name: "\n".join(each) for name, each in lines.items()}
    return {name: value for name, value in given.items() if value}


class _Choice(pydantic.BaseModel):
    thought: str = ""
    calls: list[Call] = []
    answer: str = ""


class ActingAdapter(dspy.Adapter):
    def __init__(self, native: bool) -> None:
        super().__init__()
        self._native = native

    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: Any,
        demos: list[dict[str, Any]],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        tools, native = inputs["tools"], self._native and lm.supports_function_calling
        options = {name: value for name, value in lm_kwargs.items() if name != "tool_choice"}
        must_call = lm_kwargs.get("tool_choice") == "required"
        system = [signature.instructions, *_examples(demos)]
        if not native:
            system += _briefing(signature, tools)
            if lm.supports_response_schema:
                wanted = {"name": "step", "schema": _schema(signature, tools, must_call), "strict": False}
                options["response_format"] = {"type": "json_schema", "json_schema": wanted}
        # Providers refuse earlier calls in a request that offers no tools.
        messages = tuple(_messages(inputs, native and bool(tools)))
        request = build_request(lm, Prompt(messages=messages, system="\n\n".join(system)), options)
        if native and tools:
            offered = (lm15.FunctionTool(_wire(each.name), each.description or None, each.parameters) for each in tools)
            config = replace(request.config, tool_choice=lm15.ToolChoice("required")) if must_call else request.config
            request = replace(request, tools=tuple(offered), config=config)
        response = _sound(signature, lm(request))
        if native:
            names = {_wire(each.name): each.name for each in tools}
            calls = [Call(name=names.get(each.name, each.name), arguments=each.input) for each in response.tool_calls]
            text = "".join(part.text for part in response.message.parts if part.type == "text").strip()
            choice = _Choice(thought=text, calls=calls) if calls else _Choice(answer=text)
        else:
            choice = _parsed(signature, response.text or "")
        outputs = {name: getattr(choice, name) for name in signature.output_fields}
        return [outputs | ({"provider_state": message_to_dict(response.message)} if native and choice.calls else {})]


def _sound(signature: Any, response: lm15.Response) -> lm15.Response:
    """The reply without what no later prompt or journal could hold: half a character, or endless nesting."""
    said = message_to_dict(response.message)
    level: list[Any] = [said]
    for _ in range(_DEEPEST):
        level = [
            inner
            for each in level
            if isinstance(each, dict | list)
            for inner in (each.values() if isinstance(each, dict) else each)
        ]
    if level:
        raise dspy.AdapterParseError("ActingAdapter", signature, "", message="The arguments are nested too deeply.")
    return replace(response, message=message_from_dict(json.loads(_json(said).encode(errors="replace"))))


def _wire(name: str) -> str:
    """A name that every provider takes. They refuse dots, for one."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if plain == name and 0 < len(name) <= 64 else f"{plain[:58]}_{digest(name)[:4]}"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _result(step: Step) -> str:
    seen = step.observation
    return "" if seen is None else seen.text if seen.succeeded else f"Error ({seen.status}): {seen.text}"


def _examples(demos: Sequence[Any]) -> Iterator[str]:
    """As text in the system prompt. As turns, a model would take their facts for this user's."""
    for demo in (each for each in demos if each.get("calls") is not None):
        steps = [Step.model_validate(each) for each in demo.get("steps") or ()]
        calls = ", ".join(str(Call.model_validate(each)) for each in demo["calls"])
        lines = [
            "An example from another conversation:",
            *(f"Earlier: {_json(Turn.model_validate(each).model_dump())}" for each in demo.get("history") or ()),
            f"Request: {_json(demo['request'])}",
            *(f"Called: {step.action} -> {_json(_result(step))}" for step in steps),
            f"Next, call: {calls}" if calls else f"Next, no call. {demo.get('answer') or ''}".strip(),
        ]
        yield "\n".join(lines)


def _briefing(signature: Any, tools: Sequence[ToolSpec]) -> list[str]:
    shapes = {
        "thought": '"thought": a short reason',
        "calls": '"calls": a list of {"name", "arguments"}, which may be empty',
        "answer": '"answer": your reply to the user if there are no calls',
    }
    listed = "\n".join(_json(each.model_dump()) for each in tools) or "none"
    return [f"Tools:\n{listed}", f"Reply in JSON, with {'; '.join(shapes[name] for name in signature.output_fields)}."]


def _schema(signature: Any, tools: Sequence[ToolSpec], must_call: bool) -> dict[str, Any]:
    def closed(**properties: Any) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    calls: dict[str, Any] = {"type": "array", "minItems": int(must_call), "maxItems": MOST_CALLS if tools else 0}
    if tools:
        arguments = (enforceable({"type": "object", "properties": {}} | each.parameters) for each in tools)
        one = [closed(name={"const": each.name}, arguments=given) for each, given in zip(tools, arguments, strict=True)]
        calls["items"] = {"anyOf": one}
    fields = {"thought": {"type": "string"}, "calls": calls, "answer": {"type": "string"}}
    return closed(**{name: fields[name] for name in signature.output_fields})


def _messages(inputs: dict[str, Any], native: bool) -> Iterator[lm15.Message]:
    for turn in (each for each in inputs.get("history") or () if each.content.strip()):
        # A stored conversation is data, so not even its system turns speak with the system's voice.
        yield (lm15.Message.assistant if turn.role == "assistant" else lm15.Message.user)(turn.content)
    yield lm15.Message.user(inputs["request"].strip() or "-")
    for _, together in itertools.groupby(inputs.get("steps") or (), key=lambda step: step.turn):
        steps = list(together)
        if native:
            yield from _native_turn(steps)
        else:
            calls = [step.action.model_dump() for step in steps]
            yield lm15.Message.assistant(_json({"thought": steps[0].thought, "calls": calls, "answer": ""}))
            yield lm15.Message.user("\n".join(f"{step.action.name} returned: {_json(_result(step))}" for step in steps))
    if inputs.get("correction"):
        yield lm15.Message.user(inputs["correction"])


def _native_turn(steps: Sequence[Step]) -> Iterator[lm15.Message]:
    """The provider's own message where it was kept, since some insist on getting their reasoning back."""
    said = message_from_dict(steps[0].provider_state) if steps[0].provider_state else None
    if said is None or sum(part.type == "tool_call" for part in said.parts) != len(steps):
        calls = (
            lm15.ToolCallPart(f"call{step.turn:03}{at:02}", _wire(step.action.name), step.action.arguments)
            for at, step in enumerate(steps)
        )
        said = lm15.Message("assistant", tuple(calls))
    yield said
    made = [part for part in said.parts if part.type == "tool_call"]
    results = (
        lm15.tool_result(part.id, _result(step) or "-", name=part.name, is_error=not step.succeeded)
        for part, step in zip(made, steps, strict=True)
    )
    yield lm15.Message.tool(list(results))


def _parsed(signature: Any, text: str) -> _Choice:
    try:
        return _Choice.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
    except pydantic.ValidationError as error:
        raise dspy.AdapterParseError("ActingAdapter", signature, text, message=error.errors()[0]["msg"]) from None
