"""The cache of converted models: find one by name, or download and convert it once."""

import gc
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from honed.core import progress, settings
from honed.core.errors import describe
from honed.core.files import checksums, digest, draft_folder, publish, write_json
from honed.models.errors import ModelUnavailable

Role = Literal["encoder", "reranker", "lm"]

LAYOUTS: dict[Role, str] = {"encoder": "v2", "reranker": "v2", "lm": "v1"}
"""Each changes when its conversion's files do, so that older ones are converted again."""
FACTS = "honed.json"

# Weights in any other form are pickles, and Python files are code to run.
_DOWNLOADED = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]


@dataclass(frozen=True)
class Converted:
    name: str
    revision: str
    folder: Path

    def facts(self) -> dict[str, Any]:
        """What the conversion recorded: runtime, precision, context size and the check's result."""
        return json.loads((self.folder / FACTS).read_text(encoding="utf-8"))


_pins: ContextVar[Mapping[str, str] | None] = ContextVar("honed_pins", default=None)


@contextmanager
def pinned(revisions: Mapping[str, str]) -> Iterator[None]:
    """Inside this block, these models are opened at these revisions, whoever asks for them."""
    token = _pins.set(revisions)
    try:
        yield
    finally:
        _pins.reset(token)


def pinned_revision(name: str) -> str | None:
    return (_pins.get() or {}).get(name)


def converted(name: str, role: Role, revision: str | None = None) -> Converted:
    """The named hub model or local folder, ready to run. Once converted, it needs no network."""
    revision = revision or pinned_revision(name)
    is_folder = Path(name).is_absolute()
    label = digest(name) if is_folder else re.sub(r"[^\w.-]+", "--", name)
    shelf = settings.model_cache() / LAYOUTS[role] / role / label
    if is_folder:
        revision = _folder_revision(Path(name), shelf, revision)
    if found := _find(shelf, revision):
        return Converted(name, found.name, found)

    shelf.mkdir(parents=True, exist_ok=True)
    with FileLock(shelf / ".lock"), progress.task(f"Preparing {name} (first use only)"):
        if found := _find(shelf, revision):
            return Converted(name, found.name, found)
        source = Path(name) if is_folder else _download(name, revision)
        target = shelf / (revision if is_folder and revision else source.name)
        if not target.exists():
            _convert(name, role, source, target)
    return Converted(name, target.name, target)


def original(model: Converted) -> Path:
    """The files that a model was converted from, downloaded again if they are gone."""
    folder = Path(model.name)
    if not folder.is_absolute():
        source = _downloaded(model.name, model.revision)
        return source if any(source.glob("*.safetensors")) else _download(model.name, model.revision)
    if _folder_revision(folder, model.folder.parent, None) != model.revision:
        raise ModelUnavailable(f"The model in {folder} has changed since the index was built. Build it again.")
    return folder


def fetched(name: str, revision: str | None) -> tuple[Path, str]:
    """The files and the revision of a model that is run as it is."""
    if Path(name).is_absolute():
        return Path(name), _folder_revision(Path(name), settings.model_cache() / "unconverted" / digest(name), revision)
    return (folder := _download(name, revision)), folder.name


def _find(shelf: Path, revision: str | None) -> Path | None:
    ready = [facts.parent for facts in shelf.glob(f"[!.]*/{FACTS}") if revision in (None, facts.parent.name)]
    return max(ready, key=lambda folder: folder.stat().st_mtime, default=None)


def _folder_revision(folder: Path, shelf: Path, wanted: str | None) -> str:
    """A hash of the folder's content, worked out again only when a file's size or time changes."""
    if wanted and _find(shelf, wanted):
        return wanted
    if not folder.is_dir():
        raise ModelUnavailable(f"The model folder {folder} does not exist.")
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()]
    note = shelf / f".{digest(sorted(stamps))}.json"
    if not note.exists():
        write_json(note, digest(checksums(folder)))
    revision = json.loads(note.read_text(encoding="utf-8"))
    if wanted not in (None, revision):
        raise ModelUnavailable(f"The model in {folder} has changed since the program was compiled. Compile it again.")
    return revision


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class NoBar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **{**kwargs, "disable": True})  # type: ignore[no-untyped-call]

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=_DOWNLOADED, tqdm_class=NoBar))
    except Exception as error:
        raise ModelUnavailable(
            f"The model {name} could not be downloaded ({describe(error)[:200]}). "
            "Check its name and the network; a gated model also needs HF_TOKEN."
        ) from error


_downloaded = lru_cache(maxsize=16)(_download)


def torch_command(module: str) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that run one of this package's modules in a process of its own."""
    defaults = {
        # Threads that spin while they wait make torch many times slower when the cores have other work.
        "OMP_WAIT_POLICY": "PASSIVE",
        # cuBLAS gives the same result twice only with a fixed workspace.
        "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    }
    # -P keeps the working folder off its path, where a user's own file could shadow a library.
    return [sys.executable, "-P", "-m", f"honed.models.embedded.{module}"], {**defaults, **os.environ}


@contextmanager
def importing() -> Iterator[None]:
    """For such a process. Torch and its kin make many lasting objects, which the collector would keep going through."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def require_safetensors(name: str, folder: Path) -> None:
    # sentence-transformers keeps later layers in folders such as 2_Dense, and falls back to a pickle there.
    parts = [each.parent for each in folder.glob("[0-9]*_*/pytorch_model.bin")]
    if not all(any(each.rglob("*.safetensors")) for each in (folder, *parts)):
        raise ModelUnavailable(f"{name} has no safetensors weights. Other formats are pickles, which are never loaded.")


def _convert(name: str, role: Role, source: Path, target: Path) -> None:
    require_safetensors(name, source)
    with draft_folder(target.parent) as draft:
        # A process of its own keeps torch, and the converters' chatter, out of the caller's.
        command, environment = torch_command("convert")
        command += [role, str(source), str(draft)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, env=environment)
        if result.returncode:
            cause = (result.stderr.strip().splitlines() or [f"exit code {result.returncode}"])[-1]
            raise ModelUnavailable(f"{name} could not be converted: {cause[:400]}")
        publish(draft, target)
