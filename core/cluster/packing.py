"""Sending a value that refers to things of which each process has its own."""

import io
import pickle
from collections.abc import Mapping
from typing import Any

import cloudpickle


def packed(value: Any, own: Mapping[str, Any]) -> bytes:
    """Whatever is in `own` goes by its name alone."""
    names = {id(item): name for name, item in own.items()}

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, item: Any) -> str | None:
            return names.get(id(item))

    Packer(parcel := io.BytesIO()).dump(value)
    return parcel.getvalue()


def unpacked(parcel: bytes, own: Mapping[str, Any]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return own[name]

    return Unpacker(io.BytesIO(parcel)).load()
