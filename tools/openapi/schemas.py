"""From OpenAPI's dialects of schema to plain JSON Schema."""

import re
from typing import Any, Literal

from honed.tools.schemas import inlined

Hidden = Literal["readOnly", "writeOnly"]

_UNUSED = (
    *("xml", "externalDocs", "discriminator", "example", "examples", "deprecated", "readOnly", "writeOnly"),
    *("$id", "$schema", "$anchor", "$comment", "nullable"),
    # They would be left in OpenAPI's dialect, and the service checks them anyway.
    *("if", "then", "else", "contains", "propertyNames", "dependentSchemas", "unevaluatedProperties"),
)


def plain_schema(schema: Any, document: dict[str, Any], hidden: Hidden) -> dict[str, Any]:
    """The schema with no references, `allOf` or 3.0 keywords, and without the properties marked as `hidden`."""
    return _plain(inlined(schema, document), hidden)


def property_names(schema: Any) -> set[str]:
    """At any depth."""
    if isinstance(schema, list):
        return set().union(*map(property_names, schema))
    if not isinstance(schema, dict):
        return set()
    own = schema.get("properties")
    return set(own if isinstance(own, dict) else ()).union(*map(property_names, schema.values()))


def _plain(schema: Any, hidden: Hidden) -> dict[str, Any]:
    if not isinstance(schema, dict):
        return {"not": {}} if schema is False else {}
    schema = _merged(schema)
    plain = {key: value for key, value in schema.items() if key not in _UNUSED and not key.startswith("x-")}
    # Alternatives often overlap, and are told apart by a discriminator that JSON Schema does not know.
    if alternatives := plain.pop("oneOf", None):
        plain.setdefault("anyOf", alternatives)
    for key in ("items", "additionalProperties", "not"):
        if isinstance(plain.get(key), dict):
            plain[key] = _plain(plain[key], hidden)
    for key in ("anyOf", "allOf", "prefixItems"):
        if isinstance(plain.get(key), list):
            plain[key] = [_plain(each, hidden) for each in plain[key]]
    left_out = set()
    if isinstance(properties := plain.get("properties"), dict):
        left_out = {name for name, each in properties.items() if _merged(each).get(hidden) is True}
        plain["properties"] = {name: _plain(each, hidden) for name, each in properties.items() if name not in left_out}
    if required := [name for name in _names(plain.pop("required", None)) if name not in left_out]:
        plain["required"] = required
    if isinstance(plain.get("description"), str):
        plain["description"] = " ".join(plain["description"].split())
    _mend_limits(plain)
    if hidden == "writeOnly":
        # A date with no time zone is no reason to withhold a reply.
        plain.pop("format", None)
    return _or_null(plain) if schema.get("nullable") is True else plain


def _merged(schema: Any) -> dict[str, Any]:
    """One schema for all the parts of an `allOf`. Where they disagree the last wins, which only checks less."""
    if not isinstance(schema, dict) or not isinstance(schema.get("allOf"), list):
        return schema if isinstance(schema, dict) else {}
    merged: dict[str, Any] = {}
    for part in [*map(_merged, schema["allOf"]), {key: value for key, value in schema.items() if key != "allOf"}]:
        for key, value in part.items():
            if key == "properties" and isinstance(value, dict):
                known = merged.get(key, {})
                merged[key] = known | {n: {"allOf": [known[n], s]} if n in known else s for n, s in value.items()}
            elif key == "required":
                merged[key] = _names(merged.get(key, []) + _names(value))
            elif key in ("anyOf", "oneOf") and ("anyOf" in merged or "oneOf" in merged):
                merged["allOf"] = [*merged.get("allOf", ()), {key: value}]
            else:
                merged[key] = value
    return merged


def _names(required: Any) -> list[str]:
    """Some specs write `required: true` on a property, which means nothing there."""
    return list(dict.fromkeys(map(str, required))) if isinstance(required, list) else []


def _mend_limits(schema: dict[str, Any]) -> None:
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    try:
        re.compile(schema.get("pattern", ""))
    except (re.error, TypeError, OverflowError):
        # Patterns are written for JavaScript, and Python lacks some of its syntax, such as \p{L}.
        del schema["pattern"]


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    if isinstance(schema.get("type"), str):
        schema["type"] = list(dict.fromkeys([schema["type"], "null"]))
    if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    if isinstance(schema.get("anyOf"), list):
        schema["anyOf"] = [*schema["anyOf"], {"type": "null"}]
    return schema
