"""Where Honed keeps things, and how much of the machine it may use."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """This project's state: runs, bundles, indexes and remembered splits."""
    return Path(os.environ.get("HONED_HOME") or ".honed").expanduser().resolve()


def model_cache() -> Path:
    """Converted models, shared by all of a user's projects."""
    return Path(os.environ.get("HONED_CACHE") or platformdirs.user_cache_dir("honed")).expanduser().resolve() / "models"


def cores() -> int:
    """The processor cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
