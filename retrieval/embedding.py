"""Embedding a corpus block by block, here or on a cluster."""

from collections.abc import Iterable, Iterator
from functools import lru_cache, partial

import numpy as np

from honed.core import cluster
from honed.core.run import current_run
from honed.models.embedded.encoders import Encoder

_opened = lru_cache(maxsize=2)(Encoder)


def embedded(encoder: Encoder, blocks: Iterable[list[str]]) -> Iterator[np.ndarray]:
    """The vectors of each block of chunks, in order. Blocks are taken only a few ahead of those that are done."""
    # A hosted encoder's work is done elsewhere already, and its key and its cost belong here.
    if cluster.workers() and encoder.entry.embedded:
        found = cluster.spread(partial(_on_worker, encoder.name, encoder.revision), blocks)
    else:
        found = (encoder.encode(block, "document") for block in blocks)
    current_run().check()
    for vectors in found:
        yield vectors
        current_run().check()


def _on_worker(name: str, revision: str, block: list[str]) -> np.ndarray:
    return _opened(name, revision).encode(block, "document")
