"""Looking a version up in the project's own SQLite store, without the two seconds that importing MLflow takes.

It only reads. Whatever it does not find, or cannot be sure of, is None, and is then asked of MLflow.
"""

import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from honed.core import settings
from honed.experiments import tracking

_VERSION = """
SELECT version, run_id FROM model_versions AS v
WHERE workspace = 'default' AND name = :name AND current_stage != 'Deleted_Internal' AND (
    CAST(version AS TEXT) = :selector OR version IN (
        SELECT version FROM registered_model_aliases
        WHERE workspace = v.workspace AND name = :name AND alias = :selector
    )
)
"""
_TAGS = "SELECT key, value FROM model_version_tags WHERE workspace = 'default' AND name = :name AND version = :version"


@dataclass(frozen=True)
class Entry:
    """What Honed reads of MLflow's `ModelVersion`."""

    name: str
    version: int
    run_id: str
    tags: dict[str, str]


def entry(name: str, selector: str) -> Entry | None:
    for version, run_id in _rows(_VERSION, name=name, selector=selector):
        if tags := dict(_rows(_TAGS, name=name, version=version)):
            return Entry(name, version, run_id, tags)
    return None


def artifact_uri(run_id: str) -> str | None:
    return next((uri for (uri,) in _rows("SELECT artifact_uri FROM runs WHERE run_uuid = :run", run=run_id)), None)


def _rows(query: str, **values: Any) -> list[Any]:
    with suppress(OSError, sqlite3.Error):
        if tracking.is_own() and not tracking.moved_from():
            file = Path(settings.home(), tracking.DATABASE).as_uri()
            with closing(sqlite3.connect(f"{file}?mode=ro", timeout=20, uri=True)) as database:
                return database.execute(query, values).fetchall()
    return []
