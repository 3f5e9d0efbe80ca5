"""A searchable snapshot of a corpus, and its files."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import bm25s
import faiss
import numpy as np
from pydantic import BaseModel, ConfigDict

from honed.core.errors import BundleError
from honed.core.files import checksums, digest, write_json
from honed.data.documents import Document
from honed.models.embedded.encoders import Encoder
from honed.retrieval import terms
from honed.retrieval.chunking import chunks
from honed.retrieval.fusion import Method, fuse
from honed.signatures.values import Hit

FORMAT = 1
DEPTH = 100
"""Documents that each retriever hands to fusion."""

_CONTENTS = "index.json"
_TITLE_ROOM = 24


class Recipe(BaseModel):
    """How an index is made. Snapshots with the same recipe can stand in for one another."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    corpus: str
    """The experiment's name and its `corpus:` setting."""
    encoder: str
    revision: str
    chunk_tokens: int = 224
    terms: int = terms.VERSION


class Index:
    """Never changes once written, so any number of threads and copies of a program share it."""

    def __init__(self, folder: Path, snapshot: str) -> None:
        self.folder, self.snapshot = folder, snapshot
        self.recipe = _verified(folder, snapshot)
        with (folder / "documents.jsonl").open(encoding="utf-8") as lines:
            self._documents = [Document(**json.loads(line)) for line in lines]
        self._chunks = np.load(folder / "chunks.npy", allow_pickle=False)
        self._lexical = bm25s.BM25.load(folder / "bm25", allow_pickle=False, show_progress=False)
        self._dense = faiss.read_index(str(folder / "vectors.faiss"))
        self.encoder = Encoder(self.recipe.encoder, self.recipe.revision)

    @cached_property
    def documents(self) -> dict[str, Document]:
        return {document.id: document for document in self._documents}

    def search(self, query: str, k: int, dense_weight: float = 0.5, method: Method = "minmax") -> list[Hit]:
        """The best `k` documents, each with its best chunk. A query with no terms finds nothing."""
        hits: dict[int, Hit] = {}
        for chunk, score in self._ranked(query, max(k, DEPTH), dense_weight, method):
            if len(hits) == k:
                break
            if (document := int(self._chunks[chunk, 0])) not in hits:
                hits[document] = self._hit(chunk, score)
        return list(hits.values())

    def passages(self, query: str, k: int, dense_weight: float = 0.5, method: Method = "minmax") -> list[Hit]:
        """The best `k` chunks, several of which may come from one document."""
        return [self._hit(*found) for found in self._ranked(query, max(k, DEPTH), dense_weight, method)[:k]]

    def _ranked(self, query: str, documents: int, dense_weight: float, method: Method) -> list[tuple[int, float]]:
        words = terms.terms(query)
        if not words:
            return []
        lexical, vector = self._lexical.get_scores(words), self.encoder.encode([query])
        depth = documents
        while True:
            depth = min(depth * 2, len(self._chunks))
            similarities, nearest = (found[0] for found in self._dense.search(vector, depth))
            # Long documents can fill the list with their own chunks.
            if depth == len(self._chunks) or len(np.unique(self._chunks[nearest, 0])) >= documents:
                break
        # bm25s scores every chunk, matching or not.
        matching = np.flatnonzero(lexical)
        matching = matching[np.argsort(-lexical[matching], kind="stable")[:depth]]
        return fuse(
            dict(zip(matching.tolist(), lexical[matching].tolist(), strict=True)),
            dict(zip(nearest.tolist(), similarities.tolist(), strict=True)),
            dense_weight,
            method,
        )

    def _hit(self, chunk: int, score: float) -> Hit:
        number, start, end = self._chunks[chunk]
        found = self._documents[number]
        return Hit(doc_id=found.id, score=score, text=found.text[start:end], title=found.title, url=found.url)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def write_index(documents: Sequence[Document], recipe: Recipe, folder: Path) -> str:
    """Fill the folder, and return the snapshot's id: a hash of everything in it."""
    encoder = Encoder(recipe.encoder, recipe.revision)
    size = min(recipe.chunk_tokens, encoder.context - _TITLE_ROOM)
    spans, texts = [], []
    for number, document in enumerate(documents):
        for start, end in chunks(document.text, encoder.token_starts(document.text), size):
            spans.append((number, start, end))
            texts.append(f"{document.title}\n{document.text[start:end]}".lstrip())

    lexical = bm25s.BM25()
    vocabulary: dict[str, int] = {}
    # bm25s cannot index a chunk with no terms. No query has this one.
    ids = [[vocabulary.setdefault(word, len(vocabulary)) for word in terms.terms(text) or [""]] for text in texts]
    lexical.index((ids, vocabulary), show_progress=False)
    lexical.save(folder / "bm25", allow_pickle=False, show_progress=False)

    vectors = encoder.encode(texts, "document")
    dense = faiss.IndexFlatIP(vectors.shape[1])
    dense.add(vectors)
    faiss.write_index(dense, str(folder / "vectors.faiss"))

    np.save(folder / "chunks.npy", np.array(spans, dtype=np.int64), allow_pickle=False)
    with (folder / "documents.jsonl").open("w", encoding="utf-8", newline="\n") as lines:
        lines.writelines(json.dumps(asdict(document)) + "\n" for document in documents)
    contents = {"format": FORMAT, "recipe": recipe.model_dump(), "files": checksums(folder)}
    write_json(folder / _CONTENTS, contents)
    return digest(contents)


def _verified(folder: Path, snapshot: str) -> Recipe:
    try:
        contents = json.loads((folder / _CONTENTS).read_text(encoding="utf-8"))
        if contents["format"] > FORMAT:
            raise BundleError(f"The index in {folder} was written by a newer Honed. Upgrade Honed.")
        whole = digest(contents) == snapshot and contents["files"].items() <= checksums(folder).items()
    except (OSError, ValueError, KeyError, TypeError):
        whole = False
    if not whole:
        raise BundleError(f"The index in {folder} is damaged. Delete that folder, then export or compile again.")
    return Recipe.model_validate(contents["recipe"])
