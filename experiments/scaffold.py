"""Starting a project: the help-desk sample with its experiment files, and where a drafted one may be written."""

import os
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from honed.core.errors import InputError


def init(folder: Path) -> list[Path]:
    """Write the project, and return its experiment files. Nothing that is already there is overwritten."""
    sources = [files("honed.data") / "samples" / "helpdesk", files("honed.experiments") / "examples"]
    contents = {folder / name: content for source in sources for name, content in _walk(source, Path())}
    for path, content in contents.items():
        if path.exists() and (not path.is_file() or path.read_bytes() != content):
            raise InputError(f"{path} already exists, so nothing was written. Choose a new folder.")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return sorted(path for path in contents if path.suffix == ".yaml")


def holds_documents(folder: Path) -> bool:
    """Whether it is a folder of the user's documents, and neither a project nor where they are working."""
    if not folder.is_dir() or Path.cwd().is_relative_to(folder.resolve()):
        return False
    names = {each.name for each in folder.iterdir() if not each.name.startswith(".")}
    return bool(names) and names.isdisjoint(each.name for each in (files("honed.experiments") / "examples").iterdir())


def name_for(path: Path, otherwise: str) -> str:
    """An experiment's name, after the file or folder that it is drafted from."""
    return re.sub(r"[^A-Za-z0-9]+", "-", path.resolve().stem).strip("-").lower()[:80] or otherwise


def check_project(project: Path, to_write: Sequence[Path], corpus: Sequence[Path]) -> None:
    for path in (each for each in (project, *project.parents) if each.is_file()):
        raise InputError(f"{path} is a file, and a folder to write to is needed.")
    for path in (each for each in to_write if each.exists()):
        raise InputError(f"{path} already exists, so nothing was written. Move it, or choose another folder.")
    for path in (each for each in corpus if project.resolve().is_relative_to(each.resolve())):
        raise InputError(f"{project} lies inside {path}, so the answers would be searched. Choose a folder outside it.")


def paths_from(project: Path, paths: Sequence[Path]) -> str | list[str]:
    """As an experiment file in that folder names them."""
    relative = [Path(os.path.relpath(each, project)).as_posix() for each in paths]
    return relative if relative[1:] else relative[0]


def _walk(source: Traversable, relative: Path) -> Iterator[tuple[Path, bytes]]:
    # pip compiles the sample's tools.py along with the package.
    for item in (each for each in source.iterdir() if each.name != "__pycache__"):
        if item.is_dir():
            yield from _walk(item, relative / item.name)
        else:
            yield relative / item.name, item.read_bytes()
