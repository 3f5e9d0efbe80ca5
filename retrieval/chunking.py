"""Packing a document's sentences into chunks that the encoder can read whole."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from honed.retrieval.sentences import Span, sentences


def chunks(text: str, token_starts: Sequence[int], size: int) -> list[Span]:
    """Spans of at most `size` tokens that end where sentences do, and leave no text out."""
    spans: list[Span] = []
    for start, end in sentences(text):
        first, last = bisect_left(token_starts, start), bisect_left(token_starts, end)
        if spans and last - bisect_left(token_starts, spans[-1][0]) <= size:
            spans[-1] = (spans[-1][0], end)
            continue
        # A sentence longer than a chunk is cut between tokens.
        edges = sorted({start, *token_starts[first + size : last : size], end})
        spans += pairwise(edges)
    return spans
