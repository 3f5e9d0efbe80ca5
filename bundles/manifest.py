"""A bundle's manifest: what the program is, what it was measured at, and a checksum of each file."""

import json
from pathlib import Path
from typing import Any

from honed.bundles.databases import DatabaseUsed
from honed.bundles.spec import Frozen
from honed.core.errors import BundleError
from honed.core.files import checksum, checksums, digest, write_json
from honed.models.entry import ModelEntry
from honed.models.judge import JudgeSettings
from honed.programs.acting.limits import RunLimits
from honed.programs.acting.rungs import ReflexionSetting, RungSetting
from honed.programs.assisting.settings import Caching, MemorySettings, Route
from honed.programs.guards.settings import GuardSettings
from honed.programs.routing.intents import Intent
from honed.programs.teams.settings import TeamSettings
from honed.retrieval.recipe import Recipe
from honed.tools.toolbox import Pin

FORMAT = 1
FILE = "manifest.json"
CODE = "code"


class IndexUsed(Frozen):
    recipe: Recipe
    snapshot: str
    """The snapshot that the scores were measured on."""


class Labelling(Frozen):
    """How the program's labelled files are read and scored."""

    metric: str
    columns: dict[str, str] = {}
    group: str | None = None
    margin: float = 2.0
    long_replies: bool = False
    """An assistant's answers are scored by their key facts."""
    judge: JudgeSettings | None = None
    judge_identity: str | None = None
    personal_data: list[str] = []
    """The kinds that are replaced by placeholders."""


class Acting(Frozen):
    """An agent's tools and limits."""

    file: str | None = None
    """The name of the tools file."""
    pins: dict[str, Pin] = {}
    limits: RunLimits | None = None
    first_tool: str | None = None


class Setup(Frozen):
    """Settings that a program's constructor is given if it has a parameter of the same name."""

    intents: dict[str, Intent] = {}
    encoders: list[str] = []
    """The embedded ones that the experiment lists."""
    models_listed: bool = False
    rung: RungSetting = "auto"
    chain: list[str] = []
    reflexion: ReflexionSetting = "auto"
    remote_models: bool = False
    routes: dict[str, Route] = {}
    guards: GuardSettings = GuardSettings()
    memory: MemorySettings | None = None
    cache: Caching = "exact"
    drafts: bool = False
    team: TeamSettings | None = None

    @property
    def programs(self) -> list[str]:
        """The user's own that routes lead to."""
        return list(dict.fromkeys(route.to for route in self.routes.values() if ":" in route.to))


class Manifest(Frozen):
    name: str
    program: str
    """A built-in program's name, or `module:Class`."""
    fingerprint: dict[str, str]
    models: list[ModelEntry]
    rules: str
    encoder: str | None
    revisions: dict[str, str]
    """The revision of each encoder and reranker."""
    index: IndexUsed | None
    database: DatabaseUsed | None = None
    acting: Acting = Acting()
    setup: Setup = Setup()
    labelling: Labelling
    scores: dict[str, dict[str, Any]]
    created: str
    honed: str
    files: dict[str, str] = {}
    id: str = ""
    """A hash of all the above, and so of the whole bundle."""

    @property
    def code(self) -> dict[str, str]:
        """Those of the `files` that are the user's own."""
        return {name: each for name, each in self.files.items() if name.startswith(f"{CODE}/")}


def seal(manifest: Manifest, folder: Path) -> Manifest:
    """Write the manifest for the files that are now in the folder."""
    content = {**manifest.model_dump(mode="json", exclude={"id"}), "files": checksums(folder)}
    content["id"] = digest(content)
    write_json(folder / FILE, {"format": FORMAT, **content})
    return Manifest.model_validate(content)


def verify(folder: Path) -> Manifest:
    """The manifest of a bundle whose every file is as it was saved."""
    if not (folder / FILE).is_file():
        raise BundleError(
            f"{folder} is not a bundle: " + (f"it has no {FILE}." if folder.exists() else "it does not exist.")
        )
    try:
        content = json.loads((folder / FILE).read_text(encoding="utf-8"))
        if content.pop("format") > FORMAT:
            raise BundleError(f"{folder} was saved by a newer Honed. Upgrade Honed to open it.")
        manifest = Manifest.model_validate(content)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise _damaged(folder, f"{FILE} cannot be read") from None
    if content.pop("id", None) != digest(content):
        raise _damaged(folder, f"{FILE} has been changed")
    for name, expected in manifest.files.items():
        path = folder / name
        if not path.is_file() or ".." in Path(name).parts or Path(name).is_absolute():
            raise _damaged(folder, f"{name} is missing")
        if checksum(path) != expected:
            raise _damaged(folder, f"{name} has been changed")
    return manifest


def _damaged(folder: Path, problem: str) -> BundleError:
    return BundleError(f"The bundle in {folder} is damaged: {problem}. Export or compile it again.")
