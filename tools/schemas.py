"""Checking values against a tool's JSON Schema."""

import json
from functools import lru_cache
from typing import Any

from honed.core.errors import InputError
from honed.signatures.actions import ToolSpec
from honed.signatures.schemas import mended
from honed.tools.errors import InvalidArguments

MAX_ARGUMENT_CHARACTERS = 200_000
MAX_SCHEMA_NODES = 20_000

_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas")
_SCHEMA_VALUES = (
    "items",
    "prefixItems",
    "additionalProperties",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
    "additionalItems",
    "unevaluatedItems",
    "unevaluatedProperties",
)


def inlined(schema: Any, root: Any = None) -> Any:
    """The schema with no references into `root` (by default itself) and no titles, which only cost tokens.

    Where a definition recurs inside itself, or a reference leads outside the document, any value is let through.
    """
    root, nodes = schema if root is None else root, 0

    def visit(node: Any, within: tuple[str, ...]) -> Any:
        nonlocal nodes
        if (nodes := nodes + 1) > MAX_SCHEMA_NODES:
            raise InputError(f"A tool's schema has more than the limit of {MAX_SCHEMA_NODES:,} parts.")
        if isinstance(node, list):
            return [visit(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        kept = {key: value for key, value in node.items() if key not in ("$defs", "definitions", "title", "$ref")}
        if "oneOf" in kept and "anyOf" not in kept:
            # Alternatives that have lost a recurring part may overlap, and providers take anyOf more readily.
            kept["anyOf"] = kept.pop("oneOf")
            kept.pop("discriminator", None)
        kept |= {key: visit(kept[key], within) for key in _SCHEMA_VALUES if key in kept}
        for key in _SCHEMA_MAPS:
            if isinstance(kept.get(key), dict):
                kept[key] = {name: visit(value, within) for name, value in kept[key].items()}
        if isinstance(reference := node.get("$ref"), str) and reference not in within:
            target = visit(pointed_at(root, reference), (*within, reference))
            return {**target, **kept} if isinstance(target, dict) else kept
        return kept

    try:
        return visit(schema, ())
    except RecursionError:
        raise InputError("A tool's schema is nested too deeply.") from None


def pointed_at(root: Any, reference: str) -> Any:
    """What a reference such as `#/$defs/Order` names, or None. Nothing is ever fetched."""
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable

    try:
        return Registry[Any]().with_resource("", Resource.opaque(root)).resolver().lookup(reference).contents
    except (Unresolvable, ValueError, TypeError):
        return None


def checked_arguments(spec: ToolSpec, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with slips that have only one reading put right, such as "5" for 5."""
    try:
        size = len(json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode())
    except (ValueError, TypeError, RecursionError):
        raise InvalidArguments("The arguments are not plain JSON data.") from None
    if size > MAX_ARGUMENT_CHARACTERS:
        raise InvalidArguments(f"The arguments are longer than the limit of {MAX_ARGUMENT_CHARACTERS:,} bytes.")
    arguments = mended(arguments, spec.parameters)
    if not spec.parameters.get("additionalProperties") and (extra := sorted(arguments.keys() - spec.properties.keys())):
        raise InvalidArguments(f'There is no argument "{extra[0]}". It takes: {", ".join(spec.properties) or "none"}.')
    if missing := tuple(name for name in spec.required if name not in arguments):
        raise InvalidArguments(f"Required and missing: {', '.join(missing)}.", missing)
    if problem := problem_with(arguments, spec.parameters):
        raise InvalidArguments(problem)
    return arguments


def problem_with(value: Any, schema: dict[str, Any]) -> str | None:
    from jsonschema.exceptions import best_match

    error = best_match(_validator(json.dumps(schema)).iter_errors(value))
    if error is None:
        return None
    place = ".".join(map(str, error.absolute_path))
    return f"{place}{': ' if place else ''}{error.message[:300]}."


def checked_schema(tool: str, schema: dict[str, Any]) -> dict[str, Any]:
    """The schema, inlined, if it is one."""
    try:
        _validator(json.dumps(schema := inlined(schema)))
    except InputError as error:
        raise InputError(f'The tool "{tool}": {error}') from None
    return schema


@lru_cache(maxsize=1024)
def _validator(schema: str) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    parsed = json.loads(schema)
    kind = validators.validator_for(parsed, default=Draft202012Validator)
    try:
        kind.check_schema(parsed)
    except SchemaError as error:
        raise InputError(f"Its parameters are not a valid JSON Schema ({error.message[:200]}).") from None
    # With its default registry, jsonschema downloads any schema that another refers to.
    return kind(parsed, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
