"""Encoders and rerankers from sentence-transformers to ONNX Runtime."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from sentence_transformers import CrossEncoder, SentenceTransformer

from honed.models.embedded.convert import Attempt
from honed.models.embedded.encoders import Network
from honed.models.embedded.probes import PROBES

_LOADING = {
    "device": "cpu",
    "model_kwargs": {"attn_implementation": "eager", "use_safetensors": True, "dtype": "float32"},
}


class _OneText(torch.nn.Module):
    """The whole pipeline, pooling included, for a single text with no padding."""

    def __init__(self, model: Any, read: Callable[[dict[str, Any]], Any]) -> None:
        super().__init__()
        self.model, self.read = model, read
        self.has_types = "token_type_ids" in model.tokenizer.model_input_names

    def forward(self, ids: Any, types: Any) -> Any:
        features = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        return self.read({**features, "token_type_ids": types} if self.has_types else features)


def encoder(source: Path) -> Attempt:
    model = SentenceTransformer(str(source), **_LOADING)
    texts = [text for probe in PROBES for text in probe]
    expected = model.encode(texts, normalize_embeddings=True, prompt="")
    graph = _export(_OneText(model, lambda features: model(features)["sentence_embedding"]))
    prompts = {role: model.prompts.get(role) or "" for role in ("query", "document")}

    def attempt(precision: str, target: Path) -> dict[str, Any]:
        network = _write(graph, model, precision, target)
        found = np.stack([network.run(network.tokenizer.encode(text)) for text in texts])
        cosines = (found * expected).sum(axis=1) / np.linalg.norm(found, axis=1)
        facts = {"context": model.max_seq_length, "prompts": prompts}
        return {**facts, "error": float(1 - cosines.min()), "tolerance": 0.03}

    return attempt


def reranker(source: Path) -> Attempt:
    model = CrossEncoder(str(source), **_LOADING)
    expected = model.predict(PROBES, activation_fn=torch.nn.Identity())
    graph = _export(_OneText(model, lambda features: model.model(**features).logits))

    def attempt(precision: str, target: Path) -> dict[str, Any]:
        network = _write(graph, model, precision, target)
        found = np.array([network.run(network.tokenizer.encode(*probe))[0] for probe in PROBES])
        error = np.abs(found - expected).max() / np.ptp(expected)
        return {"context": model.max_seq_length, "error": float(error), "tolerance": 0.05}

    return attempt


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
    path = target / "model.onnx"
    copy = onnx.ModelProto()
    copy.CopyFrom(graph)
    if precision == "int8":
        # The exporter's recorded shapes contradict the quantiser's own inference.
        del copy.graph.value_info[:]
        quantize_dynamic(copy, path, per_channel=True, weight_type=QuantType.QInt8, op_types_to_quantize=["MatMul"])
    else:
        onnx.save(copy, path)
    model.tokenizer.backend_tokenizer.save(str(target / "tokenizer.json"))
    return Network(target)
