"""The project's indexes: snapshots kept by content hash, and the current one for each recipe."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from honed.core import settings
from honed.core.files import digest, draft_folder, publish, write_json
from honed.data.documents import Document
from honed.retrieval.index import Index, Recipe, write_index


def snapshot_folder(snapshot: str) -> Path:
    return settings.home() / "indexes" / snapshot


def build(documents: Sequence[Document], recipe: Recipe) -> Index:
    """An index of these documents. If the project has one already, it is opened instead."""
    note = _note("built", [recipe.model_dump(), [digest(asdict(document)) for document in documents]])
    if (snapshot := _read(note)) is None:
        with draft_folder(settings.home() / "indexes") as draft:
            snapshot = write_index(documents, recipe, draft)
            publish(draft, snapshot_folder(snapshot))
        write_json(note, snapshot)
    return Index(snapshot_folder(snapshot), snapshot)


def make_current(index: Index) -> None:
    """From now on, every version that is loaded with this recipe searches this snapshot."""
    write_json(_note("current", index.recipe.model_dump()), index.snapshot)


def current(recipe: Recipe) -> str | None:
    return _read(_note("current", recipe.model_dump()))


def _note(kind: str, key: object) -> Path:
    return settings.home() / "indexes" / kind / f"{digest(key)}.json"


def _read(note: Path) -> str | None:
    snapshot = json.loads(note.read_text(encoding="utf-8")) if note.exists() else None
    return snapshot if snapshot and snapshot_folder(snapshot).is_dir() else None
