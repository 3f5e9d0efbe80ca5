"""Which arguments the request settles, which a small model is asked for, and which of its choices stand."""

import re
from dataclasses import dataclass, field
from typing import Any

from honed.programs.acting import mentions as said
from honed.programs.acting.narrowing import dates_for, kind_of, list_of, narrow, options_of
from honed.signatures.actions import ToolSpec
from honed.signatures.schemas import kinds, plain
from honed.tools.schemas import problem_with

_OWN_WORDS = frozenset({"question", "summary", "description", "issue", "problem"})
"""Arguments that are the request itself."""
_EMPTY_WORDS = said.stems("include with is has use show return should need flag option type name")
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
        if all(each in [*options_of(schema), *dates_for(name, schema, self.request)] for each in values):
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
        if not isinstance(value, str) or value in options_of(self.tool.properties[name]):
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
    kind = kind_of(schema)
    alone = sum(options_of(each) == options_of(schema) for each in tool.properties.values()) == 1
    if kind == "boolean" and (wanted := said.affirms(request, _subject(name))) is not None:
        return {"enum": [wanted]}
    if kind == "string" and name in _OWN_WORDS and not said.quoted(request) and not problem_with(request, schema):
        return {"enum": [request]}
    if kind == "string" and (named := [each for each in options_of(schema) if said.mentions(request, each)]):
        others = said.spare_names(request, named) if "enum" not in schema else []
        # With several such arguments, as in "from" and "to", the one that is named may be the other's.
        if alone or len(named) > 1:
            return {"enum": [*named, *others]}
    sources = [request, context] if kind != "string" or "pattern" in schema else [f"{request}\n{context}".strip()]
    if kind in ("integer", "number"):
        sources.append(f"{schema.get('default', '')} {' '.join(_DEFAULT.findall(schema.get('description', '')))}")
    return next((found for text in sources if (found := narrow(name, schema, text)) is not None), None)


def _optional(name: str, schema: dict[str, Any], request: str, tool: ToolSpec) -> dict[str, Any] | None:
    kind, listed = kind_of(schema), "array" in kinds(schema)
    if kind == "boolean":
        subject = _subject(name) - said.stems(tool.name) or _subject(name)
        return None if (wanted := said.affirms(request, subject)) is None else {"enum": [wanted]}
    if options := options_of(schema):
        if named := [each for each in options if said.mentions(request, each)]:
            return list_of({"enum": named}, schema, len(named)) if listed else {"enum": named}
        if "enum" in (plain(schema.get("items")) if listed else schema):
            return None
    if kind in ("integer", "number") and not _subject(name) & said.stems(request):
        if said.has_several_parts(request):
            return None
        needed = sum(kind_of(plain(tool.properties.get(each))) in ("integer", "number") for each in tool.required)
        if len(said.numbers(request)) <= needed:
            return None
    return narrow(name, schema, request, verbatim=True)


def _subject(name: str) -> frozenset[str]:
    return said.stems(name) - _EMPTY_WORDS or said.stems(name)
