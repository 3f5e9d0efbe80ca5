"""Writing a snapshot. Whatever an earlier one has worked out for the same text is taken over."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import bm25s
import numpy as np

from honed.core import progress
from honed.core.files import checksums, digest, write_json
from honed.core.run import current_run, running
from honed.core.validation import type_adapter
from honed.data.documents import Document
from honed.models.embedded.encoders import Encoder
from honed.models.encoding import open_encoder
from honed.retrieval import snapshot as files
from honed.retrieval.catalog import entry_for
from honed.retrieval.chunking import children, chunks, context
from honed.retrieval.draft import Draft
from honed.retrieval.embedding import embedded
from honed.retrieval.extracting import extract
from honed.retrieval.gallery import write_gallery
from honed.retrieval.graph import write_graph
from honed.retrieval.languages import language_of
from honed.retrieval.recipe import Recipe
from honed.retrieval.sentences import Span
from honed.retrieval.snapshot import Snapshot
from honed.retrieval.summarising import write_tree
from honed.retrieval.terms import terms
from honed.retrieval.vectors import mapped, write_vectors
from honed.retrieval.writing import Writer

_PREFIX_ROOM = 24
"""Tokens. A longer prefix is not cut either: the encoder then reads the chunk in two windows."""
_LONGEST_PREFIX = 400
_BLOCK = 256


@dataclass(frozen=True)
class Built:
    id: str
    embedded: int
    """The chunks that no earlier snapshot had a vector for."""


@dataclass
class _Rows:
    spans: list[tuple[int, int, int]] = field(default_factory=list)
    keys: list[bytes] = field(default_factory=list)
    """A hash of each row's indexed text."""
    terms: list[np.ndarray] = field(default_factory=list)
    vocabulary: dict[str, int] = field(default_factory=dict)
    texts: dict[bytes, str] = field(default_factory=dict)
    """Only for rows that are not taken over."""
    languages: list[str] = field(default_factory=list)
    """Of each document."""
    before: dict[int, int] = field(default_factory=dict)
    """For each document that is taken over, its first row in the earlier snapshot."""


def write_snapshot(documents: Sequence[Document], recipe: Recipe, folder: Path, earlier: Sequence[Snapshot]) -> Built:
    """Fill the folder. The id is a hash of everything in it."""
    encoder, writer = open_encoder(recipe.encoder, recipe.revision), Writer(recipe, earlier)
    same = next((each for each in earlier if each.recipe == recipe), None)
    prints = [
        _hash(json.dumps([each.title, each.code, [vars(s) for s in each.sections]]), each.text) for each in documents
    ]
    # A compile's memo would keep a second copy of every vector.
    with running(memo=None if not recipe.writer else current_run().memo):
        rows = _cut(documents, prints, recipe, encoder, writer, same)
    with running(memo=None):
        fresh = _write_dense(rows, recipe, encoder, earlier, same, folder)
    _write_lexical(rows, folder)
    write_gallery(documents, rows.spans, recipe.image_encoder, folder, [each.gallery for each in earlier])
    if recipe.graph != "none" or recipe.tree != "none":
        draft = Draft(documents, prints, rows.languages, np.array(rows.spans), rows.before, same, recipe, writer)
        if recipe.graph != "none":
            write_graph(extract(draft), len(rows.spans), folder)
        if recipe.tree != "none":
            write_tree(draft, mapped(folder / "vectors.npy"), encoder, folder)

    ends = []
    with (folder / files.DOCUMENTS).open("wb") as lines:
        for document in documents:
            lines.write(type_adapter(Document).dump_json(document) + b"\n")
            ends.append(lines.tell())
    (folder / files.CATALOG).write_text(json.dumps([entry_for(each) for each in documents]), encoding="utf-8")
    (folder / files.WRITTEN).write_text(json.dumps(writer.kept, sort_keys=True), encoding="utf-8")
    _save(folder, chunks=rows.spans, ends=ends, keys=rows.keys, prints=prints, languages=rows.languages)
    contents = {
        "format": files.FORMAT,
        "recipe": recipe.model_dump(mode="json"),
        "languages": Counter(rows.languages[number] for number, _, _ in rows.spans),
        "files": checksums(folder),
    }
    write_json(folder / files.CONTENTS, contents)
    return Built(digest(contents), fresh)


