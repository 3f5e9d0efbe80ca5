"""10,000 turns of an assistant from 16 users, across two promotions and then an outage of a real MLflow server."""

import json
import os
import random
import secrets
import subprocess
import sys
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

from harness import HONED, compile_experiment, honed, start
from loading import CLIENTS, hammer, kill, listening, post, resident_mb

TURNS, BLOCK = 10_000, 500
PROMOTIONS, OUTAGE = {2000: 2, 5000: 3}, 8000
QUESTIONS = ["What is the code of my locker?", "What is the locker code?", "Which code opens the locker?"]
KEY = secrets.token_hex(24)


def write_project():
    """Each user has a page that only they may read. They all ask the same questions, which the answer cache sees."""
    codes = {f"user{n}": str(code) for n, code in enumerate(random.Random(0).sample(range(10_000, 99_999), CLIENTS))}
    Path("docs").mkdir(exist_ok=True)
    Path("docs/hours.md").write_text("The gym opens at 07:00. It closes at 22:00. Towels cost 2 euros.")
    for user, code in codes.items():
        Path(f"docs/{user}.md").write_text(f"---\naccess: [user:{user}]\n---\nThe code of your locker is {code}.")
    train = [{"text": text, "label": "rag"} for text in [*QUESTIONS, "When do you open?", "Is there a fee for towels?"]]
    test = [{"text": "When does the gym close?", "answers": ["22:00"]}, {"text": "hi there", "label": "small_talk"}]
    for name, rows in (("train.json", train), ("test.json", test)):
        Path(name).write_text(json.dumps(rows))
    return codes


def endure(data):
    codes, store = write_project(), Path("tracking").resolve()
    store.mkdir()
    mlflow = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--artifacts-destination", store]
    mlflow += ["--backend-store-uri", f"sqlite:///{store}/mlflow.db"]
    with listening(mlflow, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as (registry, port):
        os.environ["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port}"
        files = {"corpus": "docs", "data": {"train": "train.json", "test": "test.json"}}
        for seed in range(3):
            compile_experiment(name="gym", program="assistant", optimizer="none", seed=seed, **files)
        honed("promote", "gym/1", "--force", "--reason", "the first")
        with listening([HONED, "serve", "gym"], HONED_API_KEY=KEY) as (server, port):
            load(port, codes, server, registry)


def load(port, codes, server, registry):
    def ask(connection, number):
        user, question = f"user{number % CLIENTS}", QUESTIONS[number // CLIENTS % len(QUESTIONS)]
        body = {"text": question, "conversation": f"visit {number}"}
        status, reply = post(connection, "/v1/run", body, {"Authorization": f"Bearer {KEY}", "Honed-User": user})
        if status != 200:
            return "failed", None
        shown = json.dumps([reply["answer"], reply.get("citations")])
        found = {each for each, code in codes.items() if code in shown}
        return "own answer" if found == {user} else "another's" if found else "no code", reply["honed"]["version"]

    outcomes, memory, started = Counter(), [], time.perf_counter()
    for first in range(0, TURNS, BLOCK):
        if first == OUTAGE:
            kill(registry)
        command = [HONED, "promote", f"gym/{PROMOTIONS.get(first)}", "--force", "--reason", "under load"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) if first in PROMOTIONS else nullcontext():
            outcomes.update(result for result, _ in hammer(port, ask, range(first, first + BLOCK))[1])
        memory.append(round(resident_mb(server)))
    print(f"{TURNS:,} turns in {time.perf_counter() - started:.0f} s: {dict(outcomes)}")
    print(f"MB resident after each {BLOCK}: {memory}")


start(__doc__, endure=endure)
