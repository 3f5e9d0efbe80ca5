"""Where Honed keeps things, and how much of the machine it may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import platformdirs

CORES = "HONED_CORES"


def home() -> Path:
    """This project's state: runs, bundles, indexes and remembered splits."""
    return Path(os.environ.get("HONED_HOME") or ".honed").expanduser().resolve()


_folder: ContextVar[Path | None] = ContextVar("honed_folder", default=None)


@contextmanager
def relative_to(folder: Path) -> Iterator[None]:
    """Inside this block, `located` starts from this folder."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def located(path: str | os.PathLike[str]) -> Path:
    """A path that a tools file gives starts from that file's folder, and any other from the working folder."""
    return ((_folder.get() or Path()) / Path(path).expanduser()).absolute()


def model_cache() -> Path:
    """Converted models, shared by all of a user's projects."""
    return Path(os.environ.get("HONED_CACHE") or platformdirs.user_cache_dir("honed")).expanduser().resolve() / "models"


def cores() -> int:
    """The processor cores that this process may run on, or as many as the environment allows it."""
    if (given := os.environ.get(CORES, "")).isdecimal():
        return max(int(given), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
