"""RAG on xquad-en: quality on the whole test split, and speed beside the stock pipeline on a seeded 40 rows."""

import random
import statistics
from functools import partial

import dspy

import honed
from honed.data.corpus import read_corpus
from honed.data.shapes import Questions
from honed.evaluation.metrics import f1
from honed.evaluation.records import score
from honed.evaluation.statistics import compare

from harness import compile_experiment, start

SMOL, FLAN = "HuggingFaceTB/SmolLM2-360M-Instruct", "google/flan-t5-base"
ROWS = 40


def compile_with(name, models, data):
    folder = data / "xquad-en"
    files = {split: folder / f"{split}.jsonl" for split in ("train", "test")}
    listed = [f"local/{model}" for model in models]
    compile_experiment(name=name, program="rag", corpus=folder / "corpus.jsonl", data=files, models=listed)


def speed(data):
    from stock import StockRag, TransformersEngine

    folder = data / "xquad-en"
    rows = random.Random(0).sample(Questions().read(folder / "test.jsonl"), ROWS + 1)
    rival = StockRag([document.text for document in read_corpus(folder / "corpus.jsonl").documents])
    lm = dspy.LM("stock", engine=TransformersEngine(SMOL), cache=False)
    runs = {
        "stock": (rival, None),
        "stock, JSONAdapter": (rival, dspy.JSONAdapter()),
        "default": (honed.load("default@candidate"), None),
        "smol": (honed.load("smol@candidate"), None),
    }
    records = {name: [] for name in runs}
    # All four take turns on each row, so that a busy moment slows them alike. The first row only warms them up.
    for row in rows:
        for name, (program, adapter) in runs.items():
            with dspy.context(lm=lm, adapter=adapter):
                records[name].append(score(program, row, f1))
    records = {name: scored[1:] for name, scored in records.items()}
    seconds = {name: statistics.mean(record.seconds for record in scored) for name, scored in records.items()}
    for name, scored in records.items():
        quality, errors = 100 * statistics.mean(r.score for r in scored), sum(bool(r.error) for r in scored)
        print(f"{name}: F1 {quality:.1f}, {errors} errors, {seconds[name]:.3f} s a question")
    for ours in ("default", "smol"):
        for theirs in ("stock", "stock, JSONAdapter"):
            gain = compare(records[theirs], records[ours])
            print(f"{ours} against {theirs}: {seconds[theirs] / seconds[ours]:.1f}x as fast, {gain}")


start(
    __doc__,
    default=partial(compile_with, "default", []),
    smol=partial(compile_with, "smol", [SMOL]),
    choice=partial(compile_with, "choice", [SMOL, FLAN]),
    speed=speed,
)
