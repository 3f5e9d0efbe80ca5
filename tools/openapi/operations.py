"""One operation of a spec: what it takes, where each value goes, and what it promises."""

import re
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, Field

from honed.core.errors import InputError
from honed.signatures.schemas import kinds, plain
from honed.tools.openapi.http import is_json
from honed.tools.openapi.schemas import plain_schema
from honed.tools.schemas import pointed_at

METHODS = ("get", "put", "post", "delete", "options", "head", "patch")
FORM = "application/x-www-form-urlencoded"
PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

# With one of these, a model could change where a request goes, what it does or who makes it.
_OWN_HEADERS = re.compile(
    r"accept(-encoding)?|content-(type|length|encoding)|(proxy-)?authorization|host|cookie|connection|upgrade|te|"
    r"transfer-encoding|expect|forwarded|x-forwarded-.*|x-(http-)?method(-override)?|x-(original|rewrite)-url",
    re.IGNORECASE,
)

Place = Literal["path", "query", "header", "cookie", "body", "whole body"]


@dataclass(frozen=True)
class Slot:
    """A place in a request that takes one value."""

    place: Place
    name: str
    schema: dict[str, Any]
    required: bool = False
    style: str = "form"
    """One of OpenAPI's styles, or `json`."""
    explode: bool = True

    def is_named(self, name: str) -> bool:
        return name.lower() == self.name.lower() if self.place == "header" else name == self.name

    @property
    def reserved(self) -> bool:
        return self.place == "header" and bool(_OWN_HEADERS.fullmatch(self.name))


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    name: str
    description: str
    slots: list[Slot]
    media: str | None
    """The type of its body, if it takes one."""
    body_required: bool
    security: list[dict[str, Any]] | None
    responses: dict[str, Any]


