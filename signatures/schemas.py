"""Reading the JSON Schema of a tool's arguments."""

import json
import re
from typing import Any

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?")


def kinds(schema: Any) -> set[str]:
    """The JSON types that a schema names."""
    if not isinstance(schema, dict):
        return set()
    named = schema.get("type", [])
    alternatives = (kinds(each) for each in schema.get("anyOf") or schema.get("oneOf") or ())
    return set([named] if isinstance(named, str) else named).union(*alternatives)


def plain(schema: Any) -> dict[str, Any]:
    """The schema without its alternative of null."""
    if not isinstance(schema, dict):
        return {}
    others = [each for each in schema.get("anyOf", ()) if kinds(each) != {"null"}]
    if len(others) == 1 and isinstance(others[0], dict):
        return {key: value for key, value in schema.items() if key != "anyOf"} | others[0]
    return schema


def enforceable(schema: Any) -> Any:
    """The keywords of a schema that every engine can hold a model to. The others are checked afterwards."""
    if not isinstance(schema, dict):
        return {}
    kept = {key: schema[key] for key in ("type", "enum", "const", "minItems", "maxItems") if key in schema}
    kept |= {key: schema[key] for key in ("minimum", "maximum", "exclusiveMinimum") if key in schema}
    if schema.get("format") in ("date", "time", "date-time", "email", "uuid"):
        kept["format"] = schema["format"]
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        kept["anyOf"] = [enforceable(each) for each in alternatives]
    if "items" in schema:
        kept["items"] = enforceable(schema["items"])
    if "properties" in schema:
        kept["properties"] = {name: enforceable(each) for name, each in schema["properties"].items()}
        kept["required"] = [name for name in schema.get("required", ()) if name in kept["properties"]]
        kept["additionalProperties"] = bool(schema.get("additionalProperties"))
    return kept


def mended(value: Any, schema: Any) -> Any:
    """The value with slips that have only one reading put right, such as "5" for 5."""
    wanted, schema = kinds(schema), plain(schema)
    if isinstance(value, dict):
        properties, required = schema.get("properties", {}), schema.get("required", ())
        return {
            name: mended(item, properties.get(name))
            for name, item in value.items()
            # Models write null for an argument that they mean to leave out.
            if item is not None or name in required or "null" in (kinds(properties.get(name)) or {"null"})
        }
    if isinstance(value, list) and "array" in wanted:
        return [mended(item, schema.get("items")) for item in value]
    if isinstance(value, str) and "string" not in wanted:
        if wanted & {"integer", "number"} and _NUMBER.fullmatch(value):
            value = json.loads(value)
        elif "boolean" in wanted and value.lower() in ("true", "false"):
            return value.lower() == "true"
    if isinstance(value, float) and value.is_integer() and wanted & {"integer", "number"} == {"integer"}:
        return int(value)
    if type(value) is int and wanted - {"null"} == {"string"}:
        return str(value)
    return value
