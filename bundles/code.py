"""A user's own Python files: which ones a program needs, and importing one version of them beside another."""

import ast
import importlib.util
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from honed.core.errors import HonedError, InputError, describe

_importing = threading.RLock()


def is_own(name: str) -> bool:
    """Whether a `program:` or `metric:` names the user's code, as `module:attribute`."""
    return ":" in name


def gather(folder: Path, names: Iterable[str], extra: Iterable[str] = ()) -> dict[str, bytes]:
    """The folder's files that define these names or that those import, plus the extra ones, by relative path."""
    files: dict[str, bytes] = {}
    wanted = [name.partition(":")[0] for name in names if is_own(name)]
    while wanted:
        parts = wanted.pop().split(".")
        for stem in ("/".join(parts[: depth + 1]) for depth in range(len(parts))):
            for relative in (f"{stem}.py", f"{stem}/__init__.py"):
                if stem and relative not in files and (folder / relative).is_file():
                    files[relative] = (folder / relative).read_bytes()
                    wanted += _imports(files[relative], relative)
    for relative in extra:
        path = folder / relative
        if not path.is_file() or ".." in Path(relative).parts or Path(relative).is_absolute():
            raise InputError(f'include: "{relative}" is not a file inside {folder}.')
        files[Path(relative).as_posix()] = path.read_bytes()
    return files


def _imports(source: bytes, relative: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{relative}, line {getattr(error, 'lineno', 1)}: {error.args[0]}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = relative.split("/")[: -node.level] if node.level else []
            yield from (".".join([*package, *filter(None, [node.module]), alias.name]) for alias in node.names)


class Code(MetaPathFinder):
    """Files held in memory and imported as if they lay in `folder`, so what runs is exactly what was checked."""

    def __init__(self, folder: Path, files: Mapping[str, bytes]) -> None:
        self.folder, self.files = folder, dict(files)
        self._modules: dict[str, Any] = {}
        self._roots = {name.split("/")[0].removesuffix(".py") for name in files if name.endswith(".py")}

    def get(self, name: str) -> Any:
        """The object that `module:attribute` names."""
        module, _, attribute = name.partition(":")
        with self.blamed(f'"{name}" cannot be loaded'), self._in_front():
            return reduce(getattr, attribute.split("."), importlib.import_module(module))

    @contextmanager
    def blamed(self, what: str) -> Iterator[None]:
        """Turn a failure in the user's code into one message that names its line."""
        try:
            yield
        except HonedError:
            raise
        except Exception as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(str(self.folder))]
            place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
            hint = " A file that the code reads belongs under include." if isinstance(error, FileNotFoundError) else ""
            raise InputError(f"{what}{place}: {describe(error).rstrip('.')}.{hint}") from error

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        stem = fullname.replace(".", "/")
        for relative in (f"{stem}/__init__.py", f"{stem}.py"):
            if relative in self.files:
                loader = _Loader(self.folder / relative, self.files[relative])
                return importlib.util.spec_from_file_location(fullname, self.folder / relative, loader=loader)
        inside = any(name.startswith(f"{stem}/") and name.endswith(".py") for name in self.files)
        return ModuleSpec(fullname, None, is_package=True) if inside else None

    @contextmanager
    def _in_front(self) -> Iterator[None]:
        """Let these files answer for their module names. Modules that the app imported itself are put back after."""

        def take() -> dict[str, Any]:
            return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in self._roots}

        with _importing:
            others = take()
            sys.modules.update(self._modules)
            # The latest version stays last in line, for imports made inside functions.
            sys.meta_path[:] = [
                self,
                *(f for f in sys.meta_path if not (isinstance(f, Code) and f._roots <= self._roots)),
            ]
            try:
                yield
            finally:
                sys.meta_path.append(sys.meta_path.pop(0))
                self._modules = take()
                loaders = [module.__loader__ for module in others.values() if getattr(module, "__file__", None)]
                theirs = any(not isinstance(loader, _Loader) for loader in loaders)
                sys.modules.update(others if theirs else self._modules)


class _Loader(SourceLoader):
    def __init__(self, path: Path, source: bytes) -> None:
        self._path, self._source = path, source

    def get_filename(self, fullname: str) -> str:
        return str(self._path)

    def get_data(self, path: str) -> bytes:
        return self._source
