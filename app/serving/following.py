"""Keeping up with a reference, whose alias may move and whose registry may be down."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from honed.app.serving.versions import Version
from honed.bundles.bundle import Bundle
from honed.core import settings
from honed.core.errors import BundleError, HonedError, InputError
from honed.core.files import digest, write_json
from honed.core.progress import log
from honed.experiments.references import in_registry

WITHDRAWN_TAG = "honed.withdrawn"


class Reference:
    """A folder stays as it was opened. Only a name needs MLflow."""

    def __init__(self, ref: str, trust: bool) -> None:
        self.ref, self._trust, self._parsed = ref, trust, in_registry(ref)
        self._registry: Any = None

    @property
    def name(self) -> str | None:
        return self._parsed[0] if self._parsed else None

    @property
    def moves(self) -> bool:
        return self._parsed is not None and not self._parsed[1].isdigit()

    def first(self) -> Version:
        """If the registry cannot be reached, the version that was last served here."""
        try:
            entry = self.entry(required=True)
        except HonedError as error:
            if isinstance(error, InputError) or not (bundle := self._last()):
                raise
            log.warning("%s Serving %s, as before, until it is back.", error, bundle.ref)
            return Version.load(bundle, self._trust)
        return self.load(entry)

    def entry(self, *, required: bool = False) -> Any:
        """The registry's present record of it. None for a folder, or for an alias that is not set."""
        if not self._parsed:
            return None
        from honed.experiments.registry import Registry

        self._registry = self._registry or Registry(self._parsed[0])
        return (self._registry.find if required else self._registry.lookup)(self._parsed[1])

    def load(self, entry: Any) -> Version:
        return Version.load(self._registry.bundle(entry) if entry else Bundle(Path(self.ref).expanduser()), self._trust)

    def remember(self, version: Version) -> None:
        if self._parsed:
            note = {"ref": version.ref, "id": version.bundle.manifest.id, "folder": str(version.bundle.folder)}
            with suppress(OSError):
                write_json(self._note, note)

    def withdraw(self, version: Version, reason: str) -> None:
        """Put it on record, so that no other replica and no restart tries the version again."""
        from honed.experiments import tracking

        if self._registry:
            with tracking.explained():
                self._registry.client.set_model_version_tag(*version.ref.split("/"), WITHDRAWN_TAG, reason)

    def _last(self) -> Bundle | None:
        with suppress(OSError, ValueError, KeyError, BundleError):
            note = json.loads(self._note.read_text(encoding="utf-8"))
            if (bundle := Bundle(Path(note["folder"]))).manifest.id == note["id"]:
                bundle.ref = note["ref"]
                return bundle
        return None

    @property
    def _note(self) -> Path:
        from honed.experiments import tracking

        return settings.home() / "serving" / f"{digest([tracking.shown_uri(), self._parsed])}.json"
