"""Tools from typed Python functions."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, get_args, get_type_hints

import docstring_parser
import pydantic

from honed.core.errors import InputError, describe
from honed.core.run import Caller
from honed.core.validation import explain, type_adapter
from honed.signatures.actions import ToolSpec
from honed.tools import secrets
from honed.tools.errors import InvalidArguments
from honed.tools.policy import Policy
from honed.tools.schemas import checked_schema
from honed.tools.tool import Tool


def hidden_arguments(function: Callable[..., Any], variables: Mapping[str, str]) -> dict[str, Callable[[Caller], Any]]:
    """The parameters that a model neither sees nor sets, and how each is filled."""
    parameters = inspect.signature(function).parameters
    for name in variables.keys() - parameters.keys():
        raise InputError(f'The tool "{function.__name__}" has no parameter "{name}" for its secret.')

    def secret(variable: str) -> Callable[[Caller], str]:
        return lambda caller: secrets.resolve(variable)

    def is_caller(name: str, kind: Any) -> bool:
        # Under `from __future__ import annotations`, the type is still a text here.
        named = isinstance(kind, str) and re.search(r"\bCaller\b", kind)
        return bool(name == "caller" or kind is Caller or named or any(is_caller("", each) for each in get_args(kind)))

    callers = {name: lambda caller: caller for name, each in parameters.items() if is_caller(name, each.annotation)}
    return callers | {name: secret(secrets.variable(variable)) for name, variable in variables.items()}


def from_function(
    function: Callable[..., Any],
    run: Callable[[dict[str, Any], Caller], Any],
    policy: Policy,
    name: str,
    description: str | None,
    variables: Mapping[str, str],
) -> Tool:
    hidden = hidden_arguments(function, variables)
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    try:
        hints = get_type_hints(function if inspect.isroutine(function) else function.__call__, include_extras=True)  # type: ignore[operator]
        meanings = {each.arg_name: each.description for each in docstring.params}
        model = _arguments_model(function, hints, hidden, meanings)
        schema = model.model_json_schema()
    except (NameError, TypeError, pydantic.PydanticUserError) as error:
        cause = describe(error).split(". ")[0][:200]
        raise InputError(f'The tool "{name}" needs parameters that JSON can carry ({cause}).') from None
    if "Caller" in schema.get("$defs", ()):
        raise InputError(f'The tool "{name}" would let the model say who is calling. Name that parameter caller.')
    for key, each in schema["properties"].items():
        if secrets.scrubbed(default := json.dumps(each.get("default"))) != default:
            raise InputError(
                f'The tool "{name}" has a secret as the default of "{key}". Use secrets={{"{key}": "VARIABLE"}}.'
            )
    generates = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    returns = Any if generates else hints.get("return", Any)

    def typed(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            values = model.model_validate_json(json.dumps(arguments))
        except pydantic.ValidationError as error:
            raise InvalidArguments(explain(error)) from None
        return {str(field.alias): getattr(values, key) for key, field in model.model_fields.items()}

    def checked_result(result: Any) -> Any:
        try:
            type_adapter(returns).validate_python(result)
        except pydantic.ValidationError as error:
            raise ValueError(explain(error)) from None
        return result

    text = description or " ".join((docstring.description or "").split())
    spec = ToolSpec(name=name, description=text, parameters=checked_schema(name, schema))
    return Tool(spec, run, policy, typed, checked_result, personal=bool(hidden.keys() - variables.keys()))


def _arguments_model(
    function: Callable[..., Any], hints: dict[str, Any], hidden: Mapping[str, Any], meanings: dict[str, str | None]
) -> type[pydantic.BaseModel]:
    fields: dict[str, Any] = {}
    for name, each in inspect.signature(function).parameters.items():
        if each.kind is each.POSITIONAL_ONLY:
            raise TypeError(f"{name} is positional-only")
        if name not in hidden and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            kind = hints.get(name, Any)
            notes = [note for note in getattr(kind, "__metadata__", ()) if isinstance(note, str)]
            meaning = " ".join((meanings.get(name) or " ".join(notes)).split())
            # Under an alias, a parameter may have any name, `schema` and `_id` included.
            field = pydantic.Field(alias=name, description=meaning) if meaning else pydantic.Field(alias=name)
            fields[f"field{len(fields)}"] = Annotated[kind, field], ... if each.default is each.empty else each.default
    return pydantic.create_model("Arguments", **fields)
