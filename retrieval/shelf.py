"""A folder with one recipe's current snapshot, and a pointer to it that is swapped in one step."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, Self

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

LOCK = ".honed-index.lock"

_POINTER, _READING = "honed-index.json", "reading.json"
_OWN_FOLDER = re.compile(r"[0-9a-f]{24}|\.draft-[0-9a-f]{32}")


class Pointer(BaseModel):
    format: int = FORMAT
    snapshot: str
    sources: list[str] = []
    """The paths that the documents were read from."""
    documents: str = ""
    """A hash of them."""
    recipe: dict[str, Any] = {}
    """The snapshot's, so that an update can mend one that is damaged."""


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.folder, self.watched = folder, folder / _POINTER

    @classmethod
    def of(cls, recipe: Recipe, *, tried: bool = False) -> Self:
        """Where this project keeps a recipe's index. A `tried` one is a compile's, and no version searches it."""
        return cls(_area(tried) / recipe.id)

    @classmethod
    def in_project(cls, *, tried: bool = False) -> list[Self]:
        return [cls(each.parent) for each in sorted(_area(tried).glob(f"*/{_POINTER}"))]

    def pointer(self) -> Pointer | None:
        try:
            found = Pointer.model_validate_json(self.watched.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError:
            found = None
        if found and found.format > FORMAT:
            raise BundleError(f"The index in {self.folder} was written by a newer Honed. Upgrade Honed.")
        if not found or not found.snapshot.isalnum():
            raise BundleError(f"{self.watched} is damaged. Delete it, and index the documents again.")
        return found

    def sources(self) -> list[str]:
        with suppress(BundleError):
            return pointer.sources if (pointer := self.pointer()) else []
        return []

    def recipe(self) -> Recipe | None:
        """That of the current snapshot, if it can be told."""
        with suppress(BundleError, OSError, ValueError, KeyError):
            if pointer := self.pointer():
                contents = self.folder / pointer.snapshot / CONTENTS
                return Recipe.model_validate(pointer.recipe or json.loads(contents.read_bytes())["recipe"])
        return None

    def states(self) -> dict[str, tuple[bytes, list[Any]]]:
        """For each document of the current snapshot, what changes when the document does."""
        with suppress(BundleError, OSError, ValueError):
            if pointer := self.pointer():
                entries = json.loads((self.folder / pointer.snapshot / CATALOG).read_bytes())
                prints = np.load(self.folder / pointer.snapshot / "prints.npy", allow_pickle=False).tolist()
                return {entry[0]: (text, entry) for entry, text in zip(entries, prints, strict=True)}
        return {}

    def open(self, identity: str) -> Snapshot:
        return Snapshot(self.folder / identity, identity)

    def usable(self) -> tuple[Pointer, Snapshot] | None:
        """What a new snapshot can take work over from. A damaged one is only of no help."""
        with suppress(BundleError, OSError):
            if pointer := self.pointer():
                return pointer, self.open(pointer.snapshot)
        return None

    def reading(self) -> Corpus | None:
        """The corpus as it was last read, so that unchanged files need not be parsed again."""
        with suppress(OSError, ValueError, KeyError):
            kept = json.loads((self.folder / _READING).read_bytes())
            if (found := self.usable()) and kept["snapshot"] == found[1].id:
                return Corpus(list(found[1].documents.values()), [], {}, kept["memory"])
        return None

    def add(
        self, corpus: Corpus, sources: list[str], recipe: Recipe, others: Sequence[Snapshot] = ()
    ) -> tuple[Snapshot, int]:
        """Point at a snapshot of these documents, written if need be. Also returns how many chunks were embedded."""
        with self._locked():
            own, embedded = self.usable(), 0
            if own and own[0].documents == identity_of(corpus) and own[1].recipe == recipe:
                made = own[1]
            else:
                with draft_folder(self.folder) as draft:
                    built = write_snapshot(corpus.documents, recipe, draft, [*(own[1:] if own else ()), *others])
                    if not own or own[1].id != built.id:
                        shutil.rmtree(self.folder / built.id, ignore_errors=True)
                    made = Snapshot(publish(draft, self.folder / built.id), built.id, verify=False)
                embedded = built.embedded
            self._point(made, corpus, sources)
        return made, embedded

    def keep(self, snapshot: Snapshot) -> None:
        """Copy in a snapshot from elsewhere, for a version to search while none is current."""
        with self._locked():
            self._copy(snapshot)

    def adopt(self, snapshot: Snapshot, corpus: Corpus, sources: list[str]) -> None:
        """Copy in a snapshot of this corpus, and point at it."""
        with self._locked():
            self._copy(snapshot)
            self._point(snapshot, corpus, sources)

    @classmethod
    def create(cls, folder: Path, snapshot: Snapshot) -> None:
        """A new folder that nobody else knows of yet, so it needs no lock."""
        cls(folder)._copy(snapshot)
        cls(folder)._point(snapshot, None, [])

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / LOCK):
            yield

    def _copy(self, snapshot: Snapshot) -> None:
        try:
            self.open(snapshot.id)
        except BundleError:
            shutil.rmtree(self.folder / snapshot.id, ignore_errors=True)
            with draft_folder(self.folder) as draft:
                shutil.copytree(snapshot.folder, draft, dirs_exist_ok=True)
                publish(draft, self.folder / snapshot.id)

    def _point(self, snapshot: Snapshot, corpus: Corpus | None, sources: list[str]) -> None:
        if corpus:
            write_bytes(self.folder / _READING, json.dumps({"snapshot": snapshot.id, "memory": corpus.memory}).encode())
        documents, recipe = identity_of(corpus) if corpus else "", snapshot.recipe.model_dump(mode="json")
        write_json(self.watched, Pointer(snapshot=snapshot.id, sources=sources, documents=documents, recipe=recipe))
        # With the replaced snapshot goes the text of deleted documents. Whoever has it open can go on.
        for folder in self.folder.iterdir():
            if _OWN_FOLDER.fullmatch(folder.name) and folder.name != snapshot.id:
                shutil.rmtree(folder, ignore_errors=True)


def identity_of(corpus: Corpus) -> str:
    state = blake2b(digest_size=12)
    for document in corpus.documents:
        state.update(type_adapter(Document).dump_json(document))
    return state.hexdigest()


def _area(tried: bool) -> Path:
    return settings.home() / "indexes" / ("tried" if tried else "")
