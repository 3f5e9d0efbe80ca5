"""Search and RAG with default settings, on each set's test split."""

import json
import random
import unicodedata
from functools import partial
from pathlib import Path
from statistics import fmean

import dspy

import honed
from honed.evaluation.metrics import f1
from honed.models.entry import DEFAULT_READER, ModelEntry
from honed.models.gateway import Gateway
from honed.programs.querying import Querying
from honed.signatures.actions import Turn

from harness import compile_experiment, start

BUDGET, FEW = {"minutes": 20}, (10, 30)


def searching(name, data, queries=None, seed=0):
    files = {split: data / name / "qrels" / f"{split}.tsv" for split in ("train", "test")}
    if queries:
        header, *lines = files["train"].read_text().splitlines()
        kept = random.Random(seed).sample(sorted({line.split()[0] for line in lines}), queries)
        files["train"] = Path(f"{name}-{queries}-{seed}.tsv")
        files["train"].write_text("\n".join([header, *(line for line in lines if line.split()[0] in kept)]))
        # So that no split is remembered, while the indexes are.
        Path(f".honed/splits/{name}.json").unlink(missing_ok=True)
    compile_experiment(name=name, program="search", corpus=data / name / "corpus.jsonl", data=files, budget=BUDGET)


def few_labels(name, data):
    """The baseline is equal min-max fusion."""
    for queries in FEW:
        print(f"{queries} queries, ", end="")
        searching(name, data, queries)


def answering(name, data):
    files = {split: path for split in ("train", "dev", "test") if (path := data / name / f"{split}.jsonl").exists()}
    result = compile_experiment(
        name=name, program="rag", corpus=data / name / "corpus.jsonl", data=files, budget=BUDGET
    )
    found = result["diagnosis"]
    print({key: round(value, 1) for key, value in found["scores"].items()})
    print({each["cause"]: each["count"] for each in found["findings"]}, flush=True)


def canard(data):
    """Word F1 with the person's rewrite, of the text that `rag` searches for under each setting of `follow_ups`."""
    rows = [json.loads(line) for line in (data / "canard" / "test.jsonl").read_text(encoding="utf-8").splitlines()]
    ask, gateway = Querying(), Gateway([ModelEntry(name=DEFAULT_READER)])
    for how in ("ignore", "join", "rewrite"):
        scores = []
        for row in rows:
            history = [Turn(role="user", content=row["topic"]), *(Turn(**each) for each in row["history"])]
            with gateway.serving():
                _, query = ask.standalone(row["question"], history, how)
            scores.append(f1(dspy.Example(answer=row["rewrite"]), dspy.Prediction(answer=query)))
        print(f"canard, {how}: {100 * fmean(scores):.1f} on {len(rows)} turns", flush=True)


def documents(data):
    def plain(text):
        return " ".join(unicodedata.normalize("NFKC", text).split())

    made = honed.index(data / "documents" / "files", "documents")
    search, ranks = honed.open_index("documents"), []
    for row in map(json.loads, (data / "documents" / "expected.jsonl").read_text(encoding="utf-8").splitlines()):
        if phrase := row["must_contain"]:
            found = [
                f"files/{hit.doc_id}" == row["file"] and plain(phrase) in plain(hit.text) for hit in search(phrase).hits
            ]
            ranks.append(found.index(True) + 1 if any(found) else None)
    print(f"documents: ranks of the hits that hold each phrase {ranks}; skipped {[each.file for each in made.skipped]}")


start(
    __doc__,
    documents=documents,
    **{name: partial(searching, name) for name in ("cranfield", "scifact")},
    **{f"{name}-few": partial(few_labels, name) for name in ("cranfield", "scifact")},
    **{name: partial(answering, name) for name in ("hotpotqa", "squad2", "xquad-de", "xquad-es")},
    canard=canard,
)
