"""What differs between two bundles."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from honed.bundles.bundle import Bundle
from honed.bundles.manifest import CODE
from honed.bundles.spec import Change, changes
from honed.bundles.weights import WEIGHTS
from honed.experiments.references import open_bundle


@dataclass(frozen=True)
class Difference:
    refs: tuple[str, str]
    metrics: tuple[str, str]
    scores: tuple[dict[str, Any], dict[str, Any]]
    """Each as measured at its compile, perhaps on different test rows."""
    changes: list[Change]


def diff(first: str | Path, second: str | Path) -> Difference:
    """No code in either bundle is run."""
    before, after = open_bundle(first), open_bundle(second)
    shared = {entry.name for entry in before.manifest.models} & {entry.name for entry in after.manifest.models}
    return Difference(
        refs=(str(first), str(second)),
        metrics=(before.manifest.labelling.metric, after.manifest.labelling.metric),
        scores=(before.manifest.scores["compiled"], after.manifest.scores["compiled"]),
        changes=list(changes(_settings(before, shared), _settings(after, shared))),
    )


def _settings(bundle: Bundle, models: set[str]) -> dict[str, Any]:
    manifest = bundle.manifest
    entries = [entry for entry in manifest.models if entry.name in models]
    files = {name: checksum[:12] for name, checksum in manifest.files.items() if name.startswith((CODE, WEIGHTS))}
    setup = manifest.setup.model_dump(mode="json", exclude={"encoders", "models_listed", "remote_models"})
    setup["database"] = manifest.database and manifest.database.settings.model_dump(mode="json")
    return {
        "program": manifest.program,
        "rules": manifest.rules,
        **bundle.spec.settings(),
        "index": manifest.index and manifest.index.snapshot,
        "rows compiled on": len(bundle.tuned),
        **{f"revision of {name}": revision for name, revision in manifest.revisions.items()},
        **{
            f"{key} of {entry.name}": value for entry in entries for key, value in entry.model_dump(mode="json").items()
        },
        **{f"tool {name}": pin.spec.model_dump_json(indent=1) for name, pin in manifest.acting.pins.items()},
        **manifest.acting.model_dump(include={"limits", "first_tool"}, exclude_none=True),
        **{f"{name} (as set)": _in_lines(value) for name, value in setup.items()},
        **files,
    }


def _in_lines(value: Any) -> Any:
    """So that only the lines that differ are shown."""
    return json.dumps(value, indent=1, ensure_ascii=False) if isinstance(value, dict | list) else value
