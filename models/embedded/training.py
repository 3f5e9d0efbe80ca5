"""Fit low-rank changes to a sentence-transformers model's query vectors, on the device that the model is on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

RANK = 16
LAYERS = 18
"""How many linear layers are tuned, from the last: three blocks of a BERT."""
EPOCHS = 3
BATCH = 16
PULL = 0.2
"""The weight of staying near the original vector, beside ranking well. It keeps a few labels from doing harm."""
MOST_TOKENS = 60_000
"""In all epochs together."""
LONGEST = 128
"""The tokens of a query that are trained on."""
CLASS_LAYERS, CLASS_BATCH, CLASS_RATE, CLASS_SCALE = 36, 32, 2e-3, 15.0


@dataclass(frozen=True)
class Job:
    queries: list[str]
    """With their prefix."""
    originals: np.ndarray
    """The queries' untuned vectors."""
    chunks: np.ndarray
    """The vectors of all the positives and negatives."""
    positives: list[list[int]]
    layers: list[str]
    seed: int


@dataclass(frozen=True)
class ClassJob:
    queries: list[str]
    classes: np.ndarray
    centres: np.ndarray
    """The sum of each class's untuned vectors."""
    layers: list[str]
    seed: int
    epochs: int
    most_tokens: int


@dataclass(frozen=True)
class Course:
    seed: int
    rate: float
    epochs: int
    batch: int
    most_tokens: int


class _Branch(torch.nn.Module):
    def __init__(self, layer: Any, rank: int) -> None:
        super().__init__()
        self.down = torch.nn.Parameter(torch.randn(layer.in_features, rank) / math.sqrt(layer.in_features))
        self.up = torch.nn.Parameter(torch.zeros(rank, layer.out_features))
        self.hook = layer.register_forward_hook(lambda _, given, result: result + given[0] @ self.down @ self.up)


def fit_queries(model: Any, job: Job) -> dict[str, np.ndarray]:
    device = model.device
    chunks, originals = (torch.from_numpy(array).to(device) for array in (job.chunks, job.originals))
    relevant = torch.zeros(len(job.queries), len(chunks), dtype=torch.bool)
    for row, positives in zip(relevant, job.positives, strict=True):
        row[positives] = True
    relevant = relevant.to(device)
    scale = _sharpness(originals[:256] @ chunks.T, relevant[:256])

    def loss(vectors: Any, batch: list[int]) -> Any:
        drift = 1 - (vectors * originals[batch]).sum(dim=1)
        return _ranking_loss(scale * vectors @ chunks.T, relevant[batch]) + PULL * scale * drift.mean()

    # Long steps pay off only when there are many queries to agree on them.
    rate = 1e-3 * min(max(math.sqrt(len(job.queries) / 100), 1), 2)
    return _fit(model, job.queries, job.layers[-LAYERS:], loss, Course(job.seed, rate, EPOCHS, BATCH, MOST_TOKENS))


def fit_classes(model: Any, job: ClassJob) -> dict[str, np.ndarray]:
    """Each text is drawn to its class's centre, which moves too."""
    unit, classes = torch.nn.functional.normalize, torch.from_numpy(job.classes).to(model.device)
    centres = torch.nn.Parameter(unit(torch.from_numpy(job.centres)).to(model.device))

    def loss(vectors: Any, batch: list[int]) -> Any:
        return torch.nn.functional.cross_entropy(CLASS_SCALE * vectors @ unit(centres).T, classes[batch])

    course = Course(job.seed, CLASS_RATE, job.epochs, CLASS_BATCH, job.most_tokens)
    # Where the processor has no 16-bit products, they are many times slower than full ones.
    halved = model.device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return _fit(model, job.queries, job.layers[-CLASS_LAYERS:], loss, course, centres, halved=halved)


def _fit(
    model: Any,
    texts: list[str],
    layers: list[str],
    loss: Callable[[Any, list[int]], Any],
    course: Course,
    *others: Any,
    halved: bool = False,
) -> dict[str, np.ndarray]:
    """Train a branch on each layer, and the `others` with them."""
    torch.manual_seed(course.seed)
    device, network = model.device, model[0].auto_model
    branches = {name: _Branch(network.get_submodule(name), RANK).to(device) for name in layers}
    ids = model.tokenizer(texts, truncation=True, max_length=min(LONGEST, model.max_seq_length))["input_ids"]
    batches = _batches([len(each) for each in ids], course)
    learning = [*others, *(each for branch in branches.values() for each in branch.parameters())]
    optimizer = torch.optim.AdamW(learning, course.rate)
    rates = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 5, 1 - step / len(batches)))
    for batch in batches:
        features = model.tokenizer.pad({"input_ids": [ids[at] for at in batch]}, return_tensors="pt").to(device)
        with torch.autocast("cpu", torch.bfloat16, enabled=halved):
            vectors = model(dict(features))["sentence_embedding"]
        loss(torch.nn.functional.normalize(vectors.float()), batch).backward()
        optimizer.step()
        optimizer.zero_grad()
        rates.step()

    for branch in branches.values():
        branch.hook.remove()
    return {
        f"{name}:{half}": array.detach().cpu().numpy().astype(np.float16)
        for name, branch in branches.items()
        for half, array in branch.named_parameters()
    }


def _ranking_loss(logits: Any, relevant: Any) -> Any:
    """How unlikely it is that a query picks any of its positives."""
    return (logits.logsumexp(dim=1) - logits.masked_fill(~relevant, -math.inf).logsumexp(dim=1)).mean()


def _sharpness(similarities: Any, relevant: Any) -> float:
    """The scale that suits the untuned model. Some spread their similarities five times as widely as others."""
    return min((20.0, 30.0, 45.0, 70.0, 100.0), key=lambda scale: float(_ranking_loss(scale * similarities, relevant)))


def _batches(lengths: Sequence[int], course: Course) -> list[list[int]]:
    """Queries of about the same length go together, so that little is spent on padding."""
    random, batches = np.random.default_rng(course.seed), list[list[int]]()
    for _ in range(course.epochs):
        order = np.argsort(np.array(lengths) * random.uniform(0.85, 1.15, len(lengths)))
        parts = np.array_split(order, math.ceil(len(order) / course.batch))
        batches += [parts[at].tolist() for at in random.permutation(len(parts))]
    spent = np.cumsum([sum(lengths[at] for at in batch) for batch in batches])
    return batches[: int(np.searchsorted(spent, course.most_tokens)) + 1]
