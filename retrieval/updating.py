"""Bringing the project's indexes up to date with the files that they were made of."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from honed.core import settings
from honed.core.errors import HonedError
from honed.data.corpus import Corpus, read_corpus
from honed.data.scratch import Scratch
from honed.retrieval.recipe import Recipe
from honed.retrieval.shelf import Shelf
from honed.retrieval.snapshot import Snapshot


@dataclass(frozen=True)
class Update:
    shelf: Shelf
    corpus: Corpus
    snapshot: Snapshot
    embedded: int
    added: int
    changed: int
    deleted: int


def source_names(paths: Sequence[Path]) -> list[str]:
    """A path inside the project is named from there, so that the project can be moved."""
    project, found = settings.home().parent, map(_absolute, paths)
    return sorted((path.relative_to(project) if path.is_relative_to(project) else path).as_posix() for path in found)


def paths_of(sources: Sequence[str]) -> list[Path]:
    return [settings.home().parent / each for each in sources]


def read(
    paths: Sequence[Path], shelves: Sequence[Shelf], *, photos: bool = False, room: Callable[[], Scratch] | None = None
) -> Corpus:
    """The documents. Files that one of these shelves has indexed, and that have not changed, are not parsed."""
    known = (shelf.reading() for shelf in shelves if shelf.sources() == source_names(paths))
    return read_corpus(paths, next(filter(None, known), None), photos=photos, room=room)


def followers(paths: Sequence[Path]) -> list[tuple[Shelf, Recipe]]:
    """The indexes that hold any file below these paths, those that need no model's calls first."""
    given = _real(paths)
    found = [
        (shelf, recipe)
        for shelf in Shelf.in_project()
        if any(a.is_relative_to(b) or b.is_relative_to(a) for a in _real(paths_of(shelf.sources())) for b in given)
        if (recipe := shelf.recipe())
    ]
    return sorted(found, key=lambda each: each[1].calls_models)


def update(
    shelf: Shelf, recipe: Recipe, paths: Sequence[Path], corpus: Corpus, others: Sequence[Snapshot] = ()
) -> Update:
    before = shelf.states()
    snapshot, embedded = shelf.add(corpus, source_names(paths), recipe, others)
    now = shelf.states()
    kept = int(np.isin(now[:, 0], before[:, 0]).sum())
    changed = kept - int(np.isin(now[:, 1], before[:, 1]).sum())
    return Update(shelf, corpus, snapshot, embedded, len(now) - kept, changed, len(before) - kept)


def update_all(indexes: Sequence[tuple[Shelf, Recipe]]) -> tuple[list[Update], list[str]]:
    """Each from its own paths. Also says which failed, since one must not keep a withdrawn document in the others."""
    done, failed, corpora = list[Update](), [], dict[tuple[tuple[Path, ...], bool], Corpus]()
    with ExitStack() as held:
        for shelf, recipe in indexes:
            paths, photos = key = tuple(paths_of(shelf.sources())), bool(recipe.image_encoder)
            try:
                room = held.enter_context(shelf.parsing())
                corpora[key] = corpora.get(key) or read(paths, [shelf], photos=photos, room=room)
                done.append(update(shelf, recipe, paths, corpora[key], [each.snapshot for each in done]))
            except (HonedError, OSError) as error:
                failed.append(f"An index of {recipe.experiment} still has the old documents and access lists. {error}")
        for (paths, _), corpus in corpora.items():
            forget_tried(paths, corpus)
    return done, list(dict.fromkeys(failed))


def forget_tried(paths: Sequence[Path], corpus: Corpus) -> None:
    """Delete what compiles have tried on documents that have since changed."""
    for shelf in (each for each in Shelf.in_project(tried=True) if each.sources() == source_names(paths)):
        if (pointer := shelf.pointer()) and pointer.documents != corpus.id:
            shutil.rmtree(shelf.folder, ignore_errors=True)
    Shelf.forget_interrupted(source_names(paths), corpus)


def _real(paths: Sequence[Path]) -> list[Path]:
    return [path.resolve() for path in paths]


def _absolute(path: Path) -> Path:
    """A link is kept: its name is in the documents' ids, and it may be pointed at a newer folder."""
    written = Path(os.path.normpath(path.absolute()))
    return written if written.resolve() == path.resolve() else path.resolve()
