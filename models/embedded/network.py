"""A converted graph on one core of ONNX Runtime, with the fastest kernels that are exact on this processor."""

import tempfile
import threading
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding

from honed.core.protocols import Weights
from honed.models.embedded.low_rank import with_branches
from honed.models.embedded.store import Converted

MODEL = "model.onnx"
PRODUCT = "product.onnx"
"""A lone 8-bit matrix product, with the largest weights possible."""
PRODUCT_SIZE = 64


class Network:
    def __init__(self, folder: Path, graph: Path | None = None) -> None:
        """The folder's model, or `graph` in its place."""
        self._session = _session(str(graph or folder / MODEL), careful=_overflows((folder / PRODUCT).read_bytes()))
        self._inputs = {node.name for node in self._session.get_inputs()}

    def run(self, encoding: Encoding) -> np.ndarray:
        given = {"ids": encoding.ids, "types": encoding.type_ids}
        return self._session.run(None, {name: np.array([given[name]], dtype=np.int64) for name in self._inputs})[0][0]


open_network = lru_cache(maxsize=8)(Network)
_patching = threading.Lock()


def tuned_network(model: Converted, weights: Weights) -> Network:
    with _patching:
        return _open_tuned(_Tuned(model, weights.identity, weights))


@dataclass(frozen=True)
class _Tuned:
    model: Converted
    identity: str
    weights: Weights = field(compare=False)


@lru_cache(maxsize=6)
def _open_tuned(tuned: _Tuned) -> Network:
    folder = tuned.model.folder
    # A session that is given bytes rather than a file keeps them, which doubles its size.
    with tempfile.TemporaryDirectory(prefix="honed-") as scratch:
        graph = Path(scratch) / MODEL
        graph.write_bytes(with_branches(folder / MODEL, tuned.model.facts()["layers"], tuned.weights))
        return Network(folder, graph)


@cache
def _overflows(product: bytes) -> bool:
    """Whether the fast 8-bit kernels saturate, as they do on x86 processors that lack VNNI."""
    largest = np.full((PRODUCT_SIZE, PRODUCT_SIZE), 255, dtype=np.uint8)
    return bool((_session(product, careful=False).run(None, {"x": largest})[0] != 255 * 127 * PRODUCT_SIZE).any())


def _session(model: str | bytes, *, careful: bool) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if careful:
        # It makes a model half as slow again, even where it is not needed.
        options.add_session_config_entry("session.x64quantprecision", "1")
    # The fused kernel is several times slower than the addition and the layer norm that it replaces.
    return onnxruntime.InferenceSession(
        model, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )
