"""A corpus as it was indexed at one time, and the files that hold it."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from hashlib import blake2b
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from honed.core.errors import BundleError
from honed.core.files import checksum, digest
from honed.core.validation import type_adapter
from honed.data.documents import Document
from honed.data.stored import Lazy
from honed.models.embedded.encoders import Encoder
from honed.models.encoding import open_encoder
from honed.retrieval import arrays, catalog, terms
from honed.retrieval.catalog import Catalog, may_quote
from honed.retrieval.chunking import section_at, table_header
from honed.retrieval.gallery import Gallery
from honed.retrieval.graph import Graph
from honed.retrieval.lexical import Lexical
from honed.retrieval.recipe import Recipe
from honed.retrieval.tree import Tree
from honed.retrieval.vectors import Vectors
from honed.signatures.values import Hit, Step

FORMAT = 1
CONTENTS, DOCUMENTS, WRITTEN = "index.json", "documents.jsonl", "written.json"
STATES = "states"
"""For each document, the `state_of` its id and of its JSON."""
CHECKED_UP_TO = 64 * 2**20
"""Bytes. Of a larger snapshot, a search checks only the files' sizes, and the checksums of the access lists."""

_ARRAYS = ("chunks", "owners", "edges", "keys", "prints", "languages")
_SAMPLED = 64
_MAIN_LANGUAGE = 0.1
"""The share of chunks from which a language's stop words make a query empty."""


@dataclass(frozen=True)
class Pool:
    """The rows that either retriever found. A score is NaN where that retriever did not."""

    rows: np.ndarray
    lexical: np.ndarray
    dense: np.ndarray


class Documents(Mapping[str, Document]):
    """Each is parsed when it is asked for."""

    def __init__(self, path: Path, edges: np.ndarray, listed: Catalog, gallery: Gallery) -> None:
        self._edges, self._catalog, self._gallery = edges, listed, gallery
        self._read = arrays.reader(path)
        self.at = lru_cache(maxsize=512)(self._at)

    @property
    def in_order(self) -> Lazy:
        return Lazy(range(len(self)), self._at)

    def _at(self, number: int) -> Document:
        line = self._read(*self._edges[number : number + 2].tolist())
        return self._gallery.filled(type_adapter(Document).validate_json(line))

    def __getitem__(self, doc_id: str) -> Document:
        return self.at(self._catalog.numbers[doc_id])

    def __contains__(self, doc_id: object) -> bool:
        return doc_id in self._catalog.numbers

    def __iter__(self) -> Iterator[str]:
        return iter(self._catalog.ids)

    def __len__(self) -> int:
        return len(self._catalog.ids)


