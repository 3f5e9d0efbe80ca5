"""Seq2seq models to CTranslate2, and chat models to ONNX by onnxruntime-genai's builder.

The check feeds both versions the original's own replies to the probes. Its error is the mean gap between the
log-probabilities that they give to each token.
"""

import runpy
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from honed.models.embedded.convert import Attempt
from honed.models.embedded.probes import PROBES
from honed.models.engine import log_softmax

TOLERANCE = 0.25
# Models with relative positions state no limit. This is the longest input that flan-t5 was trained on.
RELATIVE_CONTEXT = 2048

_PROMPTS = [f"{passage}\n\nAnswer the question: {question}" for question, passage in PROBES]


def seq2seq(source: Path) -> Attempt:
    from ctranslate2.converters import TransformersConverter

    from honed.models.embedded.seq2seq import open_translator

    tokenizer = AutoTokenizer.from_pretrained(source)
    model = AutoModelForSeq2SeqLM.from_pretrained(source, dtype=torch.float32, use_safetensors=True)
    context = getattr(model.config, "max_position_embeddings", None) or RELATIVE_CONTEXT
    prompts = [tokenizer(prompt)["input_ids"] for prompt in _PROMPTS]
    replies = _greedy(model, tokenizer, prompts)
    del model

    def attempt(precision: str, target: Path) -> dict[str, Any]:
        TransformersConverter(str(source)).convert(str(target), quantization=precision, force=True)
        tokenizer.backend_tokenizer.save(str(target / "tokenizer.json"))
        # The scorer adds the end token itself.
        scored = open_translator(target).score_batch(
            [tokenizer.convert_ids_to_tokens(ids) for ids in prompts],
            [tokenizer.convert_ids_to_tokens([i for i in ids if i != tokenizer.eos_token_id]) for ids, _ in replies],
        )
        found = [result.log_probs[: len(ids)] for result, (ids, _) in zip(scored, replies, strict=True)]
        return {"runtime": "seq2seq", "context": context, **_compare(found, replies)}

    return attempt


def chat(source: Path) -> Attempt:
    from honed.models.embedded.decoder import Decoder

    tokenizer = AutoTokenizer.from_pretrained(source)
    if not tokenizer.chat_template:
        raise ValueError("it has no chat template. Use an instruction-tuned model")
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, use_safetensors=True)
    context = model.config.get_text_config().max_position_embeddings
    prompts = [
        tokenizer.apply_chat_template([{"role": "user", "content": prompt}], add_generation_prompt=True)["input_ids"]
        for prompt in _PROMPTS
    ]
    replies = _greedy(model, tokenizer, prompts)
    del model

    def attempt(precision: str, target: Path) -> dict[str, Any]:
        _build(source, target, precision.replace("float", "fp"))
        decoder, found = Decoder(target), list[list[float]]()
        for prompt, (ids, _) in zip(prompts, replies, strict=True):
            found.append([])
            with decoder.reading([], prompt, room=len(ids)) as state:
                for token in ids:
                    found[-1].append(float(log_softmax(state.logits)[token]))
                    state.append([token])
        template = {"template": tokenizer.get_chat_template(), "special_tokens": tokenizer.special_tokens_map}
        return {"runtime": "chat", "context": context, **template, **_compare(found, replies)}

    return attempt


def _build(source: Path, target: Path, precision: str) -> None:
    # The builder's command line is its stable interface.
    with tempfile.TemporaryDirectory() as scratch:
        sys.argv = ["builder", "-i", str(source), "-o", str(target), "-p", precision, "-e", "cpu", "-c", scratch]
        sys.argv += ["--extra_options", "hf_token=false", "hf_remote=false", "prune_lm_head=true"]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__", alter_sys=True)


def _greedy(model: Any, tokenizer: Any, prompts: list[list[int]]) -> list[tuple[list[int], list[float]]]:
    """The original's replies, and the log-probability of each of their tokens. One batch reads the weights once."""
    pad, side = tokenizer.pad_token_id or 0, "right" if model.config.is_encoder_decoder else "left"
    padded = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True, padding_side=side)
    output = model.generate(
        padded([torch.tensor(ids) for ids in prompts], padding_value=pad),
        attention_mask=padded([torch.tensor([1] * len(ids)) for ids in prompts]),
        pad_token_id=pad,
        max_new_tokens=12,
        do_sample=False,
        num_beams=1,
        output_logits=True,
        return_dict_in_generate=True,
    )
    written = output.sequences[:, -len(output.logits) :]
    scores = torch.stack(output.logits, dim=1).log_softmax(-1).gather(-1, written[..., None])[..., 0]
    ends, replies = np.atleast_1d(model.generation_config.eos_token_id).tolist(), []
    for tokens, log_probs in zip(written.tolist(), scores.tolist(), strict=True):
        length = next((at + 1 for at, token in enumerate(tokens) if token in ends), len(tokens))
        replies.append((tokens[:length], log_probs[:length]))
    return replies


def _compare(found: list[list[float]], replies: list[tuple[list[int], list[float]]]) -> dict[str, float]:
    gaps = np.concatenate(found) - np.concatenate([log_probs for _, log_probs in replies])
    return {"error": float(np.abs(gaps).mean()), "tolerance": TOLERANCE}
