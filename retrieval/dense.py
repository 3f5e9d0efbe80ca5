"""Each row's vector: taken over from an earlier snapshot or an interrupted build, or else embedded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from honed.core import progress
from honed.core.files import digest
from honed.data.scratch import Scratch
from honed.models.embedded.encoders import Encoder
from honed.retrieval import arrays
from honed.retrieval.embedding import embedded
from honed.retrieval.recipe import Recipe
from honed.retrieval.rows import KEY, Rows
from honed.retrieval.snapshot import Snapshot
from honed.retrieval.vectors import FILE, finite, index_vectors

BLOCK = 256
"""Chunks embedded, and then saved, at a time."""

_SAVED = np.dtype([("key", KEY), ("item", "<i8")])


@dataclass(frozen=True)
class _Source:
    places: np.ndarray
    """Where it has each row's vector, or -1."""
    read: Callable[[np.ndarray], np.ndarray]


def write_dense(
    rows: Rows, recipe: Recipe, encoder: Encoder, earlier: Sequence[Snapshot], saved: Scratch, folder: Path
) -> int:
    """Returns how many chunks were embedded."""
    model, same = (recipe.encoder, recipe.revision), next((each for each in earlier if each.recipe == recipe), None)
    alike = [each for each in earlier if (each.recipe.encoder, each.recipe.revision) == model]
    sources = [
        _Source(arrays.Finder(each.array("keys")).places(rows.keys), partial(arrays.gathered, each.vectors.exact))
        for each in dict.fromkeys([*filter(None, [same]), *alike])
    ]
    name = f"vectors {digest(model)} "
    lacking = np.flatnonzero(np.all([each.places < 0 for each in (*sources, _saved(saved, name, rows))], axis=0))
    missing = np.sort(lacking[np.unique(rows.keys[lacking], return_index=True)[1]])
    with progress.task("Embedding", len(missing)) as advance:
        found = embedded(encoder, _batched(rows.texts(missing)))
        for block, vectors in zip(arrays.blocks(missing, BLOCK), found, strict=True):
            note = np.empty(len(block), _SAVED)
            note["key"], note["item"] = rows.keys[block], saved.add(map(bytes, finite(vectors)))
            saved.note(f"{name}{note['item'][0]:012}", note.tobytes())
            advance(len(block))
    with progress.task("Indexing vectors"):
        parts = _assembled([*sources, _saved(saved, name, rows)], len(rows.keys))
        first = next(parts)
        arrays.save_blocks(folder / FILE, "<f4", (len(rows.keys), first.shape[1]), chain([first], parts))
        index_vectors(folder, same.vectors if same else None, sources[0].places if same else None)
    return len(missing)


def _saved(saved: Scratch, name: str, rows: Rows) -> _Source:
    notes = np.frombuffer(b"".join(saved.notes(name)), _SAVED)

    def read(items: np.ndarray) -> np.ndarray:
        return np.frombuffer(b"".join(map(saved.item, items.tolist())), "<f4").reshape(len(items), -1)

    return _Source(np.r_[notes["item"], -1][arrays.Finder(notes["key"]).places(rows.keys)], read)


def _assembled(sources: Sequence[_Source], count: int) -> Iterator[np.ndarray]:
    """The first source that has a row's vector gives it."""
    for rows in arrays.blocks(np.arange(count)):
        places = np.array([each.places[rows] for each in sources])
        giver = (places >= 0).argmax(axis=0)
        found = np.concatenate([sources[at].read(places[at, giver == at]) for at in np.unique(giver)])
        yield found[np.argsort(np.argsort(giver, kind="stable"))]


def _batched(texts: Iterable[str]) -> Iterator[list[str]]:
    texts = iter(texts)
    return iter(lambda: list(islice(texts, BLOCK)), [])
