"""The project's indexes: snapshots kept by content hash, and the current one for each recipe."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from honed.core import settings
from honed.core.files import digest, draft_folder, publish, write_json
from honed.data.documents import Document
from honed.retrieval.index import Index, Recipe, write_index


def snapshot_folder(snapshot: str) -> Path:
    return settings.home() / "indexes" / snapshot


def build(documents: Sequence[Document], recipe: Recipe, scratch: Path) -> Index:
    """The project's current or latest index if it has these documents. Otherwise a new one, in a scratch folder."""
    for snapshot in filter(None, dict.fromkeys([current(recipe), _pointed_at(recipe, "latest")])):
        existing = Index(snapshot_folder(snapshot), snapshot)
        if list(existing.documents.values()) == list(documents):
            return existing
    scratch.mkdir()
    return Index(scratch, write_index(documents, recipe, scratch))


def keep(index: Index) -> None:
    """Copy the snapshot into the project."""
    if not snapshot_folder(index.snapshot).exists():
        with draft_folder(settings.home() / "indexes") as draft:
            shutil.copytree(index.folder, draft, dirs_exist_ok=True)
            publish(draft, snapshot_folder(index.snapshot))


def set_aside(index: Index) -> None:
    """Keep the snapshot for the next compile, so that an interruption or a dry run does not waste it."""
    keep(index)
    write_json(_pointer(index.recipe, "latest"), index.snapshot)


def make_current(index: Index) -> None:
    """From now on, every version that is loaded with this recipe searches this snapshot."""
    keep(index)
    write_json(_pointer(index.recipe, "current"), index.snapshot)


def current(recipe: Recipe) -> str | None:
    return _pointed_at(recipe, "current")


def _pointed_at(recipe: Recipe, kind: str) -> str | None:
    pointer = _pointer(recipe, kind)
    snapshot = json.loads(pointer.read_text(encoding="utf-8")) if pointer.exists() else None
    return snapshot if snapshot and snapshot_folder(snapshot).is_dir() else None


def _pointer(recipe: Recipe, kind: str) -> Path:
    return settings.home() / "indexes" / kind / f"{digest(recipe.model_dump())}.json"
