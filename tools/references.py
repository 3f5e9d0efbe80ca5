"""A plan's references and conditions. They are looked up and compared, and never evaluated."""

import json
import operator
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, get_type_hints

from honed.core.validation import type_adapter
from honed.signatures.plans import Condition, Reference, is_reference, shown
from honed.signatures.schemas import kinds, plain
from honed.tools.schemas import inlined
from honed.tools.tool import Tool

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Stuck(Exception):
    """The plan cannot go on as it was written."""


def references(value: Any) -> Iterator[Reference]:
    if is_reference(value):
        yield Reference.model_validate(value)
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from references(each)


def resolved(value: Any, results: Mapping[str, Any], *, partly: bool = False) -> Any:
    """With results in the place of references. One that looks like a reference itself is not followed."""
    if is_reference(value):
        reference = Reference.model_validate(value)
        return value if partly and reference.source not in results else looked_up(reference.path, results)
    if isinstance(value, dict):
        return {key: resolved(each, results, partly=partly) for key, each in value.items()}
    return [resolved(each, results, partly=partly) for each in value] if isinstance(value, list) else value


def looked_up(path: str, found: Any) -> Any:
    for key in path.split("."):
        if isinstance(found, Mapping) and key in found:
            found = found[key]
        elif isinstance(found, list) and key.isdecimal() and int(key) < len(found):
            found = found[int(key)]
        else:
            raise Stuck(f'There is no "{key}" where "{path}" looks for it.')
    return found


def fits(planned: Any, value: Any) -> bool:
    """Whether the value is the planned one, or within its bound."""
    if is_reference(planned):
        return Reference.model_validate(planned).admits(value)
    if isinstance(planned, dict) and isinstance(value, dict):
        return planned.keys() == value.keys() and all(fits(planned[key], value[key]) for key in planned)
    if isinstance(planned, list) and isinstance(value, list):
        return len(planned) == len(value) and all(map(fits, planned, value))
    return bool(planned == value) and isinstance(planned, bool) == isinstance(value, bool)


def is_met(condition: Condition, results: Mapping[str, Any]) -> bool:
    left, right = resolved(condition.left, results), resolved(condition.right, results)
    numbers, texts = (all(type(each) in sort for each in (left, right)) for sort in ((int, float), (str,)))
    if condition.op == "contains" and (texts or isinstance(left, list)):
        return right.casefold() in left.casefold() if texts else right in left
    if condition.op in ORDERINGS and (numbers or texts):
        return bool(ORDERINGS[condition.op](left, right))
    # Were "80" simply unequal to 80, a slip would choose a branch unnoticed.
    if condition.op in ("==", "!=") and (numbers or type(left) is type(right) or left is None or right is None):
        return bool(left == right) == (condition.op == "==")
    raise Stuck(f"The condition {shown(condition.left)} {condition.op} ... compares values of different kinds.")


def returns(tool: Tool) -> dict[str, Any]:
    """The JSON Schema of its result, which is empty unless it is a function with a return type."""
    with suppress(Exception):
        schema: dict[str, Any] = inlined(
            type_adapter(get_type_hints(tool.source)["return"]).json_schema(mode="serialization")
        )
        return schema
    return {}


def value_of(text: str, tool: Tool | None) -> Any:
    """A result as data, from the text that the journal holds."""
    if tool is None or kinds(plain(returns(tool))) != {"string"}:
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def schema_at(reference: Reference, schema: dict[str, Any]) -> dict[str, Any]:
    """The schema of what the reference names, in that of its source."""
    for key in reference.path.split(".")[1:]:
        schema, sorts = plain(schema), kinds(plain(schema))
        if key in schema.get("properties", ()):
            schema = schema["properties"][key]
        elif sorts == {"array"} and key.isdecimal():
            schema = plain(schema.get("items"))
        elif not sorts or len(sorts) > 1 or (sorts == {"object"} and schema.get("additionalProperties")):
            schema = plain(schema.get("additionalProperties"))
        elif sorts == {"object"} and "properties" not in schema:
            schema = {}
        else:
            has = ", ".join(schema.get("properties", ())) or "no fields"
            raise Stuck(f'"{reference.path}" names "{key}", and that result has {has}.')
    return plain(schema)
