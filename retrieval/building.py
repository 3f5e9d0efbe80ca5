"""Writing a snapshot in one pass over the documents, which need not fit in memory."""

import json
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from honed.core import progress
from honed.core.files import checksums, digest, write_json
from honed.core.run import current_run, running
from honed.core.validation import type_adapter
from honed.data.documents import Document
from honed.data.scratch import Scratch
from honed.models.encoding import open_encoder
from honed.retrieval import arrays, catalog, vectors
from honed.retrieval import snapshot as files
from honed.retrieval.dense import write_dense
from honed.retrieval.draft import Draft
from honed.retrieval.extracting import extract
from honed.retrieval.gallery import write_gallery
from honed.retrieval.graph import write_graph
from honed.retrieval.recipe import Recipe
from honed.retrieval.rows import Rows
from honed.retrieval.snapshot import Snapshot
from honed.retrieval.summarising import write_tree
from honed.retrieval.writing import Writer


@dataclass(frozen=True)
class Built:
    id: str
    embedded: int
    """The chunks that no earlier snapshot, and no interrupted build, had a vector for."""


def write_snapshot(
    documents: Sequence[Document], recipe: Recipe, folder: Path, earlier: Sequence[Snapshot], saved: Scratch
) -> Built:
    """Fill the folder. The id is a hash of everything in it. What models give is kept in `saved`, and taken from it."""
    encoder, writer = open_encoder(recipe.encoder, recipe.revision), Writer(recipe, earlier, saved)
    same = next((each for each in earlier if each.recipe == recipe), None)
    with Rows(recipe, encoder, writer, same, saved, folder) as rows:
        # A compile's memo would keep a second copy of every vector.
        with running(memo=None if not recipe.writer else current_run().memo):
            pictured = _write_documents(documents, rows, folder)
        with progress.task("Indexing words"):
            rows.lexical.finish()
        with running(memo=None):
            fresh = write_dense(rows, recipe, encoder, earlier, saved, folder)
    galleries = [each.gallery for each in earlier]
    write_gallery(((at, documents[at]) for at in pictured), rows.chunks, recipe.image_encoder, folder, galleries)
    if recipe.graph != "none" or recipe.tree != "none":
        prints, before = rows.prints.tolist(), np.asarray(rows.before)
        draft = Draft(documents, prints, rows.languages, rows.chunks, before, same, recipe, writer)
        if recipe.graph != "none":
            write_graph(extract(draft), len(rows.chunks), folder)
        if recipe.tree != "none":
            write_tree(draft, arrays.mapped(folder / vectors.FILE), encoder, folder)

    owners = rows.chunks[:, 0]
    (folder / files.WRITTEN).write_text(json.dumps(writer.kept, sort_keys=True), encoding="utf-8")
    hashes = {"keys": rows.keys, "prints": rows.prints}
    arrays.save(folder, {"chunks": rows.chunks, "owners": owners, "languages": rows.languages, **hashes})
    sums = checksums(folder)
    contents = {
        "format": files.FORMAT,
        "recipe": recipe.model_dump(mode="json"),
        "languages": Counter(map(rows.languages.__getitem__, owners)),
        "files": sums,
        "sizes": {name: (folder / name).stat().st_size for name in sums},
    }
    write_json(folder / files.CONTENTS, contents)
    return Built(digest(contents), fresh)


def _write_documents(documents: Sequence[Document], rows: Rows, folder: Path) -> list[int]:
    """Returns the numbers of those that have pictures."""
    listed, edges, states, pictured = catalog.CatalogWriter(), array("q", [0]), array("Q"), []
    with (folder / files.DOCUMENTS).open("wb") as lines, progress.task("Chunking", len(documents)) as advance:
        for number, document in enumerate(documents):
            line = type_adapter(Document).dump_json(document)
            edges.append(edges[-1] + lines.write(line + b"\n"))
            states.extend((files.state_of(document.id.encode()), files.state_of(line)))
            listed.add(document)
            rows.add(document)
            pictured += [number] * bool(document.pictures)
            advance(1)
    arrays.save(folder, {"edges": edges, files.STATES: np.asarray(states).reshape(-1, 2)})
    arrays.save(folder / catalog.FOLDER, listed.arrays())
    return pictured
