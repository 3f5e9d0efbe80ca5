"""Narrowing a schema to the values that a text mentions, so that a small model chooses one and invents none."""

import re
from collections.abc import Sequence
from typing import Any

from honed.programs.acting import mentions as said
from honed.programs.acting.dates import dates
from honed.signatures.schemas import enforceable, kinds, plain
from honed.tools.schemas import problem_with

MOST_WORDS = 250
"""In a longer text there are too many phrases to list, and a string is left free."""
_FORMULAS = frozenset({"function", "func", "expression", "equation", "formula"})
_REWRITTEN = re.compile(r"\bformat\b|\bcode\b|symbol|ticker|abbreviat|\bISO\b|currency|expression", re.IGNORECASE)
"""A description that wants the value in another form than the user gave it."""
_EXAMPLES = re.compile(r"\be\.?g\b\.?,? ?([^.()]+)", re.IGNORECASE)
_BRACKETED_LIST = re.compile(r"\((\w+(?:, \w+){2,})\)")


def narrow(name: str, schema: dict[str, Any], text: str, verbatim: bool = False) -> dict[str, Any] | None:
    """None if the text has no value that would fit."""
    kind, meaning = kind_of(schema), schema.get("description", "")
    if "enum" in schema or "const" in schema:
        return {"enum": schema.get("enum") or [schema.get("const")]}
    if kind in ("integer", "number"):
        return _among(_numbers(text, kind, f"{name} {meaning}"), schema)
    if kind == "string" and (found_dates := _among(dates_for(name, schema, text), schema)):
        return found_dates
    if kind == "string" and name in _FORMULAS and (found_formulas := _among(said.formulas(text), schema)):
        return found_formulas
    if kind == "string" and "pattern" in schema:
        fits = re.compile(schema["pattern"]).search
        found = [*said.words(text), *said.quoted(text), *(said.phrases(text) if _is_short(text) else ())]
        return _among([form for each in found for form in (each, each.upper(), each.lower()) if fits(form)], schema)
    if kind == "string" and "format" not in schema and _is_short(text) and (verbatim or not _REWRITTEN.search(meaning)):
        # An example that is a name may complete one in the text, and must not stand in for another.
        examples = [each for each in _examples(meaning) if each.islower() or said.stems(each) & said.stems(text)]
        return _among([*said.phrases(text), *([] if verbatim else examples)], schema)
    if kind == "array":
        item = narrow(name, {"description": meaning} | plain(schema.get("items")), text, verbatim)
        numeric = kind_of(plain(schema.get("items"))) in ("integer", "number")
        # With no end in sight, a small model repeats an item until it runs out of tokens.
        most = len(said.numbers(text)) if numeric else 2 + text.count(",") + text.count(" and ")
        return None if item is None else list_of(item, schema, most)
    if kind == "object" and schema.get("properties"):
        inner = {key: narrow(key, plain(each), text, verbatim) for key, each in schema["properties"].items()}
        if any(inner.get(key) is None for key in schema.get("required", ())):
            return None
        known = {key: each for key, each in inner.items() if each is not None}
        needed = schema.get("required") or [*known]
        return {"type": "object", "properties": known, "required": needed, "additionalProperties": False}
    return enforceable(schema)


def _numbers(text: str, kind: str, meaning: str) -> list[Any]:
    as_points = bool(re.search(r"percent|%", meaning, re.IGNORECASE)) and "decimal" not in meaning.lower()
    values: list[Any] = []
    for each in said.numbers(text):
        if each.percent:
            values.append(each.value if kind == "integer" or as_points else each.also)
        else:
            # "300K" may be a temperature, and an argument may be in millions itself.
            unsure = each.also is not None and (each.value == 1000 * each.also or "illion" in meaning)
            values += [each.value, each.also] if unsure else [each.value]
    values += said.implied_numbers(text)
    return [each for each in values or map(int, re.findall(r"\d{1,18}", text)) if kind == "number" or type(each) is int]


def _among(values: Sequence[Any], schema: dict[str, Any]) -> dict[str, Any] | None:
    limited = schema.keys() - {"type", "description", "default"}
    fitting = [each for each in dict.fromkeys(values) if not limited or not problem_with(each, schema)]
    return {"enum": fitting} if fitting else None


def list_of(item: dict[str, Any], schema: dict[str, Any], most: int) -> dict[str, Any]:
    fewest = max(schema.get("minItems", 0), min(1, schema.get("maxItems", 1)))
    return {
        "type": "array",
        "items": item,
        "minItems": fewest,
        "maxItems": max(min(schema.get("maxItems", most), most), fewest),
    }


def options_of(schema: Any) -> list[Any]:
    """The values that the schema lists, or that its description quotes."""
    schema = plain(schema)
    listed = schema.get("enum") or plain(schema.get("items")).get("enum")
    textual = "string" in kinds(schema) | kinds(schema.get("items"))
    meaning = schema.get("description", "") if textual else ""
    bracketed = (word for inside in _BRACKETED_LIST.findall(meaning) for word in inside.split(", "))
    return listed or said.quoted(meaning) or list(bracketed)


def _examples(meaning: str) -> list[str]:
    """The values that a description quotes, or gives after "e.g."."""
    listed = [each.strip(" .)'\"") for each in _EXAMPLES.findall(meaning)]
    return said.quoted(meaning) or [
        *filter(None, (*listed, *(p.strip() for e in listed for p in e.split(",") if len(p) > 4)))
    ]


def dates_for(name: str, schema: dict[str, Any], text: str) -> list[str]:
    is_date = schema.get("format") == "date" or ("format" not in schema and "date" in said.stems(name))
    return dates(text, schema.get("description", "")) if is_date else []


def kind_of(schema: dict[str, Any]) -> str:
    named = kinds(schema) - {"null"}
    return named.pop() if len(named) == 1 else ""


def _is_short(text: str) -> bool:
    return len(text) < 20 * MOST_WORDS and len(said.words(text)) <= MOST_WORDS
