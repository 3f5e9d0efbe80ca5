"""Convert a model for its runtime, and check it against the original. Run as a process of its own.

Quantisation can ruin a model without raising anything. So 8-bit weights are kept only if they agree with the
original on the probes. Otherwise full precision is tried, and if that disagrees too the model is refused.
"""

import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from honed.core.errors import describe
from honed.core.files import write_json
from honed.models.embedded import blocks
from honed.models.embedded.store import FACTS, importing

Attempt = Callable[[str, Path], dict[str, Any]]
"""Writes the model to a folder at a precision. Returns its facts, with `error` and the `tolerance` for it."""


def convert_checked(attempt: Attempt, target: Path, *between: str) -> None:
    for precision in ("int8", *between, "float32"):
        shutil.rmtree(target)
        target.mkdir()
        facts = attempt(precision, target)
        if facts["error"] <= facts["tolerance"]:
            write_json(target / FACTS, {**facts, "precision": precision})
            return
    raise ValueError(
        f"even at full precision it disagrees with the original (error {facts['error']:.3g}, "
        f"where {facts['tolerance']} is allowed)"
    )


def main(role: str, source: Path, target: Path) -> None:
    with importing():
        if role == "lm":
            from honed.models.embedded.convert_generators import chat, seq2seq

            config = json.loads((source / "config.json").read_text(encoding="utf-8"))
            prepare = seq2seq if config.get("is_encoder_decoder") else chat
        else:
            from honed.models.embedded.convert_encoders import encoder, reranker

            prepare = encoder if role == "encoder" else reranker
    convert_checked(prepare(source), target, *([] if role == "lm" else [blocks.PRECISION]))


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
    except Exception as failure:
        sys.exit(f"\n{describe(failure)}")
    # The files are closed, and taking the interpreter apart would keep the user waiting for nothing.
    os._exit(0)
