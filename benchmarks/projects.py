"""A project of a given size that has been in use: documents, labelled rows, versions, conversations and approvals."""

import csv
import json
import random
from pathlib import Path

import honed

from shop import says, write_project
from support import call

DOCUMENTS, MESSAGES, CONVERSATIONS, TURNS = 200, 500, 100, 500
"""At the usual size."""
QUESTIONS = 12


def write(data, size, server):
    """The files, in the working folder. The assistant's model is scripted, so its times are Honed's own."""
    passages = _lines(data / "squad2" / "corpus.jsonl")[:DOCUMENTS]
    others = _lines(data / "scifact" / "corpus.jsonl")[: DOCUMENTS * (size - 1)]
    Path("pages").mkdir()
    for number, each in enumerate([*passages, *others]):
        Path("pages", f"{number}.md").write_text(f"# {each['title']}\n\n{each['text']}\n", encoding="utf-8")
    known = {each["_id"] for each in passages}
    asked = [
        each for each in _lines(data / "squad2" / "train.jsonl") if each["answers"] and known >= {*each["gold_ids"]}
    ]
    asked = random.Random(0).sample(asked, 8 * QUESTIONS)
    _sheet("questions.csv", [("question", "answer"), *((each["question"], each["answers"][0]) for each in asked)])
    with (data / "clinc150" / "train.csv").open(encoding="utf-8") as file:
        rows = [(each["text"], each["label"]) for each in csv.DictReader(file)]
    labels = sorted({label for _, label in rows})[:: 150 // (10 * size) or 1]
    rows = [each for each in rows if each[1] in labels]
    random.Random(0).shuffle(rows)
    _sheet("messages.csv", [("text", "label"), *rows[: MESSAGES * size]])
    _sheet("more.csv", [("text", "label"), *rows[-MESSAGES * size :]])
    _sheet("tickets.csv", [("message", "reply"), *((text, f"About {label}.") for text, label in rows[: 100 * size])])
    _sheet("few.csv", [("question", "answer"), *((each["question"], each["answers"][0]) for each in asked[:QUESTIONS])])
    Path("shop").mkdir()
    experiments = {
        "router": {"program": "router", "data": "messages.csv", "optimizer": "none"},
        "tuned": {"name": "router", "program": "router", "data": "messages.csv", "budget": {"minutes": 0.5}},
        "rag": {"program": "rag", "corpus": "pages", "data": "questions.csv", "optimizer": "none"},
        "shop": write_project(Path("shop")) | {"models": [server.entry()], "optimizer": "none"},
    }
    tools = Path("shop/tools.py")
    tools.write_text(tools.read_text().replace(', approval="caller"', ""))
    for name, experiment in experiments.items():
        Path(f"{name}.yaml").write_text(json.dumps({"name": name} | experiment))
    server.answer = reply


def reply(asked):
    cancelling = "cancel_order" in asked.offered and "tool_call_id" not in asked.text
    return call("cancel_order", order_id="5555") if cancelling else says("It is done.")(asked)


def use(size):
    """Each conversation leaves a write that waits, or an escalation."""
    shop = honed.load("shop@candidate")
    for number in range(CONVERSATIONS * size):
        with honed.caller(f"user{number % 10}"):
            for text in ("Cancel order 5555", "I want to talk to a person"):
                shop(text=text, conversation=f"{number} {text[0]}")


def column(path):
    with Path(path).open(encoding="utf-8") as file:
        return [row[0] for row in csv.reader(file)][1:]


def _lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def _sheet(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
