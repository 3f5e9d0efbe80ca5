"""Tuning an encoder's query side: against an index's vectors, which stay as they are, or to tell classes apart."""

import atexit
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from honed.core import progress
from honed.core.errors import InputError
from honed.core.files import write_json
from honed.core.protocols import Weights
from honed.core.run import current_run
from honed.models.embedded.encoders import Encoder
from honed.models.embedded.mining import mine
from honed.models.embedded.store import converted, original
from honed.models.errors import ModelUnavailable

FEWEST_QUERIES = 8
MOST_QUERIES = 3000
CLASS_EPOCHS, CLASS_TOKENS = 5, 250_000
"""Tuning for classes ends at whichever comes first."""
IDLE_SECONDS = 120.0
"""How long the training process waits for another fit, which then does not import torch again."""


def tune_queries(
    encoder: Encoder, queries: Sequence[str], positives: Sequence[Sequence[int]], vectors: np.ndarray, seed: int = 0
) -> Weights:
    """Weights for `encoder.tuned` that bring each query nearer to one of its `positives`, which are rows of `vectors`.

    They are empty if there is too little to learn from.
    """
    layers = _layers(encoder)
    usable = [(query, rows) for query, rows in zip(queries, positives, strict=True) if query.strip() and len(rows)]
    if vectors.shape[1:] != (encoder.dimension,) or any(min(r) < 0 or max(r) >= len(vectors) for _, r in usable):
        raise ValueError(f"The positives must be rows of vectors that {encoder.name} made.")
    if len(usable) < FEWEST_QUERIES or not layers:
        return Weights()
    if len(usable) > MOST_QUERIES:
        usable = [usable[at] for at in np.random.default_rng(seed).permutation(len(usable))[:MOST_QUERIES]]

    run, texts = current_run(), [query for query, _ in usable]
    run.check()
    originals = encoder.untuned.encode(texts)
    chunks, places = mine(originals, [rows for _, rows in usable], vectors, run.check)
    job = {"kind": "queries", "positives": places, "layers": layers, "seed": seed}
    return _trained(encoder, texts, job, originals=originals, chunks=chunks)


def tune_classes(encoder: Encoder, texts: Sequence[str], classes: np.ndarray, seed: int = 0) -> Weights:
    """Weights for `encoder.tuned` that gather the texts of each class. They are empty if there is too little."""
    layers, (kinds, classes) = _layers(encoder), np.unique(classes, return_inverse=True)
    if len(texts) < FEWEST_QUERIES or len(kinds) < 2 or not layers:
        return Weights()
    centres = np.zeros((len(kinds), encoder.dimension), dtype=np.float32)
    np.add.at(centres, classes, encoder.untuned.encode(texts))
    job = {"kind": "classes", "layers": layers, "seed": seed, "epochs": CLASS_EPOCHS, "most_tokens": CLASS_TOKENS}
    return _trained(encoder, texts, job, classes=classes, centres=centres)


def _layers(encoder: Encoder) -> list[str]:
    if not encoder.entry.embedded:
        raise InputError(f"{encoder.name} runs on a server, so it cannot be tuned. Use an embedded encoder.")
    return list(converted(encoder.name, "encoder", encoder.revision).facts()["layers"])


def _trained(encoder: Encoder, texts: Sequence[str], job: dict[str, Any], **arrays: Any) -> Weights:
    source = original(converted(encoder.name, "encoder", encoder.revision))
    with progress.task(f"Tuning {encoder.name}"), tempfile.TemporaryDirectory(prefix="honed-") as scratch:
        folder, prefixed = Path(scratch), [encoder.prefixes["query"] + text for text in texts]
        np.savez(folder / "job.npz", **arrays)
        write_json(folder / "job.json", {**job, "source": str(source), "queries": prefixed})
        if failure := _trainer.work(folder):
            raise ModelUnavailable(f"{encoder.name} could not be tuned: {failure[:400]}")
        with np.load(folder / "weights.npz", allow_pickle=False) as stored:
            weights = Weights(**stored)
    return weights if all(np.isfinite(array).all() for array in weights.values()) else Weights()


class _Process:
    """One process that runs `training`, so that torch stays out of the caller's."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._replies: queue.SimpleQueue[bool] = queue.SimpleQueue()
        # -P keeps the working folder off its path, where a user's own file could shadow a library.
        command = [sys.executable, "-P", "-m", "honed.models.embedded.training"]
        # Threads that spin while they wait make a fit many times slower when the cores have other work.
        environment = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ}
        self.child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, bufsize=0, env=environment
        )
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.child.stdout
        with self.child.stdout as lines:
            for line in lines:
                if line.strip() == b"done":
                    self._replies.put(True)
        self._replies.put(False)

    def work(self, folder: Path) -> str | None:
        """Why the job failed, if it did."""
        assert self.child.stdin
        with suppress(OSError):
            self.child.stdin.write(json.dumps(str(folder)).encode() + b"\n")
        while True:
            current_run().check()
            with suppress(queue.Empty):
                if self._replies.get(timeout=0.1):
                    return None
                code = self.child.wait()
                self._log.seek(0)
                said = self._log.read().decode(errors="replace").strip().splitlines()
                return said[-1] if said and code > 0 else f"its process ended with code {code}"

    def end(self) -> None:
        assert self.child.stdin
        self.child.kill()
        self.child.wait()
        self.child.stdin.close()
        self._log.close()


class _Trainer:
    """Gives jobs to the process one at a time, and ends it when it is idle or its job is no longer wanted."""

    def __init__(self) -> None:
        self.process: _Process | None = None
        self._turn = threading.Lock()
        self._idle: threading.Timer | None = None

    def work(self, folder: Path) -> str | None:
        while not self._turn.acquire(timeout=0.1):
            current_run().check()
        try:
            if self._idle:
                self._idle.cancel()
            if self.process and self.process.child.poll() is not None:
                self.end()
            self.process = self.process or _Process()
            failure = self.process.work(folder)
            self._idle = threading.Timer(IDLE_SECONDS, self._end_if_idle)
            self._idle.daemon = True
            self._idle.start()
            return failure
        except BaseException:
            self.end()
            raise
        finally:
            self._turn.release()

    def _end_if_idle(self) -> None:
        with self._turn:
            if self._idle is threading.current_thread():
                self.end()

    def end(self) -> None:
        process, self.process = self.process, None
        if process:
            process.end()


_trainer = _Trainer()
atexit.register(_trainer.end)
