"""Arrays in files, which may be larger than memory: mapped for reading, and written a block at a time."""

import mmap
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

BLOCK = 16_384
"""Rows read at a time."""

_SMALL, _LARGE = 2**18, 32 * 2**20
_SCATTERED = 64
"""Rows read between releases. To read one, the kernel may map 2 MB."""


def mapped(path: Path, *, scattered: bool = False) -> np.ndarray:
    """With `scattered`, a large file is not read ahead of the places that are used."""
    if path.stat().st_size < _SMALL:
        # Each map holds a file descriptor, and a compile has many small snapshots open.
        return np.load(path, allow_pickle=False)
    # A plain view, since indexing a memmap is several times slower.
    array = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    if scattered:
        _advise(array, "MADV_RANDOM")
    return array


def reader(path: Path) -> Callable[[int, int], bytes]:
    """Of the bytes from one offset to another. Unlike a map, it keeps none of them in this process's memory."""
    if not hasattr(os, "pread"):
        whole = mapped_bytes(path)
        return lambda start, end: whole[start:end]
    file = os.open(path, os.O_RDONLY)

    def read(start: int, end: int) -> bytes:
        return os.pread(file, end - start, start)

    weakref.finalize(read, os.close, file).atexit = False
    return read


def mapped_bytes(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def release(array: np.ndarray) -> None:
    """Give back the pages of a large mapped file, which count as this process's own from when it reads them."""
    _advise(array, "MADV_DONTNEED")


def blocks(array: np.ndarray, size: int | None = None) -> Iterator[np.ndarray]:
    size = size or BLOCK
    for start in range(0, len(array), size):
        yield array[start : start + size]
        release(array)


def gathered(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array[rows]`, without keeping the pages around each row."""
    parts = [array[:0]]
    for some in blocks(rows, _SCATTERED):
        parts.append(array[some])
        release(array)
    return np.concatenate(parts)


def save(folder: Path, arrays: Mapping[str, Any]) -> None:
    folder.mkdir(exist_ok=True)
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", np.asarray(values), allow_pickle=False)


def load(folder: Path, *names: str) -> dict[str, np.ndarray]:
    """With no names, all that are there."""
    return {name: mapped(folder / f"{name}.npy") for name in names or [each.stem for each in folder.glob("[!.]*.npy")]}


@contextmanager
def appending(path: Path, dtype: str, shape: tuple[int, ...]) -> Iterator[Callable[[np.ndarray], object]]:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
        yield lambda part: file.write(np.ascontiguousarray(part, dtype).data)


def save_blocks(path: Path, dtype: str, shape: tuple[int, ...], parts: Iterable[np.ndarray]) -> np.ndarray:
    with appending(path, dtype, shape) as add:
        for part in parts:
            add(part)
    return mapped(path)


class Finder:
    """Where each of some hashes stands in an array of them."""

    def __init__(self, keys: np.ndarray) -> None:
        self._order = np.argsort(keys, kind="stable")
        self._keys = keys[self._order]

    def places(self, wanted: np.ndarray) -> np.ndarray:
        """The last place of each, or -1."""
        if not len(self._keys):
            return np.full(len(wanted), -1)
        at = self._keys.searchsorted(wanted, "right") - 1
        return np.where(self._keys[at] == wanted, self._order[at], -1)


def _advise(array: Any, advice: str) -> None:
    while isinstance(array, np.ndarray):
        array = array.base
    if isinstance(array, mmap.mmap) and len(array) > _LARGE and hasattr(mmap, advice):
        array.madvise(getattr(mmap, advice))