def _cut(
    documents: Sequence[Document],
    prints: list[bytes],
    recipe: Recipe,
    encoder: Encoder,
    writer: Writer,
    same: Snapshot | None,
) -> _Rows:
    rows, size = _Rows(), min(recipe.chunk_tokens, encoder.context - _PREFIX_ROOM)
    # A parent is found by its children, so it may be longer than the encoder reads at once.
    size = recipe.chunk_tokens if recipe.child_tokens else size
    known: dict[bytes, int] = {}
    if same:
        known = {each: number for number, each in enumerate(same.array("prints").tolist())}
        rows.vocabulary = dict(same.lexical.vocab_dict)
        keys, languages, spans = same.array("keys").tolist(), same.array("languages").tolist(), same.chunks.tolist()
        words, edges = same.array("terms"), same.array("term_edges").tolist()
    with progress.task("Chunking", len(documents)) as advance:
        for number, document in enumerate(documents):
            if same and (old := known.get(prints[number])) is not None:
                rows.languages.append(languages[old])
                writer.keep(prints[number])
                rows.before[number] = same.rows_of(old).start
                for row in same.rows_of(old):
                    rows.spans.append((number, spans[row][1], spans[row][2]))
                    rows.keys.append(keys[row])
                    rows.terms.append(words[edges[row] : edges[row + 1]])
            else:
                current_run().check()
                rows.languages.append(language := "english" if document.code else language_of(document.text))
                found = chunks(
                    document,
                    starts := encoder.token_starts(document.text),
                    size,
                    recipe.chunker,
                    lambda texts: encoder.encode(texts, "document"),
                )
                for span, text in _indexed(document, prints[number], found, starts, recipe, writer):
                    # bm25s cannot index a chunk with no terms. No query has the empty one.
                    ids = [
                        rows.vocabulary.setdefault(each, len(rows.vocabulary)) for each in terms(text, language) or [""]
                    ]
                    rows.spans.append((number, *span))
                    rows.keys.append(key := _hash(text))
                    rows.terms.append(np.array(ids, np.int32))
                    rows.texts[key] = text
            advance(1)
    return rows


def _indexed(
    document: Document, name: bytes, spans: list[Span], starts: list[int], recipe: Recipe, writer: Writer
) -> list[tuple[Span, str]]:
    """What is embedded and matched for each chunk. A question, or a child, is one more row with its chunk's span."""
    found = []
    for span, (situation, question) in zip(spans, writer.notes(document, name, spans), strict=True):
        before = [document.title, context(document, span), situation][: {"none": 0, "title": 1}.get(recipe.prefix, 3)]
        lines = [each[:_LONGEST_PREFIX] for each in before if each]
        parts = [span, *(children(document, starts, span, recipe.child_tokens) if recipe.child_tokens else ())]
        found += [(span, "\n".join([*lines, document.text[start:end]])) for start, end in parts]
        found += [(span, question)] * bool(question)
    return found


def _write_dense(
    rows: _Rows, recipe: Recipe, encoder: Encoder, earlier: Sequence[Snapshot], same: Snapshot | None, folder: Path
) -> int:
    alike = [
        each for each in earlier if (each.recipe.encoder, each.recipe.revision) == (recipe.encoder, recipe.revision)
    ]
    vectors, missing, kept = None, np.arange(len(rows.keys)), None
    for each in dict.fromkeys([*filter(None, [same]), *alike]):
        places = {key: row for row, key in enumerate(each.array("keys").tolist())}
        there = np.array([places.get(rows.keys[row], -1) for row in missing], dtype=np.int64)
        if vectors is None:
            vectors = np.empty((len(rows.keys), each.vectors.exact.shape[1]), np.float32)
        vectors[missing[there >= 0]] = each.vectors.exact[there[there >= 0]]
        missing, kept = missing[there < 0], there if each is same else kept
    wanted: dict[bytes, list[int]] = {}
    for row in missing.tolist():
        wanted.setdefault(rows.keys[row], []).append(row)
    keys = list(wanted)
    with progress.task("Embedding", len(keys)) as advance:
        blocks = [keys[start : start + _BLOCK] for start in range(0, len(keys), _BLOCK)]
        found = embedded(encoder, ([rows.texts[key] for key in block] for block in blocks))
        for block, theirs in zip(blocks, found, strict=True):
            for key, vector in zip(block, theirs, strict=True):
                vectors = np.empty((len(rows.keys), len(vector)), np.float32) if vectors is None else vectors
                vectors[wanted[key]] = vector
            advance(len(block))
    assert vectors is not None
    write_vectors(vectors, folder, same.vectors if same else None, kept)
    return len(keys)


def _write_lexical(rows: _Rows, folder: Path) -> None:
    # Terms are numbered in their own order, so that the files do not depend on what was indexed before.
    names, flat = list(rows.vocabulary), np.concatenate(rows.terms)
    used = sorted(np.flatnonzero(np.bincount(flat)).tolist(), key=names.__getitem__)
    renumbered = np.zeros(len(names), np.int32)
    renumbered[used] = np.arange(len(used))
    flat, edges = renumbered[flat], np.cumsum([0, *map(len, rows.terms)])
    _save(folder, terms=flat, term_edges=edges)
    lexical, bounds = bm25s.BM25(), edges.tolist()
    ids = [flat[start:end].tolist() for start, end in pairwise(bounds)]
    lexical.index(
        (ids, {names[old]: new for new, old in enumerate(used)}), create_empty_token=False, show_progress=False
    )
    lexical.save(folder / "bm25", allow_pickle=False, show_progress=False)


def _save(folder: Path, **arrays: object) -> None:
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", np.asarray(values), allow_pickle=False)


def _hash(*texts: str) -> bytes:
    # In hex, since numpy drops the NULs that end a string of bytes.
    return hashlib.blake2b("\0".join(texts).encode(), digest_size=12).hexdigest().encode()
