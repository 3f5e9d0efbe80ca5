"""Saving a compiled program, and opening it again."""

import json
import shutil
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import dspy

from honed.bundles.build import construct
from honed.bundles.code import Code, is_own
from honed.bundles.databases import Whereabouts
from honed.bundles.manifest import CODE, FILE, Manifest, seal, verify
from honed.bundles.rebinding import Rebinding, rebound, stand_ins
from honed.bundles.spec import Spec, changes
from honed.bundles.toolfile import FOLDER as TOOLS
from honed.bundles.toolfile import Tools, gather_tools, toolbox_from, tools_in
from honed.bundles.weights import WEIGHTS, read_weights, write_weights
from honed.core import settings
from honed.core.errors import BundleError, InputError
from honed.core.files import draft_folder, jsonable, write_json
from honed.core.parts import fittables, walk
from honed.core.progress import log
from honed.core.protocols import Weights
from honed.models.embedded.store import pinned
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
from honed.programs.agent import Agent
from honed.programs.assistant import Assistant
from honed.programs.base import serve
from honed.programs.interface import fingerprint
from honed.retrieval.index import Following, Index
from honed.retrieval.recipe import Recipe
from honed.retrieval.shelf import Shelf
from honed.tools.toolbox import Toolbox

SPEC, TUNED, INDEX = "program.json", "tuned.json", "index"


def write_code(files: Mapping[str, bytes], folder: Path) -> Code:
    for name, content in files.items():
        (folder / CODE / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / CODE / name).write_bytes(content)
    return Code(folder / CODE, files)


def save(folder: Path, manifest: Manifest, spec: Spec, program: dspy.Module, tuned: Iterable[str]) -> "Bundle":
    """Finish the bundle in a folder that holds nothing yet but its code."""
    write_json(folder / SPEC, spec)
    write_json(folder / TUNED, sorted(set(tuned)))
    write_weights(folder, program)
    seal(manifest, folder)
    return Bundle(folder)


