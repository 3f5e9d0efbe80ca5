"""A folder of snapshots, with a pointer to the current one that is swapped in one step."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from filelock import FileLock
from pydantic import BaseModel, ValidationError

from honed.core import settings
from honed.core.errors import BundleError
from honed.core.files import draft_folder, publish, write_bytes, write_json
from honed.core.validation import type_adapter
from honed.data.corpus import Corpus
from honed.data.documents import Document
from honed.retrieval.building import write_snapshot
from honed.retrieval.recipe import Recipe
from honed.retrieval.snapshot import CATALOG, CONTENTS, FORMAT, Snapshot

Kind = Literal["current", "prepared"]
"""`prepared` is built for a compile that has not finished, or for a candidate that it did not choose."""

_POINTERS: dict[Kind, str] = {"current": "honed-index.json", "prepared": "prepared.json"}
_READING = "reading.json"


class Pointer(BaseModel):
    format: int = FORMAT
    snapshot: str
    sources: list[str] = []
    """The paths that the documents were read from."""
    documents: str = ""
    """A hash of them."""


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.watched = folder / _POINTERS["current"]

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        """Where this project keeps the snapshots of a recipe."""
        return cls(settings.home() / "indexes" / recipe.id)

    @classmethod
    def in_project(cls) -> Iterator[Self]:
        return map(cls, sorted((settings.home() / "indexes").glob("*/")))

    def pointer(self, kind: Kind = "current") -> Pointer | None:
        path = self.folder / _POINTERS[kind]
        try:
            found = Pointer.model_validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError:
            found = None
        if found and found.format > FORMAT:
            raise BundleError(f"The index in {self.folder} was written by a newer Honed. Upgrade Honed.")
        if not found or not found.snapshot.isalnum():
            raise BundleError(f"{path} is damaged. Delete it, and index the documents again.")
        return found

    def reads(self, sources: list[str]) -> bool:
        with suppress(BundleError):
            return any((pointer := self.pointer(kind)) and pointer.sources == sources for kind in _POINTERS)
        return False

    def recipe(self) -> Recipe | None:
        """That of the current snapshot, if it can be told."""
        with suppress(BundleError, OSError, ValueError, KeyError):
            if pointer := self.pointer():
                return Recipe.model_validate(
                    json.loads((self.folder / pointer.snapshot / CONTENTS).read_bytes())["recipe"]
                )
        return None

    def states(self) -> dict[str, tuple[bytes, list[Any]]]:
        """For each document of the current snapshot, what changes when the document does."""
        if (pointer := self.pointer()) is None:
            return {}
        entries = json.loads((self.folder / pointer.snapshot / CATALOG).read_bytes())
        prints = np.load(self.folder / pointer.snapshot / "prints.npy", allow_pickle=False).tolist()
        return {entry[0]: (text, entry) for entry, text in zip(entries, prints, strict=True)}

    def open(self, identity: str) -> Snapshot:
        return Snapshot(self.folder / identity, identity)

    def usable(self) -> list[tuple[Pointer, Snapshot]]:
        """What a new snapshot can take work over from. A damaged one is only of no help."""
        found: dict[str, tuple[Pointer, Snapshot]] = {}
        for kind in _POINTERS:
            with suppress(BundleError, OSError):
                if (pointer := self.pointer(kind)) and pointer.snapshot not in found:
                    found[pointer.snapshot] = pointer, self.open(pointer.snapshot)
        return list(found.values())

    def reading(self, snapshot: Snapshot) -> Corpus | None:
        """The corpus as it was read for this snapshot, so that unchanged files need not be parsed again."""
        with suppress(OSError, ValueError, KeyError):
            kept = json.loads((self.folder / _READING).read_bytes())
            if kept["snapshot"] == snapshot.id:
                return Corpus(list(snapshot.documents.values()), [], {}, kept["memory"])
        return None

    def add(
        self, corpus: Corpus, sources: list[str], recipe: Recipe, kind: Kind, others: Sequence[Snapshot] = ()
    ) -> tuple[Snapshot, int]:
        """Point at a snapshot of these documents, written if need be. Also returns how many chunks were embedded."""
        self.folder.mkdir(parents=True, exist_ok=True)
        content, embedded = identity_of(corpus), 0
        with FileLock(self.folder / ".lock"):
            own = self.usable()
            made = next((each for at, each in own if at.documents == content and each.recipe == recipe), None)
            if made is None:
                with draft_folder(self.folder) as draft:
                    built = write_snapshot(corpus.documents, recipe, draft, [*(each for _, each in own), *others])
                    if all(each.id != built.id for _, each in own):
                        shutil.rmtree(self.folder / built.id, ignore_errors=True)
                    made = Snapshot(publish(draft, self.folder / built.id), built.id, verify=False)
                embedded = built.embedded
            write_bytes(self.folder / _READING, json.dumps({"snapshot": made.id, "memory": corpus.memory}).encode())
            pointer = Pointer(snapshot=made.id, sources=sources, documents=content)
            write_json(self.folder / _POINTERS[kind], pointer)
            if kind == "current":
                (self.folder / _POINTERS["prepared"]).unlink(missing_ok=True)
            self._sweep()
        return made, embedded

    def keep(self, snapshot: Snapshot, *, current: bool = False) -> None:
        """Copy in a snapshot from elsewhere."""
        if not (self.folder / snapshot.id).exists():
            with draft_folder(self.folder) as draft:
                shutil.copytree(snapshot.folder, draft, dirs_exist_ok=True)
                publish(draft, self.folder / snapshot.id)
        if current:
            write_json(self.watched, Pointer(snapshot=snapshot.id))

    def _sweep(self) -> None:
        """Delete replaced snapshots, and with them the text of deleted documents. Open ones go on working."""
        with suppress(BundleError):
            wanted = {kind: pointer.snapshot for kind in _POINTERS if (pointer := self.pointer(kind))}
            # With no current one, versions fetched from a registry search their own.
            for folder in self.folder.iterdir() if "current" in wanted else ():
                ours = folder.name.startswith(".draft-") or (folder / CONTENTS).exists()
                if ours and folder.name not in wanted.values():
                    shutil.rmtree(folder, ignore_errors=True)


def identity_of(corpus: Corpus) -> str:
    state = blake2b(digest_size=12)
    for document in corpus.documents:
        state.update(type_adapter(Document).dump_json(document))
    return state.hexdigest()
