"""Reading an OpenAPI document, from a file or a URL, as plain JSON data."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from honed.core.errors import InputError
from honed.data.tables import is_too_deep
from honed.data.text import check_file, read_text
from honed.data.yaml_text import invalid
from honed.tools.errors import OutcomeUnknown, ToolError
from honed.tools.openapi.http import Http

MAX_BYTES = 20 * 2**20
MAX_VALUES = 2_000_000
MAX_DEPTH = 200
FETCH_SECONDS = 60.0

_Safe: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Safe):
    """OpenAPI is YAML 1.2, in which `NO`, `on`, `10:30`, `007` and dates are text. PyYAML follows 1.1."""

    yaml_implicit_resolvers: dict[Any, Any] = {}


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def read_document(source: str | Path) -> dict[str, Any]:
    # A query may hold a token, so messages leave it out.
    label = source.partition("?")[0] if isinstance(source, str) else str(source)
    document = _parsed(label, _fetched(label, source) if isinstance(source, str) else _read(source))
    if isinstance(document, dict) and "swagger" in document and "openapi" not in document:
        raise InputError(f"{label} is Swagger 2.0. Convert it to OpenAPI 3, with swagger2openapi for example.")
    if not isinstance(document, dict) or "openapi" not in document:
        raise InputError(f'{label} is not an OpenAPI spec: it has no "openapi" version.')
    if not re.match(r"3\.[01](\.|$)", version := str(document["openapi"]).strip()):
        raise InputError(f"{label} is OpenAPI {version[:20]}. Versions 3.0 and 3.1 are read.")
    if not isinstance(document.get("paths"), dict):
        raise InputError(f'{label} has no "paths", so there is nothing to call.')
    return document


def _read(path: Path) -> str:
    check_file(path)
    if path.stat().st_size > MAX_BYTES:
        raise _too_large(str(path))
    try:
        return read_text(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from None


def _fetched(label: str, url: str) -> str:
    try:
        with Http(label, url, FETCH_SECONDS) as http:
            reply = http.send("GET", url, {}, None, MAX_BYTES)
    except (ToolError, OutcomeUnknown, ConnectionError) as error:
        raise InputError(f"The OpenAPI spec cannot be fetched. {error}") from None
    if not reply.whole:
        raise _too_large(label)
    return reply.text


def _too_large(label: str) -> InputError:
    return InputError(f"{label} is larger than the limit of {MAX_BYTES // 2**20} MB for an OpenAPI spec.")


def _parsed(label: str, text: str) -> Any:
    text = text.removeprefix("\ufeff")
    try:
        if text.lstrip().startswith("{"):
            if is_too_deep(document := json.loads(text, parse_constant=str), MAX_DEPTH):
                raise RecursionError
            return document
        # Text copied from a web page is indented with no-break spaces, which YAML would read as part of a key.
        text = text.replace("\xa0", " ")
        _check_extent(label, text)
        # Through JSON, a key such as 200 becomes text.
        return json.loads(json.dumps(yaml.load(text, _Loader), default=str))
    except json.JSONDecodeError as error:
        raise InputError(f"{label}, line {error.lineno}: this is not valid JSON ({error.msg}).") from None
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{label}, {invalid(error)}") from None
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise InputError(f"{label} is not valid JSON or YAML, or is nested too deeply.") from None


def _check_extent(label: str, text: str) -> None:
    """A few aliases can stand for gigabytes, and deep nesting crashes the C parser."""
    values = characters = 0
    opened: list[tuple[str | None, int, int]] = []
    sizes: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            sizes[anchor] = values - values_before, characters - characters_before
        elif isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
            if isinstance(event, yaml.ScalarEvent):
                sizes[event.anchor] = 1, len(event.value)
            more_values, more_characters = sizes.get(event.anchor, (1, 0))
            values, characters = values + more_values, characters + more_characters
        if len(opened) > MAX_DEPTH:
            raise InputError(f"{label} is nested deeper than the limit of {MAX_DEPTH} levels.")
        if values > MAX_VALUES or characters > MAX_BYTES:
            limits = f"{MAX_VALUES:,} values or {MAX_BYTES // 2**20} MB"
            raise InputError(f"With its YAML aliases written out, {label} is past the limit of {limits}.")