class Snapshot:
    """Never changes once written, so any number of threads and copies of a program share it.

    Every file is opened at once, so it goes on working after a newer snapshot has replaced it on disk.
    """

    def __init__(self, folder: Path, identity: str, *, verify: bool = True) -> None:
        """Without `verify`, a large one is opened without being read."""
        self.folder, self.id = folder, identity
        contents, self.recipe = _contents(folder, identity, verify)
        self.languages: dict[str, int] = contents["languages"]
        self._arrays = arrays.load(folder, *_ARRAYS)
        self.written = arrays.mapped_bytes(folder / WRITTEN)
        self.catalog = Catalog(arrays.load(folder / catalog.FOLDER))
        self.gallery = Gallery(folder, self.recipe.image_encoder)
        self.documents = Documents(folder / DOCUMENTS, self.array("edges"), self.catalog, self.gallery)
        self.chunks, self.owners = self.array("chunks"), self.array("owners")
        """For each row: its document's number, and its start and end in that text; and that number alone."""
        self.lexical = Lexical(folder)
        self.vectors = Vectors(folder)
        self.graph = Graph(folder, self.owners) if self.recipe.graph != "none" else None
        self.tree = Tree(folder, self.owners) if self.recipe.tree != "none" else None
        self.shows = lru_cache(maxsize=1024)(self._shows)
        self._last_opened: tuple[np.ndarray, np.ndarray] | None = None

    def array(self, name: str) -> np.ndarray:
        return self._arrays[name]

    @cached_property
    def encoder(self) -> Encoder:
        return open_encoder(self.recipe.encoder, self.recipe.revision)

    def matches(self, query: str) -> np.ndarray | None:
        """Each row's BM25 score, or None if the query has no terms."""
        asked = {language: terms.terms(query, language) for language in self.languages}
        main = (language for language, rows in self.languages.items() if rows >= _MAIN_LANGUAGE * len(self.chunks))
        if not any(asked.values()) or not all(asked[each] for each in main):
            return None
        wordings = filter(None, set(map(tuple, asked.values())))
        return reduce(np.maximum, (self.lexical.scores(self.lexical.ids(each)) for each in wordings))

    def pool(self, matches: np.ndarray, vector: np.ndarray, documents: int, allowed: np.ndarray | None) -> Pool:
        """The best rows of each retriever among the allowed documents, enough to span this many of them."""
        if len(vector) != self.vectors.exact.shape[1]:
            raise BundleError(
                f"The index in {self.folder} was built with another encoder than the one that now answers as "
                f"{self.recipe.encoder.name}. Index the documents again."
            )
        open_rows, depth = self._open_rows(allowed), documents
        while True:
            depth *= 2
            nearest, similarities = self.vectors.search(vector, depth, open_rows)
            # Long documents can fill the list with their own chunks.
            if len(nearest) < depth or len(np.unique(self.owners[nearest])) >= documents:
                break
        # bm25s scores every row, matching or not.
        matching = _best(matches, depth, open_rows)
        rows = np.union1d(nearest, matching)
        lexical, dense = np.full((2, len(rows)), np.nan)
        lexical[rows.searchsorted(matching)], dense[rows.searchsorted(nearest)] = matches[matching], similarities
        return Pool(rows, lexical, dense)

    def _open_rows(self, allowed: np.ndarray | None) -> np.ndarray | None:
        """A mask of documents as one of rows. The catalog keeps a caller's mask, so the last one often comes again."""
        if allowed is None or allowed.all():
            return None
        if (last := self._last_opened) is None or last[0] is not allowed:
            self._last_opened = last = allowed, allowed.take(self.owners)
        return last[1]

    def weighted_matches(self, ids: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights @ np.array([self.lexical.scores([term]) for term in ids.tolist()])

    def coverage(self, query: str, numbers: np.ndarray) -> np.ndarray:
        """The share of the query's terms, by rarity, that each of these documents has in any of its chunks."""
        asked = self.lexical.ids(word for each in self.languages for word in terms.terms(query, each))
        ids = np.unique(asked).astype(int)
        rarity, found = self.lexical.rarity(ids), np.zeros(len(self.catalog.ids))
        for term, weight in zip(ids, rarity, strict=True):
            found[self.owners[self.lexical.rows_with(term)]] += weight
        return found[numbers] / (rarity.sum() or 1)

    def _shows(self, ids: tuple[str, ...], quotes: tuple[str, ...]) -> bool:
        return may_quote(self.catalog, self.documents, ids, quotes)

    def rows_of(self, number: int) -> range:
        return range(*self.owners.searchsorted([number, number + 1]))

    def passage_of(self, row: int) -> int:
        """The first row of this one's chunk. Those after it are the chunk's question and its children."""
        rows = self.rows_of(self.owners[row])
        return rows.start + int(self.chunks[rows.start : rows.stop, 1].searchsorted(self.chunks[row, 1]))

    def hit(self, row: int, score: float, path: tuple[Step, ...] = ()) -> Hit:
        number, start, end = self.chunks[row].tolist()
        found = self.documents.at(number)
        section = section_at(found, start)
        return Hit(
            doc_id=found.id,
            score=score,
            text=found.text[start:end],
            title=found.title,
            url=found.url,
            source=found.source,
            page=section.page,
            heading=section.heading,
            start=start,
            end=end,
            date=found.date,
            header=table_header(found.text, start) if found.text.startswith("|", start) else "",
            path=path,
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def _best(scores: np.ndarray, count: int, allowed: np.ndarray | None) -> np.ndarray:
    """The allowed rows of the highest scores above 0."""
    # A sample's best are a floor for those of all, which leaves few rows to put in order.
    sample = scores[::_SAMPLED] * (1 if allowed is None else allowed[::_SAMPLED])
    floor = -np.partition(-sample, count)[count] if len(sample) > count else 0
    rows = np.flatnonzero(scores >= floor if floor else scores > 0)
    rows = rows if allowed is None else rows[allowed[rows]]
    return rows[np.argpartition(-scores[rows], count)[:count]] if len(rows) > count else rows


def state_of(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest())


def _contents(folder: Path, identity: str, verify: bool) -> tuple[dict[str, Any], Recipe]:
    try:
        contents = json.loads((folder / CONTENTS).read_text(encoding="utf-8"))
        if contents["format"] > FORMAT or contents["recipe"]["terms"] > terms.VERSION:
            raise BundleError(f"The index in {folder} was written by a newer Honed. Upgrade Honed.")
        if digest(contents) == identity and _whole(folder, contents["files"], contents["sizes"], verify):
            return contents, Recipe.model_validate(contents["recipe"])
    except (OSError, ValueError, KeyError, TypeError, ValidationError):
        pass
    raise BundleError(f"The index in {folder} is damaged. Index the documents again, or export again.")


def _whole(folder: Path, sums: Mapping[str, str], sizes: Mapping[str, int], verify: bool) -> bool:
    verify = verify or sum(sizes.values()) <= CHECKED_UP_TO
    checked = [name for name in sums if verify or name.startswith(f"{catalog.FOLDER}/access")]
    there = {path.relative_to(folder).as_posix(): path.stat().st_size for path in folder.rglob("*")}
    return all(there.get(name) == sizes[name] for name in sums) and all(
        checksum(folder / name) == sums[name] for name in checked
    )
