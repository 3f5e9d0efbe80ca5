"""Rewrites the two references in docs/, from the command line and from the fields of the experiment file.

A field's description is the string below it. `docs/PAGE.md` or `docs/PAGE.md#section` there becomes a link.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from honed.app.cli import app
from honed.experiments.experiment import Experiment

DOCS = Path(__file__).resolve().parents[1] / "docs"
MARK = "<!-- `make docs` writes the rest of this page from the code. -->"

_PLAIN = {str: "text", int: "integer", float: "number", bool: "`true`, `false`", Path: "path"}
_VALUES = {int: "N", float: "NUMBER", Path: "PATH"}
_BOUNDS = {"gt": "over", "ge": "from", "lt": "under", "le": "up to"}


class Undescribed(Exception):
    """A command, an option or a key has no words for the reference."""


def pages() -> dict[Path, str]:
    """Each reference as it should be now. What stands above the mark is written by hand, and is kept."""
    parts = {DOCS / "commands.md": commands(app), DOCS / "experiments.md": keys(Experiment)}
    heads = {path: path.read_text(encoding="utf-8").partition(MARK)[0] for path in parts}
    return {path: "\n\n".join([heads[path] + MARK, *parts[path]]) + "\n" for path in parts}


def commands(cli: typer.Typer) -> Iterator[str]:
    found = dict(_leaves(typer.main.get_command(cli), "honed"))
    about = {name: _described(each.help, name, "Give its function a docstring.") for name, each in found.items()}
    yield _table(["Command", "Does"], ([f"[`{name}`]({_anchor(name)})", about[name]] for name in found))
    for name, command in found.items():
        arguments = [_typed(each) for each in command.params if each.param_type_name == "argument"]
        yield f"## {name}"
        yield f"`{' '.join([name, *arguments])}`: {about[name]}"
        shown = [each for each in command.params if not each.hidden]
        yield _table(["Takes", "Default", "Meaning"], (_parameter(name, each) for each in shown))


def _leaves(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, each in getattr(command, "commands", {}).items():
        yield from () if each.hidden else _leaves(each, f"{name} {word}")


def _typed(parameter: Any) -> str:
    """As it stands on a command line."""
    if parameter.param_type_name == "argument":
        name = parameter.name.upper() + "..." * (parameter.nargs == -1)
        return name if parameter.required else f"[{name}]"
    if parameter.is_flag:
        return " / ".join([*parameter.opts, *parameter.secondary_opts])
    kind = parameter.type_descriptor.annotation
    value = parameter.metavar or _VALUES.get(get_args(kind)[0] if parameter.multiple else kind, "TEXT")
    return f"{', '.join(parameter.opts)} {value}{' ...' * parameter.multiple}"


def _parameter(command: str, parameter: Any) -> list[str]:
    meaning = _described(parameter.help, f"{command} {_typed(parameter)}", "Give it help=.")
    unset = parameter.default is False and not parameter.secondary_opts
    return [f"`{_typed(parameter)}`", "" if unset else _default(parameter.default), meaning]


def keys(root: type[BaseModel]) -> Iterator[str]:
    """A table for the top level, and one for each kind of block, named by the first key that takes it."""
    paths = {root: ""}
    for model in (waiting := [root]):
        for name, field in model.model_fields.items():
            for block in (each for each in _blocks(field.annotation) if each not in paths):
                paths[block] = f"{paths[model]}.{name}".lstrip(".") + ".NAME" * (get_origin(field.annotation) is dict)
                waiting.append(block)
    for model, path in sorted(paths.items(), key=lambda each: each[1]):
        docs = _field_docs(model)
        yield f"## {path or 'Keys'}"
        yield _table(
            ["Key", "Takes", "Default", "Meaning"],
            (
                [
                    f"`{name}`",
                    _kind(field.annotation, paths) + _bounds(field),
                    "required" if field.is_required() else _default(field.get_default(call_default_factory=True)),
                    _described(docs.get(name), f"{model.__name__}.{name}", "Put a docstring below the field."),
                ]
                for name, field in model.model_fields.items()
            ),
        )


def _blocks(kind: Any) -> Iterator[type[BaseModel]]:
    if inspect.isclass(kind) and issubclass(kind, BaseModel):
        yield kind
    for each in get_args(kind):
        yield from _blocks(each)


def _field_docs(model: type[BaseModel]) -> dict[str, str]:
    """Pydantic's `use_attribute_docstrings` would parse the source at every start of the product."""
    docs = {}
    for each in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        [written] = ast.parse(textwrap.dedent(inspect.getsource(each))).body
        for pair in pairwise(written.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    docs[name] = text
    return docs


def _kind(kind: Any, paths: dict[type[BaseModel], str]) -> str:
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _kind(inner[0], paths)
    if origin is Literal:
        return ", ".join(f"`{str(each).lower()}`" for each in inner)
    if origin in (Union, UnionType):
        kinds = [_kind(each, paths) for each in inner if each is not NoneType]
        return f"{kinds[0]}, or a list" if kinds[1:] == [f"list of {kinds[0]}"] else ", ".join(kinds)
    if origin in (list, tuple):
        return f"list of {_kind(inner[0], paths)}"
    if origin is dict:
        return f"map to {_kind(inner[1], paths)}"
    return f"[block]({_anchor(paths[kind])})" if kind in paths else _PLAIN.get(kind, "anything")


def _bounds(field: FieldInfo) -> str:
    limits = ((word, getattr(each, key, None)) for key, word in _BOUNDS.items() for each in field.metadata)
    return "".join(f" {word} {limit:,}" for word, limit in limits if limit is not None)


def _default(value: Any) -> str:
    if value is None or isinstance(value, BaseModel) or (plain := to_jsonable_python(value)) in ("", [], {}):
        return ""
    if isinstance(plain, str):
        return plain if " " in plain else f"`{plain}`"
    return f"`{yaml.safe_dump([plain], default_flow_style=True, sort_keys=False, width=10_000).strip()[1:-1]}`"


def _described(text: str | None, what: str, mend: str) -> str:
    if not text:
        raise Undescribed(f"{what} has no description. {mend}")
    return re.sub(r"\bdocs/([\w-]+\.md)(?:#([\w-]+))?", _link, " ".join(text.split()))


def _link(found: re.Match[str]) -> str:
    page, section = found.groups()
    title = (DOCS / page).read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
    return f"[{section.replace('-', ' ')}]({page}#{section})" if section else f"[{title}]({page})"


def _anchor(heading: str) -> str:
    return "#" + heading.lower().replace(".", "").replace(" ", "-")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, *rows))
    return "\n".join([head, "|---" * len(header) + "|", *body])


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
