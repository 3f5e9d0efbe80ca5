"""A folder with one recipe's current snapshot, and a pointer to it that is swapped in one step."""

import json
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, ValidationError

from honed.core import settings
from honed.core.errors import BundleError, InputError
from honed.core.files import draft_folder, publish, write_bytes, write_json
from honed.data.corpus import Corpus
from honed.data.scratch import Scratch
from honed.retrieval.building import write_snapshot
from honed.retrieval.recipe import Recipe
from honed.retrieval.snapshot import FORMAT, STATES, Snapshot

LOCK = ".honed-index.lock"

_POINTER, _READING = "honed-index.json", "reading.json"
_WORK, _BEGUN = ".work", ".work/begun.json"
"""What an interrupted build has parsed and embedded, and the corpus that it was of."""
_UNFINISHED = re.compile(r"\.(draft-|honed-index\.json\.|reading\.json\.)[0-9a-f]{32}")
_REPLACED = re.compile(r"[0-9a-f]{24}|\.work")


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

    @classmethod
    def forget_interrupted(cls, sources: list[str], corpus: Corpus) -> None:
        """Delete what compiles that were killed had begun on these files, if their documents have since changed."""
        for begun in _area(True).glob(f"*/{_BEGUN}"):
            with suppress(Timeout, OSError, ValueError), (shelf := cls(begun.parent.parent))._lock.acquire(timeout=0):
                was = json.loads(begun.read_bytes())
                if was["sources"] == sources and was["documents"] != corpus.id:
                    _remove(shelf.folder)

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
        with suppress(BundleError, OSError, ValueError):
            if pointer := self.pointer():
                return Recipe.model_validate(pointer.recipe)
        return None

    def states(self) -> np.ndarray:
        """For each document of the current snapshot, a hash of its id and one of all of it."""
        with suppress(BundleError, OSError, ValueError, EOFError):
            if pointer := self.pointer():
                return np.load(self.folder / pointer.snapshot / f"{STATES}.npy", allow_pickle=False)
        return np.empty((0, 2), np.uint64)

    def open(self, identity: str, *, verify: bool = False) -> Snapshot:
        return Snapshot(self.folder / identity, identity, verify=verify)

    def usable(self) -> tuple[Pointer, Snapshot] | None:
        """What a new snapshot can take work over from. A damaged one is only of no help."""
        with suppress(BundleError, OSError):
            if pointer := self.pointer():
                return pointer, self.open(pointer.snapshot, verify=True)
        return None

    def reading(self) -> Corpus | None:
        """The corpus as it was last read, so that unchanged files need not be parsed again."""
        with suppress(OSError, ValueError, KeyError):
            kept = json.loads((self.folder / _READING).read_bytes())
            if (found := self.usable()) and kept["snapshot"] == found[1].id:
                return Corpus(found[1].documents.in_order, [], {}, kept["memory"])
        return None

    @contextmanager
    def parsing(self) -> Iterator[Callable[[], Scratch]]:
        """Offers a place for the documents of a large corpus. From when it is taken, no other build can begin here."""
        path = self.folder / _WORK / "parsed" / "documents.sqlite"
        with ExitStack() as held:

            def take() -> Scratch:
                held.enter_context(self._locked())
                held.push(lambda _, error, __: _remove(path.parent) if isinstance(error, InputError) else None)
                return held.enter_context(closing(Scratch(path)))

            yield take

    def add(
        self, corpus: Corpus, sources: list[str], recipe: Recipe, others: Sequence[Snapshot] = ()
    ) -> tuple[Snapshot, int]:
        """Point at a snapshot of these documents, written if need be. Also returns how many chunks were embedded."""
        with self._locked(), closing(Scratch(self.folder / _WORK / "models.sqlite")) as saved:
            own, embedded = self.usable(), 0
            if own and own[0].documents == corpus.id and own[1].recipe == recipe:
                made = own[1]
            else:
                write_json(self.folder / _BEGUN, {"sources": sources, "documents": corpus.id})
                earlier = [*(own[1:] if own else ()), *others]
                with draft_folder(self.folder) as draft:
                    built = write_snapshot(corpus.documents, recipe, draft, earlier, saved)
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

    @property
    def _lock(self) -> BaseFileLock:
        """One for each path, so that a thread that holds it can take it again."""
        return FileLock((self.folder / LOCK).absolute(), is_singleton=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._lock:
            self._sweep(_UNFINISHED)
            yield

    def _sweep(self, names: re.Pattern[str], but: str = "") -> None:
        for each in self.folder.iterdir():
            if names.fullmatch(each.name) and each.name != but:
                _remove(each)

    def _copy(self, snapshot: Snapshot) -> None:
        try:
            self.open(snapshot.id, verify=True)
        except BundleError:
            shutil.rmtree(self.folder / snapshot.id, ignore_errors=True)
            with draft_folder(self.folder) as draft:
                shutil.copytree(snapshot.folder, draft, dirs_exist_ok=True)
                publish(draft, self.folder / snapshot.id)

    def _point(self, snapshot: Snapshot, corpus: Corpus | None, sources: list[str]) -> None:
        if corpus:
            write_bytes(self.folder / _READING, json.dumps({"snapshot": snapshot.id, "memory": corpus.memory}).encode())
        documents, recipe = corpus.id if corpus else "", snapshot.recipe.model_dump(mode="json")
        write_json(self.watched, Pointer(snapshot=snapshot.id, sources=sources, documents=documents, recipe=recipe))
        # With the replaced snapshot goes the text of deleted documents. Whoever has it open can go on.
        self._sweep(_REPLACED, but=snapshot.id)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _area(tried: bool) -> Path:
    return settings.home() / "indexes" / ("tried" if tried else "")
