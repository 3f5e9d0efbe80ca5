"""`files`: the text files in one folder."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath

from honed.core.errors import InputError
from honed.core.settings import located
from honed.data.text import read_text
from honed.tools.builtin.pages import Page, paged
from honed.tools.builtin.places import SHARED, replace_file, using
from honed.tools.declare import tool
from honed.tools.errors import ToolError
from honed.tools.toolset import Toolset

MAX_FILE_BYTES = 10 * 2**20
MAX_LISTED = 10_000

# Control characters, and what Python puts for the bytes of a name that is not UTF-8.
_UNWRITABLE = re.compile(r"[\x00-\x1f\ud800-\udfff]")


def files(folder: str | Path, writable: bool = False) -> Toolset:
    """The tools `list_files`, `read_file` and, if `writable`, `write_file`. None reaches outside `folder`."""
    top = located(folder)

    @tool(effect="read")
    def list_files(folder: str = "", page: Page = 1) -> str:
        """List the files.

        Args:
            folder: Leave out to list all.
            page: Which page of a long list.
        """
        with using("The folder"):
            root = _root(top)
            if not (start := _inside(root, folder)).is_dir():
                raise ToolError(f'There is no folder "{folder}".')
            names = list(islice(_names(root, start), MAX_LISTED + 1))
        if len(names) > MAX_LISTED:
            names[-1] = f"[Only the first {MAX_LISTED:,} are listed. Name a folder.]"
        return paged("\n".join(names) or "There are no files.", page)

    @tool(effect="read")
    def read_file(path: str, page: Page = 1) -> str:
        """Read a text file.

        Args:
            path: Such as notes/plan.txt.
            page: Which page of a long file.
        """
        with using("The file"):
            if not (target := _inside(_root(top), path)).is_file():
                raise ToolError(f'There is no file "{path}".')
            if target.stat().st_size > MAX_FILE_BYTES:
                raise ToolError(f'"{path}" is larger than the limit of {MAX_FILE_BYTES // 2**20} MB.')
            try:
                text = read_text(target)
            except InputError:
                text = None
        if text is None or "\0" in text:
            raise ToolError(f'"{path}" is not text in UTF-8, UTF-16 or Windows-1252.')
        return paged(text or "The file is empty.", page)

    @tool(simulate=_wrote)
    def write_file(path: str, text: str) -> str:
        """Write a text file, replacing any file of that name.

        Args:
            path: Such as notes/plan.txt.
            text: All that the file will hold.
        """
        with using("The file"):
            target = _inside(_root(top), path)
            if path.endswith(("/", "\\")) or (target.exists() and not target.is_file()):
                raise ToolError(f'"{path}" is not a file.')
            replace_file(target, text.encode(), SHARED)
        return _wrote(path, text)

    return Toolset("files", [list_files, read_file, *([write_file] if writable else [])])


def _wrote(path: str, text: str) -> str:
    return f"Wrote {len(text):,} characters to {path}."


def _root(folder: Path) -> Path:
    if not folder.is_dir():
        raise ToolError(f'The folder "{folder.name}" does not exist.')
    return folder.resolve()


def _inside(root: Path, name: str) -> Path:
    if (target := _reached(root, name)) is None:
        raise ToolError(f'"{name}" is not allowed. Use a path inside the folder, with no ".." and no hidden name.')
    return target


def _reached(root: Path, name: str) -> Path | None:
    """Where a path leads. Both the path and its end have to be inside the folder, and not hidden."""
    given = PurePosixPath(name.replace("\\", "/"))
    if PureWindowsPath(name).anchor or _UNWRITABLE.search(name) or _hidden(given.parts):
        return None
    target = Path(os.path.realpath(root / given))
    # At a loop of links, realpath gives up and leaves the rest of the path unresolved.
    if not target.is_relative_to(root) or any(each.is_symlink() for each in (target, *target.parents)):
        return None
    return None if _hidden(target.relative_to(root).parts) else target


def _hidden(parts: tuple[str, ...]) -> bool:
    return any(part.startswith(".") for part in parts)


def _names(root: Path, start: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(start):
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        for name in sorted(names):
            relative = Path(parent, name).relative_to(root).as_posix()
            if (target := _reached(root, relative)) and target.is_file():
                yield relative
