"""Telling whether the model that answers under a name is still the one that made an index's vectors.

A server's vectors vary a little from call to call, so they cannot be hashed. A fingerprint is the size of a probe's
vector and the side of 128 fixed planes that it falls on. Noise moves it across a few, and another model across half.
"""

import re
from contextlib import suppress
from hashlib import shake_256
from pathlib import Path

import numpy as np

PROBE = "The ferry to the island leaves at 7:40, unless a late frost has closed the old stone bridge."

_PLANES = 128
_NOISE = 12
"""The most planes that one model's vectors may differ by: a cosine of about 0.96."""
_FORM = re.compile(r"(\d+)d-([0-9a-f]{32})")


def fingerprint(vector: np.ndarray) -> str:
    # A hash gives the same planes in every release of numpy, which its generators do not promise.
    bits = np.unpackbits(np.frombuffer(shake_256(b"planes").digest(_PLANES * len(vector) // 8), dtype=np.uint8))
    sides = (bits.reshape(_PLANES, -1) - 0.5) @ vector > 0
    return f"{len(vector)}d-{np.packbits(sides).tobytes().hex()}"


def dimension_of(revision: str) -> int | None:
    """None if the revision is not a fingerprint."""
    return int(parts[1]) if (parts := _FORM.fullmatch(revision)) else None


def same_model(one: str, other: str) -> bool:
    a, b = _FORM.fullmatch(one), _FORM.fullmatch(other)
    return bool(a and b and a[1] == b[1] and (int(a[2], 16) ^ int(b[2], 16)).bit_count() <= _NOISE)


def settled(found: str, shelf: Path) -> str:
    """The fingerprint under which this model was first seen, so that noise does not make it a new revision."""
    for seen in sorted(shelf.glob("*")):
        if same_model(seen.name, found):
            return seen.name
    with suppress(OSError):
        shelf.mkdir(parents=True, exist_ok=True)
        (shelf / found).touch()
    return found