class _Written(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    description: str | None = None


class _Styled(_Written):
    style: Literal["simple", "label", "matrix", "form", "spaceDelimited", "pipeDelimited", "deepObject"] | None = None
    explode: bool | None = None


class _Media(_Written):
    shape: Any = Field(default=None, alias="schema")
    encoding: dict[str, _Styled] = {}


class _Body(_Written):
    required: bool = False
    content: dict[str, _Media | None] = {}


class _Parameter(_Styled, _Body):
    name: str
    place: Literal["path", "query", "header", "cookie"] = Field(alias="in")
    shape: Any = Field(default=None, alias="schema")


class _Operation(_Written):
    name: str | None = Field(default=None, alias="operationId")
    summary: str | None = None
    parameters: list[Any] | None = None
    body: Any = Field(default=None, alias="requestBody")
    security: list[dict[str, Any]] | None = None
    responses: dict[str, Any] | None = None


def followed(document: dict[str, Any], node: Any) -> Any:
    """What a parameter, body, response or path stands for, if it is a reference."""
    for _ in range(20):
        if not isinstance(node, dict) or "$ref" not in node:
            return node
        reference = str(node["$ref"])
        if (node := pointed_at(document, reference)) is None:
            raise InputError(f"It refers to {reference[:200]}, which is not in the spec's own file.")
    raise InputError("Its references go round in a circle.")


def read_operation(document: dict[str, Any], path: str, item: dict[str, Any], method: str) -> Operation:
    """Raises `InputError`, or pydantic's `ValidationError`, for one that cannot be a tool."""
    if not path.startswith("/") or "?" in path or {".", ".."} & set(re.split(r"[/\\]", unquote(path))):
        raise InputError('Its path has to start with "/", and cannot hold "?" or "..".')
    written, shared = _Operation.model_validate(item[method]), _Operation.model_validate(item)
    slots = _parameters(document, path, [*(shared.parameters or ()), *(written.parameters or ())])
    body = _Body.model_validate(followed(document, written.body) or {})
    media, body_slots = _body(document, body) if body.content else (None, [])
    name = written.name or ""
    if not re.search(r"[A-Za-z]", name):
        name = "_".join([method, *re.findall(r"[A-Za-z0-9]+", path)])
    texts = (" ".join(text.split()) for text in (written.summary, written.description) if text and text.strip())
    sentences = dict.fromkeys(text if text[-1] in ".?!" else f"{text}." for text in texts)
    # The method and path are in the description so that a change to either shows in the spec that is pinned.
    description = " ".join([*sentences, f"({method.upper()} {path})"])
    security = written.security
    if security is None:
        security = _Operation.model_validate({"security": document.get("security") or None}).security
    slots += body_slots
    return Operation(
        method.upper(), path, name, description, slots, media, body.required, security, written.responses or {}
    )


def promised(document: dict[str, Any], operation: Operation) -> dict[str, Any]:
    """A schema for the result of a call that succeeded."""
    responses = {status: each for status, each in operation.responses.items() if status.startswith("2")}
    schemas: list[dict[str, Any]] = []
    for status, response in responses.items():
        content = _Body.model_validate(followed(document, response) or {}).content
        if status in ("204", "205") or operation.method == "HEAD":
            schemas.append({"type": "null"})
        elif not content:
            return {}
        for media, each in content.items():
            if is_json(media) or "*" in media:
                schemas.append(plain_schema(each and each.shape, document, "writeOnly"))
            if not is_json(media):
                schemas.append({"type": ["string", "null"]})
    return {"anyOf": schemas} if len(schemas) > 1 else next(iter(schemas), {})


def _parameters(document: dict[str, Any], path: str, listed: list[Any]) -> list[Slot]:
    # Specs often leave a path's parameters undeclared.
    in_path = {name: Slot("path", name, {"type": "string"}, True, "simple") for name in PLACEHOLDER.findall(path)}
    slots: dict[tuple[str, str], Slot] = {("path", name): slot for name, slot in in_path.items()}
    for each in (_Parameter.model_validate(followed(document, node)) for node in listed):
        if each.place == "header" and not HEADER_NAME.fullmatch(each.name):
            raise InputError(f"{each.name[:100]!r} is not a valid name for a header.")
        if each.place == "path" and each.name not in in_path:
            continue
        media, content = next(iter(each.content.items()), ("", None))
        schema = plain_schema(content.shape if content else each.shape, document, "readOnly")
        schema |= {"description": " ".join(each.description.split())} if each.description else {}
        style = "json" if is_json(media) else each.style or ("form" if each.place == "query" else "simple")
        explode = style == "form" if each.explode is None else each.explode
        key = each.place, each.name.lower() if each.place == "header" else each.name
        slots[key] = Slot(each.place, each.name, schema, each.required or each.place == "path", style, explode)
    return list(slots.values())


def _body(document: dict[str, Any], body: _Body) -> tuple[str, list[Slot]]:
    usable = [media for media in body.content if is_json(media)]
    usable += [media for media in body.content if media.lower().startswith((FORM, "*/*"))]
    if not usable:
        raise InputError(f"Its body is {', '.join(body.content)[:100]}, and only JSON and forms can be sent.")
    content = body.content[usable[0]] or _Media()
    media = FORM if usable[0].lower().startswith(FORM) else usable[0].partition(";")[0].strip()
    media = media if re.fullmatch(r"[\w.+-]+/[\w.+-]+", media, re.ASCII) else "application/json"
    schema = plain(plain_schema(content.shape, document, "readOnly"))
    if schema.get("format") == "binary":
        raise InputError("Its body is a file.")
    properties = schema.get("properties")
    is_object = isinstance(properties, dict) and kinds(schema) <= {"object", "null"}
    takes_more = isinstance(schema.get("additionalProperties"), dict) or schema.keys() & {"anyOf", "allOf"}
    if not (is_object and properties) or takes_more:
        return media, [Slot("whole body", "body", schema, body.required)]
    required, slots = schema.get("required", ()), []
    for name, each in (properties | {name: {} for name in required if name not in properties}).items():
        encoding = content.encoding.get(name, _Styled())
        style = encoding.style or ("json" if encoding.explode is None and "object" in kinds(each) else "form")
        explode = style == "form" if encoding.explode is None else encoding.explode
        slots.append(Slot("body", name, each, name in required, style, explode))
    return media, slots
