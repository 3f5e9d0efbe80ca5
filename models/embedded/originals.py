"""A sentence-transformers model as it was downloaded, on any of torch's devices."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

T = TypeVar("T")

BATCH_TOKENS = 16_384


def load(source: str, role: str, device: str) -> Any:
    how = {"attn_implementation": "eager", "use_safetensors": True, "dtype": "float32"}
    model = (SentenceTransformer if role == "encoder" else CrossEncoder)(source, device=device, model_kwargs=how)
    return model.eval()


def forward(model: Any, ids: Any, types: Any, mask: Any) -> Any:
    """A pooled vector, or a reranker's logits, for each row. This is also what the converted graph is traced from."""
    features = {"input_ids": ids, "attention_mask": mask}
    if "token_type_ids" in model.tokenizer.model_input_names:
        features["token_type_ids"] = types
    return model.model(**features).logits if isinstance(model, CrossEncoder) else model(features)["sentence_embedding"]


def outputs(model: Any, given: Mapping[str, np.ndarray]) -> np.ndarray:
    """`forward` for sequences that are laid end to end in `ids` and `types`, and have these `lengths`."""
    lengths = given["lengths"]
    ids, types = (torch.from_numpy(given[name]).split(lengths.tolist()) for name in ("ids", "types"))
    pad = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
    # The longest go first, and with none of under half their length, so that little is padding.
    order, found, tokens = np.argsort(-lengths, kind="stable").tolist(), list[Any](), BATCH_TOKENS

    def batch(count: int) -> Any:
        rows = order[len(found) : len(found) + count]
        padded = (
            pad([ids[at] for at in rows], padding_value=model.tokenizer.pad_token_id or 0),
            pad([types[at] for at in rows]),
            pad([torch.ones_like(ids[at]) for at in rows]),
        )
        # The copy frees the other tokens' vectors, of which a pooled first token is only a view.
        return forward(model, *(each.to(model.device) for each in padded)).cpu().clone()

    with torch.no_grad():
        while len(found) < len(order):
            longest = int(lengths[order[len(found)]])
            count = min(tokens // max(longest, 1), int((2 * lengths >= longest).sum()) - len(found))
            found.extend(rows := halving(batch, count))
            tokens = len(rows) * longest if len(rows) < count else tokens
    return torch.stack(found).numpy()[np.argsort(order)]


def halving(work: Callable[[int], T], size: int) -> T:
    """`work` with this batch size, halved for as long as the device runs out of memory."""
    while size > 1:
        try:
            return work(size)
        except torch.OutOfMemoryError:
            size //= 2
    return work(1)
