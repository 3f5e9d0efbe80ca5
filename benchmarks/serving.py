"""`honed serve` beside `mlflow models serve`, with 16 clients on loopback."""

import csv
import json
import random
import shutil
import statistics
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import dspy
import numpy as np

from honed.data.corpus import read_corpus
from honed.data.shapes import Questions
from honed.evaluation.metrics import f1

from harness import HONED, compile_experiment, start
from loading import hammer, listening, post

ENCODER, READER = "sentence-transformers/all-MiniLM-L6-v2", "google/flan-t5-base"
MLFLOW = [sys.executable, "-m", "mlflow", "models", "serve", "--env-manager", "local", "--timeout", "600"]
OURS = {"honed, 1 worker": 1, "honed, 2 workers": 2}
RIVALS = {"1 worker of 2 threads": (1, 2), "1 worker of 1 thread": (1, 1), "2 workers of 1 thread": (2, 1)}
HERE = Path(__file__).resolve().parent


def prepare(data):
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    files = {split: data / "banking77" / f"{split}.csv" for split in ("train", "test")}
    compile_experiment(name="router", program="router", data=files, encoder=ENCODER, budget={"minutes": 3})
    texts, labels = zip(*_messages(files["train"]), strict=True)
    head = LogisticRegression(C=20, max_iter=300).fit(SentenceTransformer(ENCODER).encode(list(texts)), labels)
    np.savez("head.npz", weights=head.coef_, bias=head.intercept_, labels=head.classes_)
    _save_rival("stock-router", encoder=ENCODER, head=str(Path("head.npz").resolve()))

    folder = data / "xquad-en"
    rows = {"train": folder / "train.jsonl", "test": "few.jsonl"}
    Path("few.jsonl").write_text("".join((folder / "test.jsonl").read_text().splitlines(keepends=True)[:10]))
    compile_experiment(name="rag", program="rag", corpus=folder / "corpus.jsonl", data=rows, optimizer="none")
    Path("passages.json").write_text(json.dumps([each.text for each in read_corpus(folder / "corpus.jsonl").documents]))
    _save_rival("stock-rag", reader=READER, passages=str(Path("passages.json").resolve()))


def router(data):
    rows = random.Random(0).sample(_messages(data / "banking77" / "test.csv"), 2048)
    _race("router", "text", "intent", rows, lambda label, intent: label == intent, warm=48, rounds=8)


def rag(data):
    found = random.Random(0).sample(Questions().read(data / "xquad-en" / "test.jsonl"), 52)
    rows = [(row.inputs["question"], row.labels["answers"]) for row in found]

    def score(answers, answer):
        return f1(dspy.Example(answers=answers), dspy.Prediction(answer=answer))

    _race("rag", "question", "answer", rows, score, warm=4, rounds=1)


def _race(name, takes, gives, rows, score, warm, rounds):
    """All the servers are up at once, and take turns on each part of the rows, so that a busy moment slows all."""

    def ours(connection, row):
        return post(connection, "/v1/run", {takes: row[0]})[1][gives]

    def theirs(connection, row):
        return post(connection, "/invocations", {"inputs": [row[0]]})[1]["predictions"][0]

    with ExitStack() as stack:
        servers = {}
        for label, workers in OURS.items():
            command = [HONED, "serve", f"{name}@candidate", "--workers", workers]
            servers[label] = stack.enter_context(listening(command))[1], ours
        for label, (workers, threads) in RIVALS.items():
            command = [*MLFLOW, "--model-uri", f"stock-{name}", "--workers", workers]
            servers[label] = stack.enter_context(listening(command, OMP_NUM_THREADS=str(threads)))[1], theirs
        for port, ask in servers.values():
            hammer(port, ask, rows[:warm])
        rows, seconds, replies = rows[warm:], Counter(), {label: [] for label in servers}
        parts = [rows[at::rounds] for at in range(rounds)]
        for part in parts:
            for label, (port, ask) in servers.items():
                took, results = hammer(port, ask, part)
                seconds[label] += took
                replies[label] += [(score(row[1], got), wait) for row, (got, wait) in zip(part, results, strict=True)]
    for label, scored in replies.items():
        ratios = ", ".join(f"{seconds[label] / seconds[own]:.1f}x with {workers}" for own, workers in OURS.items())
        quality, p95 = 100 * statistics.mean(each for each, _ in scored), np.quantile([s for _, s in scored], 0.95)
        print(
            f"{name}, {label}: {len(rows) / seconds[label]:.1f} requests a second, P95 {p95:.3f} s, "
            f"score {quality:.1f} on {len(rows)} rows; Honed is {ratios} workers",
            flush=True,
        )


def _save_rival(folder, **config):
    import mlflow

    shutil.rmtree(folder, ignore_errors=True)
    code = {"python_model": str(HERE / "stock_served.py"), "code_paths": [str(HERE / "stock.py")]}
    mlflow.pyfunc.save_model(folder, model_config=config, pip_requirements=[], **code)


def _messages(path):
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


start(__doc__, prepare=prepare, router=router, rag=rag)
