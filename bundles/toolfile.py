"""An agent's tools file: copying it into a bundle, and making its toolbox."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from honed.bundles.code import Code, gather
from honed.core import settings
from honed.core.errors import InputError
from honed.tools.toolbox import Pin, Toolbox, declared_in

FOLDER = "_tools"
"""Inside a bundle's code."""

Tools = str | Path | Iterable[Any]
"""Another tools file, or functions and toolsets to stand in for the tools of the same names."""


def gather_tools(file: Path, included: Iterable[Path] = ()) -> dict[str, bytes]:
    """The file, the files beside it that it imports, and those of `included` that lie below it."""
    if file.suffix != ".py" or "." in file.stem or not file.is_file():
        raise InputError(f"tools: {file} must be a Python file that exists, such as tools.py.")
    beside = [str(each.relative_to(file.parent)) for each in included if each.is_relative_to(file.parent)]
    return gather(file.parent, [f"{file.stem}:"], beside)


def tools_in(code: Code) -> dict[str, bytes]:
    inside = f"{FOLDER}/"
    return {name.removeprefix(inside): text for name, text in code.files.items() if name.startswith(inside)}


def toolbox_from(file: Path, files: Mapping[str, bytes], pins: Mapping[str, Pin] | None = None) -> Toolbox:
    """`files` are run as if they lay beside `file`, which is where the data of their tools is looked for."""
    code = Code(file.parent.resolve(), files)
    with settings.relative_to(code.folder):
        members = declared_in(code.module(file.stem, f"{file.name} cannot be loaded"))
        if not members:
            raise InputError(
                f'{file.name} declares no tool. Mark a function with @honed.tool(effect="read" or "write").'
            )
        with code.blamed(f"The tools in {file.name} cannot be listed"):
            return Toolbox(members, pins)
