"""A starter project: the help-desk sample and experiment files for it."""

from collections.abc import Iterator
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


def _walk(source: Traversable, relative: Path) -> Iterator[tuple[Path, bytes]]:
    # pip compiles the sample's tools.py along with the package.
    for item in (each for each in source.iterdir() if each.name != "__pycache__"):
        if item.is_dir():
            yield from _walk(item, relative / item.name)
        else:
            yield relative / item.name, item.read_bytes()
