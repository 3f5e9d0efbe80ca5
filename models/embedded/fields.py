"""Meeting a JSON Schema with a model that cannot write JSON, by asking for one value at a time."""

import difflib
import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

_NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")
_MOST_SCORED = 12
_DEEPEST = 4


@dataclass(frozen=True)
class FieldFiller:
    write: Callable[[str], str]
    """The model's reply to the prompt followed by this text."""
    likeliest: Callable[[str, Sequence[str]], int]
    """The position of the reply that the model finds likeliest, among these."""
    root: dict[str, Any]

    def fill(self, schema: dict[str, Any], asked: str = "", name: str = "", depth: int = 0) -> Any:
        schema = self._resolve(schema)
        if "properties" in schema:
            values: dict[str, Any] = {}
            for key, field in schema["properties"].items() if depth < _DEEPEST else ():
                label = f"{name} {key.replace('_', ' ')}".strip()
                values[key] = self.fill(field, asked, label, depth + 1)
                asked += f"\n{label.capitalize()}: {_spoken(values[key])}"
            return values
        if schema.get("type") == "array":
            return self._list(schema, asked, name, depth)
        if schema.get("type") == "object":
            return {}
        options = self._options(schema)
        if len(options) == 1:
            return options[0]
        listed = f"\nOptions: {', '.join(map(_spoken, options))}" if options else ""
        cue = f"{asked}{listed}\n{name.capitalize()}:"
        return self._value(schema, self.write(cue), cue)

    def _list(self, schema: dict[str, Any], asked: str, name: str, depth: int) -> list[Any]:
        item = self._resolve(schema.get("items", {}))
        if item.get("type") in ("object", "array"):
            values = [self.fill(item, asked, name, depth + 1)] if depth < _DEEPEST else []
        else:
            cue = f"{asked}\n{name.capitalize()}, separated by commas:"
            pieces = [piece.strip() for piece in self.write(cue).split(",") if piece.strip()]
            values = [self._value(item, piece, cue) for piece in pieces or [""] * schema.get("minItems", 0)]
        values += values[-1:] * (schema.get("minItems", 0) - len(values))
        return values[: schema.get("maxItems")]

    def _value(self, schema: dict[str, Any], text: str, cue: str) -> Any:
        if options := self._options(schema):
            spoken = [_spoken(option).casefold() for option in options]
            said = _spoken(text).casefold().rstrip(".")
            if said in spoken:
                return options[spoken.index(said)]
            options = sorted(options, key=lambda o: -difflib.SequenceMatcher(None, said, _spoken(o)).ratio())
            return options[self.likeliest(cue, [_spoken(option) for option in options[:_MOST_SCORED]])]
        if schema.get("type") not in ("integer", "number"):
            return text[: schema.get("maxLength")]
        found = _NUMBER.search(text)
        number = float(found[0].replace(",", "")) if found else self.likeliest(cue, [str(n) for n in range(11)])
        step = 1 if schema["type"] == "integer" else 1e-9
        low = max(schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf) + step)
        high = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf) - step)
        number = min(max(number, low), high)
        return round(number) if schema["type"] == "integer" else number

    def _resolve(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Follow a reference, and take the first alternative that is not null."""
        if "$ref" in schema:
            return self._resolve(self.root["$defs"][schema["$ref"].rpartition("/")[2]])
        if alternatives := schema.get("anyOf") or schema.get("oneOf"):
            return self._resolve(next((one for one in alternatives if one.get("type") != "null"), alternatives[0]))
        return schema

    @staticmethod
    def _options(schema: dict[str, Any]) -> list[Any]:
        if "const" in schema:
            return [schema["const"]]
        if schema.get("type") == "boolean":
            return [True, False]
        return [None] if schema.get("type") == "null" else schema.get("enum", [])


def _spoken(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value.replace("_", " ") if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
