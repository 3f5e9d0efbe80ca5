"""What a served program takes and returns, as JSON and as a chat."""

import inspect
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NotRequired

import dspy
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from honed.app.serving.refusals import Refusal
from honed.core.validation import explain, type_adapter
from honed.data.image_inputs import holds_images, inline_only
from honed.programs.assistant import Assistant
from honed.programs.offered import offered, own_signature
from honed.programs.tool_call import ToolCall
from honed.signatures.actions import Turn

UNANSWERED = "The documents do not answer this."


class Shape:
    def __init__(self, program: dspy.Module) -> None:
        found, own = offered(program), own_signature(program)
        about = own.instructions if own and not isinstance(program, Assistant) else inspect.getdoc(program)
        self.about: str = (about or "").split("\n\n")[0]
        takes, gives = found.inputs, found.outputs
        self.inputs = _fields("Inputs", takes, found.optional, "forbid")
        self.outputs = _fields("Outputs", gives, frozenset(() if own else gives), "allow")
        """For a schema only. A module with no signature of its own may return any of its predictors' fields."""
        self.required = [name for name in takes if name not in found.optional] or list(takes)[:1]
        self.keeps_conversations, self.takes_history = isinstance(program, Assistant), "history" in takes
        self.takes_images = any(map(holds_images, takes.values()))
        self.proposes_calls = isinstance(program, ToolCall)

    def checked(self, given: Any) -> dict[str, Any]:
        """The inputs in the types that the program declares."""
        try:
            return self.inputs.validate_python(given)
        except ValidationError as error:
            if not isinstance(given, dict):
                problem = "The inputs are a JSON object."
            elif unknown := [each["loc"][0] for each in error.errors() if each["type"] == "extra_forbidden"]:
                problem = f'"{str(unknown[0])[:100]}" is not expected.'
            else:
                problem = explain(_as_meant(error, given))
            raise Refusal(422, "bad_input", f"{problem} This program needs: {', '.join(self.required)}.") from None

    def inputs_for(
        self, text: str, history: Sequence[Turn] = (), conversation: str | None = None, **more: Any
    ) -> dict[str, Any]:
        """A chat message as inputs. A stored `conversation` takes the place of `history`, where there can be one."""
        if len(missing := [name for name in self.required if name not in more]) == 1:
            inputs: Any = {missing[0]: text, **more}
        else:
            try:
                inputs = dict(json.loads(text))
            except (ValueError, TypeError, RecursionError):
                needs = ", ".join(self.required)
                raise Refusal(422, "bad_input", f"This program takes {needs}. Send them as a JSON object.") from None
        return self.continuing(inputs, history, conversation)

    def continuing(self, inputs: dict[str, Any], history: Sequence[Turn], conversation: str | None) -> dict[str, Any]:
        earlier = [turn.model_dump() for turn in history]
        if self.keeps_conversations and (conversation or earlier):
            return {**inputs, "conversation": conversation or earlier}
        return {"history": earlier, **inputs} if self.takes_history and earlier else inputs


def said(outputs: Mapping[str, Any]) -> str:
    """Any program's outputs as a chat message."""
    if isinstance(answer := outputs.get("answer"), str):
        return answer or (UNANSWERED if outputs.get("abstained") else "")
    if outputs.keys() == {"intent", "confidence"}:
        return str(outputs["intent"])
    main = [value for name, value in outputs.items() if name != "reasoning"]
    return main[0] if len(main) == 1 and isinstance(main[0], str) else json.dumps(outputs, ensure_ascii=False)


def _as_meant(error: ValidationError, given: Any) -> ValidationError:
    """Of a union's complaints, that of the type which the value came closest to, without the type's name."""
    problems = error.errors()
    closest = max((each for each in problems if each["loc"][0] == problems[0]["loc"][0]), key=lambda p: len(p["loc"]))
    place, inside = [], given
    for part in closest["loc"]:
        with suppress(LookupError, TypeError):
            inside = inside[part]
            place.append(part)
    if closest["type"] == "missing":
        place.append(closest["loc"][-1])
    kind = PydanticCustomError(closest["type"], "{said}", {"said": closest["msg"]})
    return ValidationError.from_exception_data("Inputs", [{"type": kind, "loc": tuple(place), "input": None}])


def _fields(title: str, kinds: Mapping[str, Any], optional: frozenset[str], extra: Any) -> TypeAdapter[Any]:
    """Not a model, whose own attributes would clash with a field called `json` or `schema`."""
    fields = {name: NotRequired[_known(kind)] if name in optional else _known(kind) for name, kind in kinds.items()}
    return TypeAdapter(with_config(ConfigDict(extra=extra))(TypedDict(title, fields)))  # type: ignore[operator]


def _known(kind: Any) -> Any:
    if holds_images(kind):
        return inline_only(kind)
    try:
        type_adapter(kind).json_schema()
        return kind if type_adapter(kind).core_schema["type"] != "any" else Any
    except PydanticUserError:
        return Any
