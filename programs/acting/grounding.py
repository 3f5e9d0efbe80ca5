"""Narrowing a tool's schema to what the request supports, so that a small model chooses values and invents none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from honed.programs.acting import mentions as said
from honed.programs.acting.dates import dates
from honed.signatures.actions import ToolSpec
from honed.signatures.schemas import enforceable, kinds, plain
from honed.tools.schemas import problem_with

MOST_WORDS = 250
"""In a longer text there are too many phrases to list, and a string is left free."""

_OWN_WORDS = frozenset({"question", "summary", "description", "issue", "problem"})
"""Arguments that are the request itself."""
_FORMULAS = frozenset({"function", "func", "expression", "equation", "formula"})
_REWRITTEN = re.compile(r"\bformat\b|\bcode\b|symbol|ticker|abbreviat|\bISO\b|currency|expression", re.IGNORECASE)
"""A description that wants the value in another form than the user gave it."""
_EMPTY_WORDS = said.stems("include with is has use show return should need flag option type name")
_EXAMPLES = re.compile(r"\be\.?g\b\.?,? ?([^.()]+)", re.IGNORECASE)
_BRACKETED_LIST = re.compile(r"\((\w+(?:, \w+){2,})\)")
_DEFAULT = re.compile(r"default\w*\W+(?:(?:value|is|to|set|be|will)\W+)*(\w[\w.]*)", re.IGNORECASE)


@dataclass
class Form:
    """What is left for the model to fill in."""

    tool: ToolSpec
    request: str
    asked: dict[str, Any] = field(default_factory=dict)
    """The narrowed schema of each argument."""
    settled: dict[str, Any] = field(default_factory=dict)
    """Arguments that the request leaves no choice about."""
    missing: list[str] = field(default_factory=list)
    """Required arguments for which it has no possible value."""

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "object", "properties": self.asked, "required": [*self.asked], "additionalProperties": False}

    def arguments(self, filled: dict[str, Any]) -> dict[str, Any]:
        """The call's arguments. An optional one stays only if its value is not just another's over again."""
        # The whole request, as a ticket's summary, uses up none of the values in it.
        verbatim = {name: value for name, value in self.settled.items() if value == self.request}
        kept = {name: value for name, value in self.settled.items() if name not in verbatim}
        kept |= {name: value for name, value in filled.items() if name in self.tool.required}
        optional = [name for name in filled if name not in kept]
        # Where two want the same value, it goes to the one that the request names.
        for name in sorted(optional, key=lambda name: not self._names(name)):
            numeric = all(type(each) in (int, float) for each in said.leaves(filled[name]))
            if (value := (self._new_number if numeric else self._new_text)(name, filled[name], kept)) is not None:
                kept[name] = value
        chosen = verbatim | {name: self._whole(name, kept) for name in kept}
        return {name: chosen[name] for name in self.tool.properties if name in chosen}

    def _names(self, argument: str) -> bool:
        return bool(_subject(argument) & said.stems(self.request))

    def _new_number(self, name: str, value: Any, kept: dict[str, Any]) -> Any:
        spare = said.spare_numbers(self.request, kept)
        if len(said.spare_numbers(self.request, [kept, value])) < len(spare):
            return value
        if not self._names(name) or isinstance(value, list | dict):
            return None
        left = [each.value for each in spare if each.value in self.asked[name].get("enum", ())]
        return left[0] if len(left) == 1 else value if value in said.implied_numbers(self.request) else None

    def _new_text(self, name: str, value: Any, kept: dict[str, Any]) -> Any:
        schema, values = self.tool.properties[name], said.leaves(value)
        taken, found = (said.stems(" ".join(map(str, said.leaves(each)))) for each in (kept, value))
        if all(each in [*_options(schema), *_dates(name, schema, self.request)] for each in values):
            return value if found - taken else None
        if found & taken or not found - said.stems(f"{self.tool.name} {self.tool.description} {name}"):
            return None
        stands_out = any(found & said.stems(each) for each in said.spare_names(self.request, kept))
        beside = any(said.near(self.request, str(each), _subject(name)) for each in values)
        return value if stands_out or beside or isinstance(value, list) else None

    def _whole(self, name: str, kept: dict[str, Any]) -> Any:
        """The value with no repeats, and all of a name that the model cut short, such as "York" for "New York"."""
        value, choices = kept[name], self.asked.get(name, {}).get("enum", ())
        if isinstance(value, list) and all(isinstance(each, str) and len(each) > 3 for each in value):
            return list(dict.fromkeys(value))
        if not isinstance(value, str) or value in _options(self.tool.properties[name]):
            return value
        others = [each for key, each in kept.items() if key != name]
        known = said.stems(f"{self.tool.name} {' '.join(self.tool.properties)} {others}")
        longer = (each for each in said.names(self.request) if value in each and each in choices)
        return next((each for each in longer if not (said.stems(each) - said.stems(value)) & known), value)


def form_for(tool: ToolSpec, request: str, context: str = "") -> Form:
    """`context` holds earlier turns and results. A required value may come from there too."""
    form = Form(tool, request)
    for name, schema in sorted(tool.properties.items(), key=lambda item: item[0] not in tool.required):
        schema, required = plain(schema), name in tool.required
        narrowed = (
            _required(name, schema, request, context, tool) if required else _optional(name, schema, request, tool)
        )
        if narrowed is None:
            form.missing += [name] if required else []
        elif len(narrowed.get("enum", ())) == 1 and (required or "boolean" in kinds(schema)):
            form.settled[name] = narrowed["enum"][0]
        else:
            form.asked[name] = narrowed
    return form


def _required(name: str, schema: dict[str, Any], request: str, context: str, tool: ToolSpec) -> dict[str, Any] | None:
    kind = _kind(schema)
    alone = sum(_options(each) == _options(schema) for each in tool.properties.values()) == 1
    if kind == "boolean" and (wanted := said.affirms(request, _subject(name))) is not None:
        return {"enum": [wanted]}
    if kind == "string" and name in _OWN_WORDS and not said.quoted(request) and not problem_with(request, schema):
        return {"enum": [request]}
    if kind == "string" and (named := [each for each in _options(schema) if said.mentions(request, each)]):
        others = said.spare_names(request, named) if "enum" not in schema else []
        # With several such arguments, as in "from" and "to", the one that is named may be the other's.
        if alone or len(named) > 1:
            return {"enum": [*named, *others]}
    sources = [request, context] if kind != "string" or "pattern" in schema else [f"{request}\n{context}".strip()]
    if kind in ("integer", "number"):
        sources.append(f"{schema.get('default', '')} {' '.join(_DEFAULT.findall(schema.get('description', '')))}")
    return next((found for text in sources if (found := _narrowed(name, schema, text)) is not None), None)


def _optional(name: str, schema: dict[str, Any], request: str, tool: ToolSpec) -> dict[str, Any] | None:
    kind, listed = _kind(schema), "array" in kinds(schema)
    if kind == "boolean":
        subject = _subject(name) - said.stems(tool.name) or _subject(name)
        return None if (wanted := said.affirms(request, subject)) is None else {"enum": [wanted]}
    if options := _options(schema):
        if named := [each for each in options if said.mentions(request, each)]:
            return _list_of({"enum": named}, schema, len(named)) if listed else {"enum": named}
        if "enum" in (plain(schema.get("items")) if listed else schema):
            return None
    if kind in ("integer", "number") and not _subject(name) & said.stems(request):
        if said.has_several_parts(request):
            return None
        needed = sum(_kind(plain(tool.properties.get(each))) in ("integer", "number") for each in tool.required)
        if len(said.numbers(request)) <= needed:
            return None
    return _narrowed(name, schema, request, verbatim=True)


def _narrowed(name: str, schema: dict[str, Any], text: str, verbatim: bool = False) -> dict[str, Any] | None:
    """None if the text has no value that would fit."""
    kind, meaning = _kind(schema), schema.get("description", "")
    if "enum" in schema or "const" in schema:
        return {"enum": schema.get("enum") or [schema.get("const")]}
    if kind in ("integer", "number"):
        return _among(_numbers(text, kind, f"{name} {meaning}"), schema)
    if kind == "string" and (found_dates := _among(_dates(name, schema, text), schema)):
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
        item = _narrowed(name, {"description": meaning} | plain(schema.get("items")), text, verbatim)
        numeric = _kind(plain(schema.get("items"))) in ("integer", "number")
        # With no end in sight, a small model repeats an item until it runs out of tokens.
        most = len(said.numbers(text)) if numeric else 2 + text.count(",") + text.count(" and ")
        return None if item is None else _list_of(item, schema, most)
    if kind == "object" and schema.get("properties"):
        inner = {key: _narrowed(key, plain(each), text, verbatim) for key, each in schema["properties"].items()}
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


def _list_of(item: dict[str, Any], schema: dict[str, Any], most: int) -> dict[str, Any]:
    fewest = max(schema.get("minItems", 0), min(1, schema.get("maxItems", 1)))
    return {
        "type": "array",
        "items": item,
        "minItems": fewest,
        "maxItems": max(min(schema.get("maxItems", most), most), fewest),
    }


def _options(schema: Any) -> list[Any]:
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


def _dates(name: str, schema: dict[str, Any], text: str) -> list[str]:
    is_date = schema.get("format") == "date" or ("format" not in schema and "date" in said.stems(name))
    return dates(text, schema.get("description", "")) if is_date else []


def _kind(schema: dict[str, Any]) -> str:
    named = kinds(schema) - {"null"}
    return named.pop() if len(named) == 1 else ""


def _subject(name: str) -> frozenset[str]:
    return said.stems(name) - _EMPTY_WORDS or said.stems(name)


def _is_short(text: str) -> bool:
    return len(text) < 20 * MOST_WORDS and len(said.words(text)) <= MOST_WORDS
