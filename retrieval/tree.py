"""A tree of summaries over the chunks. Everything below one summary has the same access list."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from honed.retrieval.arrays import load
from honed.retrieval.vectors import Vectors

FOLDER = "tree"
BRANCHES = 8
NODE = np.dtype(
    [
        ("key", "S24"),  # A hash of all that is below it.
        ("first", "<i4"),  # With `last`, its stretch of `order`.
        ("last", "<i4"),
        ("sources", "<i4", BRANCHES),  # The most typical row of each branch, the most typical first, and then -1.
        ("ends", "<i8"),  # Of its line in `summaries`.
    ]
)


@dataclass(frozen=True)
class Summary:
    text: str
    lead: str
    """What stands for it in an extractive summary further up."""

    def line(self) -> bytes:
        return json.dumps([self.text, self.lead]).encode() + b"\n"


class Tree:
    def __init__(self, folder: Path, owners: np.ndarray) -> None:
        files = load(folder / FOLDER, "nodes", "order", "branches", "summaries")
        self.nodes, self.order, self.branches, self._lines = files.values()
        """`order` lists the rows so that each node's stand together. `branches` has each row's way from its root."""
        self.vectors, self._owners = Vectors(folder / FOLDER), owners

    def summary(self, node: int) -> Summary:
        ends = self.nodes["ends"]
        return Summary(*json.loads(self._lines[ends[node - 1] if node else 0 : ends[node]].tobytes()))

    def nearest(self, vector: np.ndarray, k: int, allowed: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Among the summaries that are made of allowed documents alone."""
        if allowed is not None:
            barred = np.r_[0, np.cumsum(~allowed[self._owners[self.order]])]
            allowed = barred[self.nodes["first"]] == barred[self.nodes["last"]]
        return self.vectors.search(vector, k, allowed)
