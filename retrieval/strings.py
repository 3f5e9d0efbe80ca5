"""Lists of strings, and the numbers filed under each, as arrays: one is found without reading the others."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

Arrays = Mapping[str, np.ndarray]


class StringsWriter:
    def __init__(self, strings: Iterable[str] = ()) -> None:
        self._text, self._edges = bytearray(), array("q", [0])
        for each in strings:
            self.add(each)

    def add(self, string: str) -> None:
        self._text += string.encode(errors="surrogatepass")
        self._edges.append(len(self._text))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return {name: np.frombuffer(self._text, np.uint8), f"{name}_edges": np.asarray(self._edges)}


class Strings(Sequence[str]):
    def __init__(self, arrays: Arrays, name: str) -> None:
        self._text, self._edges = arrays[name].data, arrays[f"{name}_edges"].data
        self.place = lru_cache(maxsize=8192)(self._place)

    def __getitem__(self, at: Any) -> Any:
        return str(self._text[self._edges[at] : self._edges[at + 1]], "utf-8", "surrogatepass")

    def __len__(self) -> int:
        return len(self._edges) - 1

    def _place(self, string: str) -> int | None:
        """Only for strings that are in order."""
        at = bisect_left(self, string)
        return at if at < len(self) and self[at] == string else None


def ranks(strings: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The distinct strings in order, and where each of those given stands among them."""
    distinct, places = list[str](), np.empty(len(strings), np.int32)
    for at in sorted(range(len(strings)), key=strings.__getitem__):
        if not distinct or distinct[-1] != strings[at]:
            distinct.append(strings[at])
        places[at] = len(distinct) - 1
    return distinct, places


class PostingsWriter:
    def __init__(self) -> None:
        self._known: dict[str, int] = {}
        self._keys, self._numbers = array("i"), array("i")

    def add(self, key: str, number: int) -> None:
        self._keys.append(self._known.setdefault(key, len(self._known)))
        self._numbers.append(number)

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        keys, places = ranks(list(self._known))
        filed = places[np.asarray(self._keys)]
        return StringsWriter(keys).arrays(name) | {
            f"{name}_numbers": np.asarray(self._numbers)[np.argsort(filed, kind="stable")],
            f"{name}_starts": np.r_[0, np.bincount(filed).cumsum()],
        }


class Postings:
    def __init__(self, arrays: Arrays, name: str) -> None:
        self.keys = Strings(arrays, name)
        self.numbers, self.starts = arrays[f"{name}_numbers"], arrays[f"{name}_starts"]

    def under(self, key: str) -> np.ndarray:
        at = self.keys.place(key)
        return self.numbers[:0] if at is None else self.numbers[self.starts[at] : self.starts[at + 1]]
