"""What Honed adds to the libraries under it. `--work` is the folder that `interfaces.py --only everything` filled."""

import json
import os
import shlex
import sqlite3
import subprocess
import sys
import time
from contextlib import chdir, closing
from pathlib import Path
from statistics import median

import honed
from honed.models.embedded.encoders import Encoder
from honed.models.embedded.network import MODEL, Network
from honed.models.embedded.seq2seq import Seq2SeqEngine
from honed.models.embedded.store import converted

import projects
from harness import HONED, shown, start, timed

SIZES = 1, 10
EMBEDDING = """
import csv, sys, dspy, numpy, onnxruntime, tokenizers
from concurrent.futures import ThreadPoolExecutor
dspy.Predict
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("{folder}/{model}", options)
tokenizer = tokenizers.Tokenizer.from_file("{folder}/tokenizer.json")
tokenizer.no_padding()
def embed(text):
    ids = numpy.array([tokenizer.encode(text).ids])
    return session.run(None, {{each.name: ids * (each.name == "ids") for each in session.get_inputs()}})
texts = [row[0] for row in csv.reader(open(sys.argv[1]))] if sys.argv[1:] else ["what is my credit limit"]
list(ThreadPoolExecutor().map(embed, texts))
"""
ALIAS = (
    "import mlflow; mlflow.MlflowClient('sqlite:///.honed/mlflow.db').get_model_version_by_alias('router', 'champion')"
)


def floors(data):
    embedding = EMBEDDING.format(folder=converted(Encoder.default, "encoder").folder, model=MODEL)
    pairs = {
        "run router hello": ("importing DSPy and embedding one text", [embedding]),
        "search index hello": ("the same with bm25s and faiss", [f"import bm25s, faiss{embedding}"]),
        "report router --no-browser": ("MLflow's client finding the version", [ALIAS]),
        "run router --input more.csv": ("only embedding the rows", [embedding, "more.csv"]),
    }
    with chdir("x10"):
        os.environ["HONED_HOME"] = str(Path(".honed").resolve())
        for line, (name, script) in pairs.items():
            commands = [HONED, *shlex.split(line)], [sys.executable, "-c", *script]
            _beside(f"honed {line}", name, 3, *(lambda each=each: _quietly(each) for each in commands))
        _beside("honed.approvals()", "sqlite3 and json reading their entries", 9, honed.approvals, _waiting)


def _quietly(command):
    subprocess.run(command, capture_output=True, check=True)


def _waiting():
    query = "SELECT detail FROM honed_entries JOIN honed_runs ON id = run_id WHERE waiting"
    with closing(sqlite3.connect(".honed/journal.sqlite")) as database:
        return [json.loads(detail) for (detail,) in database.execute(query)]


def _beside(name, other, times, ours, theirs):
    turns = [(timed(ours)[0], timed(theirs)[0]) for _ in range(times)]
    mine, floor = map(median, zip(*turns, strict=True))
    print(f"{name} {shown(mine)}, {other} {shown(floor)}: {mine / floor:.2f}x", flush=True)


def help_(data):
    empty = [sys.executable, "-c", "import typer; app = typer.Typer(); app.command()(lambda: 0); app(['--help'])"]
    _beside("honed --help", "an empty Typer app", 30, lambda: _quietly([HONED, "--help"]), lambda: _quietly(empty))


def share(data):
    """Time in a model is that in which a runtime's own call is running on any thread."""
    spans = []

    def clocked(work):
        def run(*arguments):
            started, result = time.perf_counter(), work(*arguments)
            spans.append((started, time.perf_counter()))
            return result

        return run

    Network.run, Seq2SeqEngine._translate = clocked(Network.run), clocked(Seq2SeqEngine._translate)
    for size in SIZES:
        with chdir(f"x{size}"):
            os.environ["HONED_HOME"] = str(Path(".honed").resolve())
            rag, (first, *questions) = honed.load("rag@candidate"), projects.column("questions.csv")
            rag(question=first)
            spans.clear()
            total, inside, end = sum(timed(rag, question=each)[0] for each in questions), 0.0, 0.0
        for started, ended in sorted(spans):
            inside, end = inside + max(ended - max(started, end), 0), max(end, ended)
        each = shown(total / len(questions))
        print(f"{size}x: an answer takes {each}, of which {1 - inside / total:.1%} is outside the models")


start(__doc__, help=help_, share=share, floors=floors)