class Bundle:
    """A folder whose files have been checked against its manifest."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = verify(folder)
        self.spec = Spec.model_validate(self._json(SPEC))
        self.ref: str | None = None
        """`NAME/3`, if it came from the registry."""

    @cached_property
    def tuned(self) -> frozenset[str]:
        """The keys of the rows that steered the compile."""
        return frozenset(self._json(TUNED))

    def adopt(self, tools: Path | None = None) -> None:
        """Record that this project compiled the bundle, and from which tools. It then runs here without `trust`."""
        write_json(self._mark, {"name": self.manifest.name, "tools": tools and str(tools.resolve())})

    def code(self, trust: bool, needed_for: str) -> Code:
        """The bundle's Python files, if `needed_for` names something in them."""
        if is_own(needed_for):
            self._require_trust(trust, f"runs the Python code {needed_for}")
        return self._code

    @cached_property
    def shelf(self) -> Shelf:
        """Where its index lies: in the folder of an export, and otherwise in the project."""
        used = self.manifest.index
        return Shelf.of(used.recipe) if used and not (self.folder / INDEX).exists() else Shelf(self.folder / INDEX)

    def snapshot_id(self) -> str | None:
        """The snapshot to search: the current one, or else the one that was scored."""
        used = self.manifest.index
        return None if used is None else (self.shelf.pointer() or used).snapshot

    @property
    def lacks_index(self) -> bool:
        return bool((identity := self.snapshot_id()) and not (self.shelf.folder / identity).is_dir())

    def require_trust_for(self, entries: Iterable[ModelEntry], trust: bool) -> None:
        for entry in (each for each in entries if each.needs_trust):
            self._require_trust(trust, entry.destination)

    def load(
        self,
        *,
        models: Rebinding | None = None,
        tools: Tools | None = None,
        database: Whereabouts | None = None,
        trust: bool = False,
    ) -> dspy.Module:
        manifest = self.manifest
        code = self.code(trust, next(iter(manifest.setup.programs), manifest.program))
        given = stand_ins(models, [entry.name for entry in manifest.models])
        entries, spec = self._rebound(given, trust)
        self.require_trust_for([manifest.index.recipe.encoder] if manifest.index else [], trust)
        source, toolbox = self._source(), self._toolbox(tools, trust)
        index = Index(source) if source else None
        if database is not None and not manifest.database:
            raise InputError(f"database=: {manifest.name} was compiled with no database.")
        used = manifest.database
        tables = used.open(manifest.name, self.folder, database, partial(self._require_trust, trust)) if used else None
        with pinned(manifest.revisions):
            program = construct(
                manifest.program, code, index, manifest.encoder, toolbox, manifest.acting, manifest.setup, tables
            )
        for change in changes(manifest.fingerprint, fingerprint(program)):
            raise BundleError(
                f"The signature has changed since {manifest.name} was compiled: {change.setting} was "
                f'"{change.before or "absent"}" and is now "{change.after or "absent"}". Compile it again.'
            )
        gateway = Gateway(entries, manifest.rules)
        gateway.taught_placeholders = bool(manifest.labelling.personal_data)
        if source:
            gateway.shows = lambda ids, quotes: source.current().shows(ids, quotes)
            if (kept := spec.quoting_only(gateway.shows)) != spec:
                log.warning(
                    "Demos that quote deleted or restricted text were dropped from %s. Compile it again.",
                    manifest.name,
                )
                spec = kept
        learned = read_weights(self.folder) if WEIGHTS in manifest.files else Weights()
        for path, trained in fittables(program).items():
            trained.weights = learned.under(f"{path}/")
        origin = {"name": manifest.name, "bundle": manifest.id, "ref": self.ref, "folder": str(self.folder.resolve())}
        stood_in = str(Path(tools).resolve()) if isinstance(tools, str | Path) else tools is not None or None
        for path, part in walk(program):
            if isinstance(part, Agent):
                part.origin = origin | {"part": path, "models": jsonable(given), "tools": stood_in}
            elif isinstance(part, Assistant):
                part.known_as = manifest.name
        with pinned(manifest.revisions):
            return serve(spec.apply(program), gateway)

    def export(self, target: Path) -> None:
        """Copy the bundle and its index to a new or empty folder, which then needs only its database, if it has one."""
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{target} already exists and is not empty. Choose a new folder.")
        source = self._source()
        with draft_folder(target.resolve().parent) as draft:
            for name in (FILE, *self.manifest.files):
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.folder / name, draft / name)
            if source:
                Shelf.create(draft / INDEX, source.current())
            if target.exists():
                target.rmdir()
            draft.rename(target)

    @cached_property
    def _code(self) -> Code:
        files = {name.removeprefix(f"{CODE}/"): (self.folder / name).read_bytes() for name in self.manifest.code}
        return Code(self.folder.resolve() / CODE, files)

    @property
    def _mark(self) -> Path:
        return settings.home() / "compiled" / f"{self.manifest.id}.json"

    def _require_trust(self, trust: bool, action: str) -> None:
        if not trust and not self._mark.exists():
            raise BundleError(
                f"{self.manifest.name} was compiled outside this project, and it {action}. "
                "If you trust its source, pass trust=True (--trust on the command line)."
            )

    def _json(self, name: str) -> Any:
        if name not in self.manifest.files:
            raise BundleError(f"The bundle in {self.folder} is damaged: {name} is missing.")
        return json.loads((self.folder / name).read_text(encoding="utf-8"))

    def _source(self) -> Following | None:
        if (used := self.manifest.index) is None:
            return None
        if self.lacks_index and not self.shelf.pointer():
            raise BundleError(f"The bundle in {self.folder} has no index. Use honed export, which copies it in.")

        def check(found: Recipe) -> None:
            if found != used.recipe:
                differing = (name for name, value in found.knobs.items() if value != used.recipe.knobs[name])
                raise BundleError(
                    f"The index in {self.shelf.folder} was built with another {next(differing, 'recipe')} than "
                    f"{self.manifest.name} was compiled with. Export the bundle again."
                )

        return Following(self.shelf, check, used.snapshot)

    def _toolbox(self, tools: Tools | None, trust: bool) -> Toolbox | None:
        acting = self.manifest.acting
        if acting.file is None:
            if tools is not None:
                raise InputError(f"tools=: {self.manifest.name} was compiled with no tools file.")
            return None
        if isinstance(tools, str | Path):
            toolbox = toolbox_from(Path(tools), gather_tools(Path(tools)), acting.pins)
        else:
            self._require_trust(trust, f"runs the Python code in {acting.file}")
            files = tools_in(self._code)
            toolbox = toolbox_from(self._tools_home() or self.folder / CODE / TOOLS / acting.file, files, acting.pins)
            toolbox.stand_in(tools or ())
        for name in acting.pins.keys() - toolbox.tools.keys():
            log.warning('The tool "%s" is no longer there. Compile %s again.', name, self.manifest.name)
        return toolbox

    def _tools_home(self) -> Path | None:
        """Where the tools file lay at the compile. In that project, its tools go on using the data beside it."""
        place = json.loads(self._mark.read_text(encoding="utf-8"))["tools"] if self._mark.exists() else None
        return Path(place) if place and Path(place).parent.is_dir() else None

    def _rebound(self, given: dict[str, ModelEntry], trust: bool) -> tuple[list[ModelEntry], Spec]:
        """The models to call, and the spec with its predictors bound to them."""
        saved, spec = {entry.name: entry for entry in self.manifest.models}, self.spec
        self.require_trust_for((entry for entry in saved.values() if entry.name not in given), trust)
        for path, prompting in spec.predictors.items():
            spec = spec.with_prompting([path], binding=rebound(prompting.binding, given))
        return list({entry.name: entry for entry in (saved | given).values()}.values()), spec
