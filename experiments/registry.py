"""One program's registered versions, their aliases and their files."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from honed.bundles.bundle import Bundle
from honed.core import settings
from honed.core.errors import BundleError, InputError
from honed.core.files import draft_folder, publish
from honed.experiments import own_store, tracking
from honed.experiments.evidence import SKETCH_TAG

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from honed.retrieval.snapshot import Snapshot

CHAMPION, CANDIDATE = "champion", "candidate"
BUNDLE_TAG, INDEX_RUN_TAG, SNAPSHOT_TAG, HISTORY_TAG = (
    "honed.bundle",
    "honed.index_run",
    "honed.index",
    "honed.champions",
)
INDEX_EXPERIMENT = "honed-indexes"

Version = Any
"""MLflow's `ModelVersion`, or an `own_store.Entry`."""


class Registry:
    def __init__(self, name: str, *, create: bool = False, client: "MlflowClient | None" = None) -> None:
        if not (create or client or tracking.exists()):
            raise InputError(
                f'"{name}" is not a bundle folder, and nothing has been compiled in {settings.home()}. '
                "Compile it first, or set HONED_HOME or MLFLOW_TRACKING_URI."
            )
        self.name, self._given = name, client
        if create:
            with tracking.locked(), _unless("RESOURCE_ALREADY_EXISTS"):
                self.client.create_registered_model(name)

    @cached_property
    def client(self) -> "MlflowClient":
        return self._given or tracking.connect()

    def find(self, selector: str) -> Version:
        """The version with this number or alias."""
        if version := self.lookup(selector):
            return version
        if not self.versions():
            raise InputError(
                f'There is no program or bundle folder "{self.name}". Compile it first, or check the name.'
            )
        if selector == CHAMPION:
            raise InputError(
                f"{self.name} has no champion yet. Run honed promote {self.name}, or use {self.name}@candidate."
            )
        raise InputError(f'{self.name} has no {"version" if selector.isdigit() else "alias"} "{selector}".')

    def lookup(self, selector: str) -> Version | None:
        if not self._given and (found := own_store.entry(self.name, selector)):
            return found
        get = self.client.get_model_version if selector.isdigit() else self.client.get_model_version_by_alias
        with _unless("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            return get(self.name, selector)
        return None

    def versions(self) -> list[Version]:
        with tracking.explained():
            return list(self.client.search_model_versions(f"name = '{self.name}'"))

    def scored_on(self, sketch: str) -> int:
        """How many versions were scored on largely these test rows."""
        rows = set(sketch.split())
        return sum(not rows.isdisjoint(each.tags.get(SKETCH_TAG, "").split()) for each in self.versions())

    def bundle(self, version: Version) -> Bundle:
        """The version's checked bundle, with its index brought into the project if it is not there."""
        expected = version.tags.get(BUNDLE_TAG)
        if not (expected or "").isalnum():
            raise BundleError(f"{self.name}/{version.version} was not registered by Honed.")
        bundle = Bundle(self.artifact(version.run_id, "bundle"))
        if bundle.manifest.id != expected:
            raise BundleError(f"The files of {self.name}/{version.version} are not the ones that were registered.")
        bundle.ref = f"{self.name}/{version.version}"
        self.bring_index(bundle, version.tags.get(INDEX_RUN_TAG, ""))
        return bundle

    def bring_index(self, bundle: Bundle, run_id: str) -> None:
        if (used := bundle.manifest.index) and bundle.lacks_index and not bundle.shelf.pointer():
            from honed.retrieval.snapshot import Snapshot

            bundle.shelf.keep(Snapshot(self.artifact(run_id, "index"), used.snapshot))

    def artifact(self, run_id: str, name: str) -> Path:
        """A run's artifact on this machine. One from a server is downloaded once."""
        if location := self._folder(run_id):
            return location / name
        if not (target := self._downloads(run_id) / name).exists():
            with tracking.explained(), draft_folder(target.parent) as draft:
                publish(Path(self.client.download_artifacts(run_id, name, str(draft))), target)
        return target

    def holds(self, run_id: str, name: str) -> bool:
        if location := self._folder(run_id):
            return (location / name).exists()
        with tracking.explained():
            return any(each.path == name for each in self.client.list_artifacts(run_id))

    def forget_downloads(self, version: Version) -> None:
        shutil.rmtree(self._downloads(version.run_id), ignore_errors=True)

    def champions(self) -> list[int]:
        """The versions that a rollback can return through, the present champion last."""
        with tracking.explained():
            return json.loads(self.client.get_registered_model(self.name).tags.get(HISTORY_TAG, "[]"))

    def crown(self, history: list[int]) -> None:
        """Make the last of these versions the champion."""
        with tracking.explained():
            self.client.set_registered_model_tag(self.name, HISTORY_TAG, json.dumps(history[-500:]))
            self.client.set_registered_model_alias(self.name, CHAMPION, str(history[-1]))

    def index_run(self, index: "Snapshot") -> str:
        """The run that holds this snapshot. It is uploaded once, however many versions use it."""
        experiment = tracking.experiment_id(self.client, INDEX_EXPERIMENT)
        wanted = f"tags.`{SNAPSHOT_TAG}` = '{index.id}' and attributes.status = 'FINISHED'"
        for run in self.client.search_runs([experiment], wanted, max_results=1):
            return run.info.run_id
        run_id = self.client.create_run(experiment, tags={SNAPSHOT_TAG: index.id}, run_name=self.name).info.run_id
        self.client.log_artifacts(run_id, str(index.folder), "index")
        self.client.set_terminated(run_id)
        return run_id

    def _folder(self, run_id: str) -> Path | None:
        """That of a run's artifacts, if it is on this machine."""
        if self._given or not (uri := own_store.artifact_uri(run_id)):
            with tracking.explained():
                uri = self.client.get_run(run_id).info.artifact_uri
        location = Path(uri.removeprefix("file://"))
        return location if location.is_absolute() and location.is_dir() else None

    @staticmethod
    def _downloads(run_id: str) -> Path:
        return settings.home() / "downloads" / "".join(filter(str.isalnum, run_id))


@contextmanager
def _unless(*codes: str) -> Iterator[None]:
    """Pass over MLflow's errors with these codes, and explain any other."""
    from mlflow.exceptions import MlflowException

    with tracking.explained():
        try:
            yield
        except MlflowException as error:
            if error.error_code not in codes:
                raise
