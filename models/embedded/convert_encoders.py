"""Encoders and rerankers from sentence-transformers to ONNX Runtime."""

from collections import defaultdict
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from honed.models.embedded import blocks, originals
from honed.models.embedded.convert import Attempt
from honed.models.embedded.encoders import open_tokenizer
from honed.models.embedded.network import MODEL, PRODUCT, PRODUCT_SIZE, Network
from honed.models.embedded.probes import PROBES


class _OneText(torch.nn.Module):
    """The whole pipeline, pooling included, for a single text with no padding."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any, types: Any) -> Any:
        return originals.forward(self.model, ids, types, torch.ones_like(ids))


def encoder(source: Path) -> Attempt:
    model = originals.load(str(source), "encoder", "cpu")
    texts = [text for probe in PROBES for text in probe]
    expected = model.encode(texts, normalize_embeddings=True, prompt="")
    graph = _export(_OneText(model))
    prompts = {
        kind: next(filter(None, map(model.prompts.get, (*names, model.default_prompt_name))), "")
        for kind, names in {"query": ["query"], "document": ["document", "passage", "corpus"]}.items()
    }
    layers = _linear_layers(model, graph)

    def attempt(precision: str, target: Path) -> dict[str, Any]:
        network, tokenizer = _write(graph, model, precision, target), open_tokenizer(target)
        found = np.stack([network.run(tokenizer.encode(text)) for text in texts])
        cosines = (found * expected).sum(axis=1) / np.linalg.norm(found, axis=1)
        facts = {"context": model.max_seq_length, "dimension": found.shape[1], "prompts": prompts, "layers": layers}
        return {**facts, "error": float(1 - cosines.min()), "tolerance": 0.03}

    return attempt


def reranker(source: Path) -> Attempt:
    model = originals.load(str(source), "reranker", "cpu")
    expected = model.predict(PROBES, activation_fn=torch.nn.Identity())
    _finish_first_token_only(model, expected)
    graph = _export(_OneText(model))

    def attempt(precision: str, target: Path) -> dict[str, Any]:
        network, tokenizer = _write(graph, model, precision, target), open_tokenizer(target)
        found = np.array([network.run(tokenizer.encode(*probe)) for probe in PROBES]).reshape(expected.shape)
        error = np.abs(found - expected).max() / np.ptp(expected)
        labels = [str(name).lower() for _, name in sorted(model.model.config.id2label.items())]
        return {"context": model.max_seq_length, "labels": labels, "error": float(error), "tolerance": 0.05}

    return attempt


def _finish_first_token_only(model: Any, expected: np.ndarray) -> None:
    """Most rerankers score the first token alone, so the others need not go on past the last attention."""
    outputs = [module for name, module in model.named_modules() if name.endswith(".attention.output")]
    if outputs:
        hook = outputs[-1].register_forward_pre_hook(lambda _, given: tuple(each[:, :1] for each in given))
        with suppress(RuntimeError, TypeError):
            if np.allclose(model.predict(PROBES, activation_fn=torch.nn.Identity()), expected, atol=1e-3):
                return
        hook.remove()


def _linear_layers(model: Any, graph: Any) -> dict[str, tuple[str, str]]:
    """The input and output in the graph of each linear layer, found by its weights since the exporter renames them."""
    named = {
        sha256(module.weight.detach().numpy().T.tobytes()).digest(): name
        for name, module in model[0].auto_model.named_modules()
        if isinstance(module, torch.nn.Linear)
    }
    constants = {tensor.name: tensor for tensor in graph.graph.initializer}
    uses = defaultdict(list)
    for node in graph.graph.node:
        if node.op_type == "MatMul" and node.input[1] in constants:
            content = sha256(onnx.numpy_helper.to_array(constants[node.input[1]]).tobytes()).digest()
            uses[named.get(content)].append((node.input[0], node.output[0]))
    # A layer that is shared between places is left untuned.
    return {name: places[0] for name, places in uses.items() if name and len(places) == 1}


def _export(module: _OneText) -> Any:
    ids = torch.tensor([module.model.tokenizer(PROBES[0][0])["input_ids"]])
    any_length = {1: torch.export.Dim.DYNAMIC}
    exported = torch.onnx.export(
        module.eval(),
        (ids, torch.zeros_like(ids)),
        input_names=["ids", "types"],
        dynamic_shapes=(any_length, any_length),
        dynamo=True,
    )
    return exported.model_proto


def _write(graph: Any, model: Any, precision: str, target: Path) -> Network:
    path = target / MODEL
    copy = onnx.ModelProto()
    copy.CopyFrom(graph)
    if precision != "float32":
        # The exporter's recorded shapes contradict the quantiser's own inference.
        del copy.graph.value_info[:]
        quantize_dynamic(
            blocks.in_blocks(copy) if precision == blocks.PRECISION else copy,
            path,
            per_channel=True,
            weight_type=QuantType.QInt8,
            op_types_to_quantize=["MatMul"],
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
    else:
        onnx.save(copy, path)
    model.tokenizer.backend_tokenizer.save(str(target / "tokenizer.json"))
    onnx.save(_product(graph.ir_version), target / PRODUCT)
    return Network(target)


def _product(ir_version: int) -> Any:
    make, shape = onnx.helper, (PRODUCT_SIZE, PRODUCT_SIZE)
    graph = make.make_graph(
        [make.make_node("MatMulInteger", ["x", "weights"], ["y"])],
        "product",
        [make.make_tensor_value_info("x", onnx.TensorProto.UINT8, shape)],
        [make.make_tensor_value_info("y", onnx.TensorProto.INT32, shape)],
        [onnx.numpy_helper.from_array(np.full(shape, 127, dtype=np.int8), "weights")],
    )
    return make.make_model(graph, ir_version=ir_version, opset_imports=[make.make_opsetid("", 13)])
