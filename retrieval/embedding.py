"""Embedding a corpus, block by block."""

from collections.abc import Iterable, Iterator

import numpy as np

from honed.core.run import current_run
from honed.models.embedded.encoders import Encoder


def embedded(encoder: Encoder, blocks: Iterable[list[str]]) -> Iterator[np.ndarray]:
    """The vectors of each block of chunks, in order. Blocks are taken only a few ahead of those that are done."""
    for block in blocks:
        current_run().check()
        yield encoder.encode(block, "document")
