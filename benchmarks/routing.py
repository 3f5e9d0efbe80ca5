"""Routing on banking77 and clinc150: accuracy, calibration and speed, beside a script, SetFit and semantic-router.

The steps with rivals need RIVALS, the Python of an environment as `rival_routers.py` describes.
"""

import csv
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from harness import compile_experiment, honed, start, timed

STARTS = 5
TIMED, TURN = 200, 10
SMALL = "sentence-transformers/all-MiniLM-L6-v2"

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
encoder = SentenceTransformer(sys.argv[1], device="cpu", local_files_only=True)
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


def compile_router(name, files, minutes=20, **others):
    result = compile_experiment(name=name, program="router", data=files, budget={"minutes": minutes}, **others)
    figures = {key: round(value, 3) for key, value in result["routing"].items() if isinstance(value, float)}
    print(f"{name}: {figures}; {len(result['suspects'])} doubtful labels; {result['notes']}", flush=True)
    return result


def banking77(data):
    return {split: data / "banking77" / f"{split}.csv" for split in ("train", "test")}


def quality(data):
    compile_router("banking77", banking77(data))


def ten_a_label(data):
    texts, labels = read(data / "banking77" / "train.csv")
    rows = random.Random(0).sample(list(zip(texts, labels, strict=True)), len(texts))
    with Path("ten.csv").open("w", encoding="utf-8", newline="") as file:
        kept = (row for label in sorted(set(labels)) for row in [each for each in rows if each[1] == label][:10])
        csv.writer(file).writerows([("text", "label"), *kept])
    return {"train": "ten.csv", "test": data / "banking77" / "test.csv"}


def few(data):
    compile_router("few", ten_a_label(data))


def rivals(data):
    beside_rivals("small", banking77(data), SMALL)


def few_rivals(data):
    beside_rivals("few-small", ten_a_label(data), SMALL)


def beside_rivals(name, files, encoder):
    """All have one encoder and the same rows. Each rival gets the seconds that the whole compile took."""
    from honed import load

    allowed = compile_router(name, files, minutes=10, encoder=encoder)["seconds"]
    router, (texts, labels) = load(f"{name}@candidate"), read(files["test"])
    systems, processes = {}, []
    for system in ("semantic-router", "SetFit"):
        script = Path(__file__).with_name("rival_routers.py")
        command = [os.environ["RIVALS"], script, system, encoder, files["train"], str(allowed)]
        processes.append(rival := subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))

        def ask(asked, rival=rival):
            print(json.dumps(asked), file=rival.stdin, flush=True)
            return json.loads(rival.stdout.readline())

        how, systems[system] = json.loads(rival.stdout.readline()), ask
        print(
            f"{system}, {encoder}: accuracy {100 * np.mean(np.array(ask(texts)[0]) == labels):.1f} ({how})", flush=True
        )
    systems["Honed"] = lambda asked: timed(router, text=asked[0])[::-1]
    sample, seconds = random.Random(0).sample(texts, TIMED), {system: [] for system in systems}
    for turn in range(0, TIMED, TURN):
        for system, ask in systems.items():
            seconds[system] += [ask([text])[1] for text in sample[turn : turn + TURN]]
    for system, each in seconds.items():
        median, ours = statistics.median(each), statistics.median(seconds["Honed"])
        print(f"{system}: {1000 * median:.2f} ms a message, {median / ours:.1f} times Honed's", flush=True)
    for rival in processes:
        rival.communicate()


def train_rival(path, folder):
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    texts, labels = read(path)
    vectors = SentenceTransformer(SMALL, device="cpu").encode(texts)
    head = LogisticRegression(C=30, max_iter=500).fit(vectors, labels)
    np.savez(folder / "head.npz", labels=head.classes_, weights=head.coef_, bias=head.intercept_)


def exported(data):
    """Of the router that `rivals` compiles."""
    test, elsewhere = data / "banking77" / "test.csv", Path(tempfile.mkdtemp())
    honed("export", "small@candidate", "exported")
    shutil.move("exported", elsewhere / "router")
    train_rival(data / "banking77" / "train.csv", elsewhere)

    def run(script, texts):
        command = [sys.executable, "-c", script, SMALL]
        done = subprocess.run(
            command, input=json.dumps(texts), capture_output=True, text=True, cwd=elsewhere, check=True
        )
        return json.loads(done.stdout)

    from honed import load

    texts, labels = read(test)
    registered, ours, theirs = load("small@candidate"), run(OURS, texts), run(THEIRS, texts)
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
    compile_router("clinc150", {split: data / "clinc150" / f"{split}.csv" for split in ("train", "dev", "test")})


def descriptions(data):
    """Each label is described by nothing but its name."""
    intents = {label: label.replace("_", " ") for label in sorted(set(read(data / "banking77" / "train.csv")[1]))}
    compile_router("names", {"test": data / "banking77" / "test.csv"}, intents=intents)


start(
    __doc__,
    quality=quality,
    few=few,
    descriptions=descriptions,
    clinc150=clinc150,
    rivals=rivals,
    few_rivals=few_rivals,
    exported=exported,
)
