"""One compile against a real llama-server, with SmolLM2 written to a GGUF file. Needs `llama-server` and `gguf`."""

import json
import socket
import subprocess
import time
from pathlib import Path
from typing import Literal

import dspy
import gguf
import httpx
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from honed.models.entry import ModelEntry
from honed.models.errors import PromptTooLong
from honed.models.gateway import Gateway
from honed.programs.base import serve

from harness import compile_experiment, start

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


class Triage(dspy.Signature):
    """Say which team the message is for."""

    text: str = dspy.InputField()
    team: Literal["printing", "network"] = dspy.OutputField()
    urgent: bool = dspy.OutputField()


def write_gguf(target):
    source = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"]))
    config, tokenizer, chat = (
        json.loads((source / f"{name}.json").read_text()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(source / "model.safetensors").items():
        array = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs where transformers rotates the two halves of a head.
            array = array.reshape(count, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if array.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(array, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def exercise(entry, data):
    triage = serve(dspy.Predict(Triage), Gateway([ModelEntry(**entry)]))
    print("under a schema:", triage(text="The printer is on fire!").toDict())
    try:
        print("an overflow went unnoticed:", triage(text="word " * 6000))
    except PromptTooLong as error:
        print("overflow:", error)
    lines = (data / "xquad-en" / "train.jsonl").read_text(encoding="utf-8").splitlines()
    Path("rows.jsonl").write_text("\n".join(lines[::4]), encoding="utf-8")
    corpus = data / "xquad-en" / "corpus.jsonl"
    compile_experiment(
        name="served", program="rag", corpus=corpus, data="rows.jsonl", models=[entry], budget={"minutes": 3}
    )


def main():
    data = start(__doc__)
    write_gguf("model.gguf")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = ["llama-server", "--model", "model.gguf", "--host", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen([*command, "--ctx-size", "4096", "--parallel", "1"], stderr=subprocess.DEVNULL)
    try:
        with httpx.Client(transport=httpx.HTTPTransport(retries=8)) as client:
            while client.get(f"http://127.0.0.1:{port}/health").is_error:
                time.sleep(0.5)
        entry = {"name": "server/smollm2", "url": f"http://127.0.0.1:{port}/v1", "concurrency": 1, "max_tokens": 128}
        exercise(entry | {"options": {"temperature": 0}}, data)
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main()
