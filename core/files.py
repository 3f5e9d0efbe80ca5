"""Hashing, and writing so that a reader sees either all of a file or none of it."""

import hashlib
import json
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python


def jsonable(value: Any) -> Any:
    """The value as plain JSON data. Arrays become lists, database rows objects, and other strangers text."""
    return to_jsonable_python(value, inf_nan_mode="null", fallback=_stranger)


def _stranger(item: Any) -> Any:
    if hasattr(item, "tolist"):
        return item.tolist()
    return dict(item) if isinstance(item, sqlite3.Row) else getattr(item, "_asdict", item.__str__)()


def digest(value: Any) -> str:
    """A hash of JSON data that does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=jsonable).encode()).hexdigest()[:24]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksums(folder: Path) -> dict[str, str]:
    """The checksum of every file below a folder, by relative path."""
    return {path.relative_to(folder).as_posix(): checksum(path) for path in sorted(folder.rglob("*")) if path.is_file()}


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, f"{json.dumps(value, indent=1, default=jsonable)}\n".encode())


def write_bytes(path: Path, content: bytes, *, private: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.touch(0o600 if private else 0o666)
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A scratch folder to fill and `publish`. Whatever is left unpublished is removed."""
    draft = parent / f".draft-{uuid.uuid4().hex}"
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def publish(draft: Path, target: Path) -> Path:
    """Give a finished folder the name of its content. If another process got there first, its copy stands."""
    try:
        draft.rename(target)
    except OSError:
        if not target.is_dir():
            raise
    return target
