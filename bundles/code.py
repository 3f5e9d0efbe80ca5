"""A user's own Python files: which ones a program needs, and importing one version of them beside another."""

import ast
import builtins
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from honed.core.errors import HonedError, InputError, describe
from honed.core.files import digest
from honed.core.loans import importing, lend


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
    """Files held in memory and imported as if they lay in `folder`, so what runs is exactly what was checked.

    They become modules of a private package. So they meet neither the app's own modules nor another version's.
    """

    def __init__(self, folder: Path, files: Mapping[str, bytes]) -> None:
        self.folder, self.files = folder, dict(files)
        self._package = f"_honed_{digest([str(folder), {name: content.hex() for name, content in files.items()}])}"
        self._roots = {name.split("/")[0].removesuffix(".py") for name in files if name.endswith(".py")}

    def get(self, name: str) -> Any:
        """The object that `module:attribute` names."""
        module, _, attribute = name.partition(":")
        with self.blamed(what := f'"{name}" cannot be loaded'):
            return reduce(getattr, attribute.split("."), self.module(module, what))

    def module(self, name: str, what: str) -> ModuleType:
        if self._roots:
            lend(self._package, self._unload)
        with self.blamed(what):
            return self._import(name, fromlist=["__name__"])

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
            cause = describe(error).replace(f"{self._package}.", "").rstrip(".")
            raise InputError(f"{what}{place}: {cause}.{hint}") from error

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, *parts = fullname.split(".")
        if package != self._package:
            return None
        stem = "/".join(parts)
        for relative in (f"{stem}/__init__.py", f"{stem}.py"):
            if relative in self.files:
                loader = _Loader(self.folder / relative, self.files[relative], self._import)
                inside: list[str] | None = [] if relative.endswith("/__init__.py") else None
                return spec_from_file_location(fullname, loader.path, loader=loader, submodule_search_locations=inside)
        is_folder = not stem or any(name.startswith(f"{stem}/") for name in self.files)
        return ModuleSpec(fullname, None, is_package=True) if is_folder else None

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """`__import__` as these files see it."""
        root = name.split(".")[0]
        if level or root not in self._roots:
            return __import__(name, globals, locals, fromlist, level)
        if self._package not in sys.modules:
            sys.meta_path.insert(0, self)
        with importing(self._package):
            module = __import__(f"{self._package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{root}"]

    def _unload(self) -> None:
        # A new list, since another thread's import may be going through the old one.
        sys.meta_path = [each for each in sys.meta_path if getattr(each, "_package", None) != self._package]
        for name in [name for name in list(sys.modules) if name.partition(".")[0] == self._package]:
            del sys.modules[name]


class _Loader(SourceLoader):
    def __init__(self, path: Path, source: bytes, importer: Any) -> None:
        self.path, self._source, self._importer = path, source, importer

    def get_filename(self, fullname: str) -> str:
        return str(self.path)

    def get_data(self, path: str) -> bytes:
        return self._source

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._importer}
        super().exec_module(module)
