"""Running many texts through the original of a converted model, on a GPU."""

import threading
import time
from collections.abc import Sequence
from itertools import chain

import numpy as np
from tokenizers import Encoding

from honed.core import settings
from honed.models.embedded import devices, torch_process
from honed.models.embedded.store import Converted, Role
from honed.models.errors import ModelUnavailable

FEWEST_ASKED, FEWEST_UNASKED = 8, 64
"""The texts of a call that goes to a GPU: one that `HONED_DEVICE` names, and one that was found."""
CHARACTERS_A_CORE = 1_000_000
"""About what a core embeds in the time that it takes to start torch."""


class _Demand:
    """The text in large calls since the last long pause."""

    def __init__(self) -> None:
        self._lock, self._characters, self._last = threading.Lock(), 0, 0.0

    def with_these(self, texts: Sequence[str]) -> int:
        with self._lock:
            earlier = self._characters if time.monotonic() - self._last < torch_process.IDLE_SECONDS else 0
            self._characters, self._last = earlier + sum(map(len, texts)), time.monotonic()
            return self._characters


_demand = _Demand()


def worthwhile(texts: Sequence[str]) -> bool:
    """Unasked, the CPU first does as much as starting torch would cost. So a small job never waits for that."""
    if devices.setting() != "auto":
        return len(texts) >= FEWEST_ASKED
    return len(texts) >= FEWEST_UNASKED and _demand.with_these(texts) > CHARACTERS_A_CORE * settings.cores()


def outputs(model: Converted, role: Role, device: str, windows: Sequence[Sequence[Encoding]]) -> list[np.ndarray]:
    """For each text, what the converted network would give for its windows, but in full precision."""
    flat = list(chain.from_iterable(windows))
    found = torch_process.run(
        model,
        {"kind": "outputs", "role": role, "device": device},
        ids=np.concatenate([np.array(each.ids, np.int64) for each in flat]),
        types=np.concatenate([np.array(each.type_ids, np.int64) for each in flat]),
        lengths=np.array([len(each) for each in flat]),
    )["outputs"]
    if not np.isfinite(found).all():
        raise ModelUnavailable("its results are not all numbers")
    return np.split(found, np.cumsum([len(each) for each in windows[:-1]]))
