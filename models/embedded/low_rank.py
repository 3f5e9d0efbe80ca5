"""Adding what tuning has learned to a converted model's graph."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from honed.core.errors import BundleError


def with_branches(path: Path, layers: Mapping[str, Sequence[str]], weights: Mapping[str, np.ndarray]) -> bytes:
    """The graph with `input @ down @ up` added to the output of each tuned layer.

    `layers` names each linear layer's input and output in the graph. The branches stay in full precision, since most
    of what they change is smaller than a step of the 8-bit weights.
    """
    import onnx
    from onnx.helper import make_node

    model = onnx.load(path)
    graph = model.graph
    tuned = {name.rpartition(":")[0] for name in weights}
    if not tuned <= set(layers) or set(weights) != {f"{name}:{half}" for name in tuned for half in ("down", "up")}:
        raise BundleError("The tuned weights belong to another encoder. Compile the program again.")
    by_output = {layers[name][1]: name for name in tuned}
    nodes = []
    for node in graph.node:
        nodes.append(node)
        if name := by_output.get(node.output[0]):
            source, result = layers[name]
            node.output[0] = f"{name}:frozen"
            nodes += [
                make_node("MatMul", [source, f"{name}:down"], [f"{name}:narrow"]),
                make_node("MatMul", [f"{name}:narrow", f"{name}:up"], [f"{name}:change"]),
                make_node("Add", [f"{name}:frozen", f"{name}:change"], [result]),
            ]
    del graph.node[:]
    graph.node.extend(nodes)
    graph.initializer.extend(onnx.numpy_helper.from_array(weights[name].astype(np.float32), name) for name in weights)
    return model.SerializeToString()
