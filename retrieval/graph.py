"""The entities that each chunk names, and the statements that relate them, as sorted arrays.

A mention belongs to one chunk, and so has that document's access list and metadata, as they are now. Mentions in one
statement are related. No table of names is kept: a name is read from the passage that has it.
"""

from pathlib import Path

import numpy as np

from honed.retrieval.arrays import load, save

FOLDER = "graph"
ABOUT = 0x5BD1E9955BD1E995
"""An entity's key is XORed with this for a chunk that stands under it as a title or heading."""

_BLOCK = 4096


def mention_type(written: bool) -> np.dtype:
    """Offsets are in the document's text: the name's, and its statement's. Only a model words a relation."""
    offsets = [(name, "<i4") for name in ("start", "end", "opens", "closes")]
    return np.dtype([("key", "<u8"), ("row", "<i4"), *offsets, ("relation", "S48" if written else "S1")])


def write_graph(mentions: np.ndarray, rows: int, folder: Path) -> None:
    """The mentions are in the order of their rows."""
    order = np.argsort(mentions["key"], kind="stable")
    edges = mentions["row"].searchsorted(np.arange(rows + 1))
    arrays = {"mentions": mentions, "edges": edges, "keys": mentions["key"][order], "rows": mentions["row"][order]}
    save(folder / FOLDER, arrays)


class Graph:
    def __init__(self, folder: Path, owners: np.ndarray) -> None:
        files = load(folder / FOLDER, "mentions", "edges", "keys", "rows")
        self.mentions, self.edges, self._keys, self._rows = files.values()
        self._owners = owners

    def of(self, row: int) -> np.ndarray:
        return self.mentions[self.edges[row] : self.edges[row + 1]]

    def has(self, keys: np.ndarray) -> np.ndarray:
        """Whether any chunk has each. That may be one that the caller cannot see, so only `rows` has the last word."""
        return self._keys.searchsorted(keys, "right") > self._keys.searchsorted(keys)

    def rows(self, key: int, allowed: np.ndarray | None, most: int) -> np.ndarray:
        """The chunks of allowed documents that have the key, or none if there are more than `most`."""
        first, last = self._keys.searchsorted(np.uint64(key)), self._keys.searchsorted(np.uint64(key), "right")
        found = self._rows[:0]
        for start in range(first, last, _BLOCK):
            block = self._rows[start : min(start + _BLOCK, int(last))]
            found = np.union1d(found, block if allowed is None else block[allowed[self._owners[block]]])
            if len(found) > most:
                return found[:0]
        return found
