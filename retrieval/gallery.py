"""The pictures of a snapshot: their pixels and, with an image encoder, their vectors. With none, it has no files."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from honed.core import progress
from honed.core.run import current_run
from honed.data.documents import Document
from honed.models.embedded.image_encoder import ImageModel
from honed.retrieval.arrays import release

_PIXELS, _PLACES, _LOOKS = "pictures.bin", "pictures.json", "pictures.npz"
_BLOCK = 16
_PLAIN = ("a photo", "a picture of something", "a page of text", "a document", "a screenshot", "a question")
"""Captions that say nothing. A query matches a picture only as far as it fits better than all of these."""


class Gallery:
    def __init__(self, folder: Path, model: ImageModel | None) -> None:
        self._places: dict[str, list[int]] = {}
        self.model = model if (folder / _LOOKS).exists() else None
        if (folder / _PLACES).exists():
            self._places = json.loads((folder / _PLACES).read_bytes())
            self._pixels = np.memmap(folder / _PIXELS, np.uint8, "r")
        if self.model:
            with np.load(folder / _LOOKS, allow_pickle=False) as looks:
                self.keys, self.vectors, self.plain, self.rows = map(looks.get, ("keys", "vectors", "plain", "rows"))
                """For each picture: its hash, its vector, its likeness to a plain caption, and its first chunk."""

    def filled(self, document: Document) -> Document:
        """With its pictures' pixels, which stay on disk until they are used."""
        if not document.pictures:
            return document
        return document.with_pixels(self._pixels[slice(*self._places[each.key])].data for each in document.pictures)


def write_gallery(
    documents: Iterable[tuple[int, Document]],
    chunks: np.ndarray,
    model: ImageModel | None,
    folder: Path,
    earlier: Sequence[Gallery],
) -> None:
    """The documents come with their numbers. `chunks` has each row's document, start and end, in order."""
    places, rows = dict[str, list[int]](), list[tuple[str, int]]()
    for number, document in documents:
        with (folder / _PIXELS).open("ab") as file:
            for picture in document.pictures:
                rows.append((picture.key, _row(chunks, number, picture.start)))
                if picture.key not in places:
                    places[picture.key] = [file.tell(), file.tell() + file.write(picture.pixels)]
    if not places:
        return
    (folder / _PLACES).write_text(json.dumps(places), encoding="utf-8")
    if model is None:
        return
    same = (each for each in earlier if each.model == model)
    known = {
        key: pair for each in same for key, *pair in zip(each.keys.tolist(), each.vectors, each.plain, strict=True)
    }
    missing, pixels = [key for key in places if key not in known], np.memmap(folder / _PIXELS, np.uint8, "r")
    plain = model.encode_texts(_PLAIN) if missing else np.empty(0)
    with progress.task("Embedding pictures", len(missing)) as advance:
        for block in (missing[start : start + _BLOCK] for start in range(0, len(missing), _BLOCK)):
            current_run().check()
            vectors = model.encode_pictures([pixels[slice(*places[key])].tobytes() for key in block])
            release(pixels)
            known |= {key: [vector, (plain @ vector).max()] for key, vector in zip(block, vectors, strict=True)}
            advance(len(block))
    keys = [key for key, _ in rows]
    vectors, likeness = (np.array([known[key][at] for key in keys]) for at in (0, 1))
    np.savez(folder / _LOOKS, keys=keys, vectors=vectors, plain=likeness, rows=[row for _, row in rows])


def _row(chunks: np.ndarray, number: int, start: int) -> int:
    """The document's first chunk that ends after this place, or else its last."""
    at = bisect_left(chunks, (number, start + 1), key=lambda chunk: (chunk[0], chunk[2]))
    return at if at < len(chunks) and chunks[at][0] == number else at - 1
