"""Routing on banking77: accuracy, compile time, and an exported router beside a sentence-transformers script."""

import csv
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from harness import compile_experiment, honed, start, timed

STARTS = 5

OURS = """
import json, sys, time, honed
router = honed.load("router")
texts = json.load(sys.stdin)
answers = [router(text=texts[0])]
started = time.perf_counter()
answers += [router(text=text) for text in texts[1:]]
seconds = time.perf_counter() - started
heavy = [name for name in ("torch", "mlflow") if name in sys.modules]
print(json.dumps({"answers": [answer.toDict() for answer in answers], "seconds": seconds, "heavy": heavy}))
"""

# The least that such a script can do: its head is already trained, and it does not ask the hub for updates.
THEIRS = """
import json, sys, time, numpy as np
from sentence_transformers import SentenceTransformer
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu", local_files_only=True)
head = dict(np.load("head.npz"))
route = lambda text: str(head["labels"][(head["weights"] @ encoder.encode(text) + head["bias"]).argmax()])
texts = json.load(sys.stdin)
answers = [route(texts[0])]
started = time.perf_counter()
answers += [route(text) for text in texts[1:]]
print(json.dumps({"answers": answers, "seconds": time.perf_counter() - started}))
"""


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def quality(data):
    files = {split: data / "banking77" / f"{split}.csv" for split in ("train", "test")}
    compile_experiment(name="banking77", program="router", data=files)


def train_rival(path, folder):
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    texts, labels = read(path)
    vectors = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu").encode(texts)
    head = LogisticRegression(C=30, max_iter=500).fit(vectors, labels)
    np.savez(folder / "head.npz", labels=head.classes_, weights=head.coef_, bias=head.intercept_)


def exported(data):
    test, elsewhere = data / "banking77" / "test.csv", Path(tempfile.mkdtemp())
    honed("export", "banking77@candidate", "exported")
    shutil.move("exported", elsewhere / "router")
    train_rival(data / "banking77" / "train.csv", elsewhere)

    def run(script, texts):
        command = [sys.executable, "-c", script]
        done = subprocess.run(
            command, input=json.dumps(texts), capture_output=True, text=True, cwd=elsewhere, check=True
        )
        return json.loads(done.stdout)

    from honed import load

    texts, labels = read(test)
    registered, ours, theirs = load("banking77@candidate"), run(OURS, texts), run(THEIRS, texts)
    same = sum(registered(text=text).toDict() == answer for text, answer in zip(texts, ours["answers"], strict=True))
    print(f"moved bundle: {same} of {len(texts)} predictions are the same; heavy imports: {ours['heavy'] or 'none'}")
    intents = [answer["intent"] for answer in ours["answers"]]
    for name, answers, result in (("honed", intents, ours), ("script", theirs["answers"], theirs)):
        accuracy = 100 * np.mean(np.array(answers) == labels)
        print(f"{name}: accuracy {accuracy:.1f}, {1000 * result['seconds'] / (len(texts) - 1):.2f} ms a message")
    print(f"warm: {theirs['seconds'] / ours['seconds']:.1f}x as fast")
    starts = [[timed(run, script, texts[:1])[0] for script in (OURS, THEIRS)] for _ in range(STARTS)]
    mine, other = map(statistics.median, zip(*starts, strict=True))
    print(f"first answer in a new process: {mine:.2f} s against {other:.2f} s, {other / mine:.1f}x sooner")


def clinc150(data):
    files = {split: data / "clinc150" / f"{split}.csv" for split in ("train", "dev", "test")}
    compile_experiment(name="clinc150", program="router", data=files)


start(__doc__, quality=quality, exported=exported, clinc150=clinc150)
