"""Indexing documents with no compile: into a folder of their own, or for the programs that already search them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dspy
import numpy as np
from pydantic import ValidationError

from honed.bundles.bundle import INDEX, Bundle
from honed.bundles.manifest import FILE as MANIFEST
from honed.core import settings
from honed.core.cluster import joined
from honed.core.errors import BundleError, HonedError, InputError
from honed.core.files import digest, write_json
from honed.core.validation import explain
from honed.data.corpus import Corpus, Skipped
from honed.experiments.references import open_bundle
from honed.models.embedded.image_encoder import image_model
from honed.models.encoding import encoder_entry, open_encoder
from honed.models.entry import DEFAULT_READER, ModelEntry
from honed.programs.search import Search
from honed.retrieval.index import Following, Index
from honed.retrieval.library import encoders_for
from honed.retrieval.recipe import KNOBS, Recipe, is_written
from honed.retrieval.shelf import LOCK, Shelf
from honed.retrieval.snapshot import state_of
from honed.retrieval.updating import followers, forget_tried, read, source_names, update, update_all


@dataclass(frozen=True)
class Indexed:
    """The result of `honed.index`. With several indexes, the counts of changes are those of the first."""

    folders: list[Path]
    documents: int
    chunks: int
    added: int
    changed: int
    deleted: int
    embedded: int
    """The chunks that had to be embedded."""
    restricted: int
    """The documents that have an access list."""
    skipped: list[Skipped]
    ignored: dict[str, int]
    settings: dict[str, Any]
    vectors: str
    stale: list[str]
    """The experiments that search the same files, and whose indexes were not asked for."""
    seconds: float


def index(
    paths: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    program: str | Path | None = None,
    replace: bool = False,
    trust: bool = False,
    cluster: str | None = None,
    **recipe: Any,
) -> Indexed:
    """Index documents, or bring an index up to date. Programs that are running take it from their next query.

    With neither `out` nor `program`, every index that this project's compiles made of any of these files is updated.
    `recipe` takes `encoder`, `writer`, and the settings of an experiment's `index:`. `cluster` is the address of a
    Ray cluster that shares the work.
    """
    roots = [Path(each) for each in ([paths] if isinstance(paths, str | Path) else paths)]
    with joined(cluster):
        return _index(roots, out, program, replace, trust, recipe)


def _index(
    roots: list[Path],
    out: str | Path | None,
    program: str | Path | None,
    replace: bool,
    trust: bool,
    recipe: dict[str, Any],
) -> Indexed:
    started = time.perf_counter()
    given, following = {name: value for name, value in recipe.items() if value is not None}, followers(roots)
    program = out if out and not program and (Path(out) / MANIFEST).exists() else program
    if out and program not in (None, out):
        raise InputError("Give either a folder for the index, or a program whose index to update.")
    if given and (program or not out):
        raise InputError("A compiled program keeps the settings of its index. Set them under index: and compile again.")
    if program or out:
        shelf, known = _of_bundle(open_bundle(program), trust) if program else _own_folder(Path(out or ""))
        if "image_encoder" in given:
            given["image_encoder"] = image_model(given["image_encoder"])
        photos = bool(given.get("image_encoder", known and known.image_encoder))
        with shelf.parsing() as room:
            corpus = read(roots, [shelf], photos=photos, room=room)
            if not replace:
                _refuse_another_corpus(shelf, roots, corpus)
            chosen = known if known and not given else _recipe(known, given, corpus)
            if not program:
                _require_trust(chosen, trust, [each for each in chosen.remote if known and each in known.remote])
                if any(each.needs_trust for each in chosen.remote):
                    write_json(_mark(chosen), {})
            done = [update(shelf, chosen, roots, corpus)]
            forget_tried(roots, corpus)
    elif not following:
        raise InputError(f"No compiled program here searches {roots[0]}. Give --out DIR, or --for REF.")
    else:
        done, failed = update_all(following)
        if failed:
            raise HonedError(" ".join([*failed, *[f"The other {len(done)} are up to date."] * bool(done)]))
    first, folders = done[0], [each.shelf.folder for each in done]
    return Indexed(
        folders=folders,
        documents=len(first.corpus.documents),
        chunks=len(first.snapshot.chunks),
        added=first.added,
        changed=first.changed,
        deleted=first.deleted,
        embedded=sum(each.embedded for each in done),
        restricted=int(first.snapshot.catalog.restricted.sum()),
        skipped=list(dict.fromkeys(skipped for each in done for skipped in each.corpus.skipped)),
        ignored=first.corpus.ignored,
        settings=first.snapshot.recipe.knobs,
        vectors=first.snapshot.vectors.kind,
        stale=sorted({recipe.experiment for shelf, recipe in following if shelf.folder not in folders}),
        seconds=time.perf_counter() - started,
    )


def open_index(folder: str | Path, *, trust: bool = False) -> dspy.Module:
    """A `search` program over a folder that `honed.index` wrote. It follows later updates."""
    shelf = Shelf(Path(folder).resolve() / INDEX if (Path(folder) / MANIFEST).exists() else Path(folder).resolve())
    source = Following(shelf, check=lambda recipe: _require_trust(recipe, trust, [recipe.encoder]))
    return Search(Index(source), plain=True)


def _of_bundle(bundle: Bundle, trust: bool) -> tuple[Shelf, Recipe]:
    if (used := bundle.manifest.index) is None:
        raise InputError(f"{bundle.manifest.name} searches no corpus.")
    bundle.require_trust_for(used.recipe.remote, trust)
    return bundle.shelf, used.recipe


def _own_folder(folder: Path) -> tuple[Shelf, Recipe | None]:
    shelf = Shelf(folder)
    if folder.exists() and not shelf.watched.exists():
        if not folder.is_dir() or (any(folder.glob("[!.]*")) and not (folder / LOCK).exists()):
            raise InputError(f"{folder} already exists and is not an index. Choose a new folder.")
    elif (recipe := shelf.recipe()) and recipe.corpus:
        raise InputError(f"{folder} is the index of a compiled program. Give --for REF, or the bundle's own folder.")
    return shelf, shelf.recipe()


def _refuse_another_corpus(shelf: Shelf, roots: Sequence[Path], corpus: Corpus) -> None:
    """A slip in the path would delete the documents that are there."""
    if shelf.sources() == source_names(roots) or not len(known := shelf.states()[:, 0]):
        return
    now = np.fromiter((state_of(each.id.encode()) for each in corpus.documents), np.uint64)
    if 2 * (lost := len(np.setdiff1d(known, now))) > len(known):
        raise InputError(
            f"That index was made of {', '.join(shelf.sources()) or 'other files'}, and {lost} of its {len(known)} "
            "documents would be deleted. Give all of its paths, or --replace."
        )


def _recipe(known: Recipe | None, given: Mapping[str, Any], corpus: Corpus) -> Recipe:
    """What is not given stays as the index had it."""
    for name in given.keys() - {*KNOBS, "image_encoder", "writer"}:
        raise InputError(f'An index has no setting "{name}". It has {", ".join(KNOBS)}, image_encoder and writer.')
    values = {**(dict(known) if known else {}), **given}
    try:
        if "encoder" in given or not known:
            entry = encoder_entry(given["encoder"], Path()) if "encoder" in given else encoders_for(corpus.documents)[0]
            values |= {"encoder": entry, "revision": open_encoder(entry).revision}
        writer = ModelEntry.model_validate(values.get("writer") or DEFAULT_READER).found_from(Path())
        return Recipe.model_validate(values | {"writer": writer if is_written(values) else None})
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _mark(recipe: Recipe) -> Path:
    return settings.home() / "compiled" / f"{digest(recipe.remote)}.json"


def _require_trust(recipe: Recipe, trust: bool, entries: Sequence[ModelEntry]) -> None:
    for entry in (each for each in entries if each.needs_trust and not trust and not _mark(recipe).exists()):
        raise BundleError(
            f"This index was built outside this project, and it {entry.destination}. "
            "If you trust its source, pass trust=True (--trust on the command line)."
        )
