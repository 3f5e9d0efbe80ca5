"""Tuning an encoder's query side: against an index's vectors, which stay as they are, or to tell classes apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from honed.core import progress
from honed.core.protocols import Weights
from honed.core.run import current_run
from honed.models.embedded import devices, torch_process
from honed.models.embedded.encoders import Encoder
from honed.models.embedded.mining import mine
from honed.models.errors import ModelUnavailable

FEWEST_QUERIES = 8
MOST_QUERIES = 3000
CLASS_EPOCHS, CLASS_TOKENS = 5, 250_000
"""Tuning for classes ends at whichever comes first."""


def tune_queries(
    encoder: Encoder, queries: Sequence[str], positives: Sequence[Sequence[int]], vectors: np.ndarray, seed: int = 0
) -> Weights:
    """Weights for `encoder.tuned` that bring each query nearer to one of its `positives`, which are rows of `vectors`.

    They are empty if there is too little to learn from.
    """
    layers = _layers(encoder)
    usable = [(query, rows) for query, rows in zip(queries, positives, strict=True) if query.strip() and len(rows)]
    if vectors.shape[1:] != (encoder.dimension,) or any(min(r) < 0 or max(r) >= len(vectors) for _, r in usable):
        raise ValueError(f"The positives must be rows of vectors that {encoder.name} made.")
    if len(usable) < FEWEST_QUERIES or not layers:
        return Weights()
    if len(usable) > MOST_QUERIES:
        usable = [usable[at] for at in np.random.default_rng(seed).permutation(len(usable))[:MOST_QUERIES]]

    run, texts = current_run(), [query for query, _ in usable]
    run.check()
    originals = encoder.untuned.encode(texts)
    chunks, places = mine(originals, [rows for _, rows in usable], vectors, run.check)
    job = {"kind": "queries", "positives": places, "layers": layers, "seed": seed}
    return _trained(encoder, texts, job, originals=originals, chunks=chunks)


def tune_classes(encoder: Encoder, texts: Sequence[str], classes: np.ndarray, seed: int = 0) -> Weights:
    """Weights for `encoder.tuned` that gather the texts of each class. They are empty if there is too little."""
    layers, (kinds, classes) = _layers(encoder), np.unique(classes, return_inverse=True)
    if len(texts) < FEWEST_QUERIES or len(kinds) < 2 or not layers:
        return Weights()
    centres = np.zeros((len(kinds), encoder.dimension), dtype=np.float32)
    np.add.at(centres, classes, encoder.untuned.encode(texts))
    job = {"kind": "classes", "layers": layers, "seed": seed, "epochs": CLASS_EPOCHS, "most_tokens": CLASS_TOKENS}
    return _trained(encoder, texts, job, classes=classes, centres=centres)


def _layers(encoder: Encoder) -> list[str]:
    return list(encoder.tunable().facts()["layers"])


def _trained(encoder: Encoder, texts: Sequence[str], job: dict[str, Any], **arrays: Any) -> Weights:
    job = {**job, "role": "encoder", "queries": [encoder.prefixes["query"] + text for text in texts]}

    def fit(device: str) -> Weights:
        return Weights(**torch_process.run(encoder.tunable(), {**job, "device": device}, **arrays))

    try:
        with progress.task(label := f"Tuning {encoder.name}"):
            weights = devices.on_gpu_or_cpu(label, fit, lambda: fit("cpu"))
    except torch_process.JobFailed as failure:
        raise ModelUnavailable(f"{encoder.name} could not be tuned: {failure}") from None
    return weights if all(np.isfinite(array).all() for array in weights.values()) else Weights()
