"""The other end of `torch_process`. It reads the name of a job's folder from each line, and replies with a line."""

import json
import os
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from honed.core.errors import describe
from honed.models.embedded.store import importing

with importing():
    import torch

    from honed.models.embedded import originals, training


@lru_cache(maxsize=3)
def _kept(revision: str, *which: str) -> Any:
    """By revision too, since a folder's model may be replaced."""
    return originals.load(*which)


def carry_out(given: dict[str, Any]) -> dict[str, Any]:
    kind, revision, *which = (given.pop(name) for name in ("kind", "revision", "source", "role", "device"))
    if kind == "outputs":
        return {"outputs": originals.outputs(_kept(revision, *which), given)}
    # A fit hooks into the layers, so it has a copy of its own.
    model = originals.load(*which).requires_grad_(False)
    if kind == "classes":
        return training.fit_classes(model, training.ClassJob(**given))
    return training.fit_queries(model, training.Job(**given))


def main() -> None:
    # Libraries print too, and must not be mistaken for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    for line in sys.stdin:
        folder, failure = Path(json.loads(line)), ""
        try:
            with np.load(folder / "job.npz", allow_pickle=False) as arrays:
                given = json.loads((folder / "job.json").read_text(encoding="utf-8")) | dict(arrays)
            np.savez(folder / "result.npz", **carry_out(given))
        except Exception as error:
            failure = describe(error)
        print(json.dumps([str(folder), failure]), file=replies, flush=True)


if __name__ == "__main__":
    main()
