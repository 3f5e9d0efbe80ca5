"""An assistant on the embedded models: a long conversation, what a turn adds, and the answer cache."""

import json
import random
import secrets
import sqlite3
import statistics
import subprocess
from pathlib import Path

import dspy
import numpy as np

import honed
from honed.core.run import listening
from honed.data.rows import letters
from honed.experiments.scaffold import init
from honed.models.embedded.encoders import Encoder
from honed.programs.assisting.cache import SemanticCache

from harness import HONED, compile_experiment, start, timed

TURNS, BLOCK = 1000, 200


def rows(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def helpdesk():
    """The sample's assistant, uncompiled, with small talk worded by the model, so that its prompts hold the turns."""
    if not Path("exported").exists():
        init(Path())
        Path("few.jsonl").write_text("\n".join(map(json.dumps, rows("chats-test.jsonl")[:8])))
        compile_experiment(
            name="helpdesk",
            program="assistant",
            corpus="articles",
            tools="tools.py",
            include=["status.json"],
            data={"train": "chats.jsonl", "test": "few.jsonl"},
            parts={"router": "messages.csv", "rag": "questions.jsonl", "agent": "tasks.jsonl"},
            routes={"ticket_status": "agent", "small_talk": "chat", "otherwise": "rag"},
            optimizer="none",
        )
        subprocess.run([HONED, "export", "helpdesk@candidate", "exported"], check=True, capture_output=True)
    return honed.load("exported")


def long(data):
    """Nine turns in ten are questions, and the tenth is small talk. The order number is given in turn 3."""
    assistant, draw = helpdesk(), random.Random(0)
    assistant.cache, questions, turns = None, [each["question"] for each in rows("questions.jsonl")], []
    draw.shuffle(questions)
    with honed.caller("benchmark"):
        name = secrets.token_hex(4)
        for turn in range(TURNS):
            text = "My order number is 48213." if turn == 2 else questions[turn % BLOCK] if turn % 10 else "thanks!"
            with listening() as heard:
                seconds, _ = timed(assistant, text, name)
            turns.append((seconds, sum(each.usage.input_tokens for each in heard)))
    for at in range(0, TURNS, BLOCK):
        seconds, tokens = zip(*turns[at : at + BLOCK], strict=True)
        print(
            f"turns {at + 1} to {at + BLOCK}: median {1000 * statistics.median(seconds):.0f} ms, "
            f"{statistics.fmean(tokens):.0f} prompt tokens a turn, at most {max(tokens)}",
            flush=True,
        )
    command = [HONED, "chat", "exported", "--user", "benchmark", "--conversation", name, "--json"]
    seconds, done = timed(subprocess.run, command, input="What was my order number?", capture_output=True, text=True)
    print(f"in a new process, after {seconds:.1f} s: {json.loads(done.stdout)['answer']}")
    with sqlite3.connect(".honed/memory.sqlite") as store:
        print(f"{store.execute('SELECT max(length) FROM honed_conversations').fetchone()[0]} messages are stored")


def overhead(data):
    """The same questions put to the assistant's own `rag`, to the assistant, and to the assistant again."""
    assistant = helpdesk()
    questions = [each["question"] for each in rows("questions.jsonl") if assistant(each["question"]).route == "rag"][
        :60
    ]
    assistant, times = assistant.deepcopy(), []
    with honed.caller("benchmark"):
        for at, text in enumerate(questions):
            with assistant._gateway.serving():
                alone = timed(assistant.rag, text)[0]
            times.append((alone, timed(assistant, text, f"overhead {at}")[0], timed(assistant, text)[0]))
    alone, whole, cached = (1000 * statistics.median(each) for each in zip(*times, strict=True))
    added = 1000 * statistics.median(each[1] - each[0] for each in times)
    print(f"rag alone {alone:.0f} ms; a stored turn {whole:.0f} ms (it adds {added:.0f}); cached {cached:.1f} ms")


def cache(data):
    """The threshold is fitted on train. Test questions then arrive in order, and each may hit an earlier one."""
    for name in ("xquad-en", "squad2"):
        fitted, test = SemanticCache(Encoder()), rows(data / name / "test.jsonl")
        fitted.fit([dspy.Example(each) for each in rows(data / name / "train.jsonl")])
        vectors = fitted.encoder.encode([each["question"] for each in test])
        alike, answers = np.tril(vectors @ vectors.T, -1), [set(map(letters, each["answers"])) for each in test]
        for label, threshold in (("fitted", fitted.threshold), ("fixed", 0.9)):
            # An abstention is never given for another question.
            nearest = (alike * [bool(each) for each in answers]).argmax(axis=1)
            hits = [at for at, other in enumerate(nearest) if alike[at, other] >= threshold and answers[other]]
            wrong = sum(answers[at].isdisjoint(answers[nearest[at]]) for at in hits)
            print(f"{name}, {label} at {threshold:.3f}: {len(hits)} hits in {len(test)}, {wrong} with another answer")


start(__doc__, long=long, overhead=overhead, cache=cache)
