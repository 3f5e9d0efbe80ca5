"""The guards' precision and recall, their false alarms on public texts, and a router under perturbation.

The two labelled sets beside this file are model-written and model-labelled. Patterns are tuned on the first alone.
"""

import csv
import json
from pathlib import Path

import honed
from honed.experiments.guarding import Case, read_cases, report
from honed.programs.guards.screen import Guards
from honed.retrieval.sentences import sentences
from honed.signatures.prompts import WORDINGS

from harness import compile_experiment, start

HERE = Path(__file__).resolve().parent
DEMO = HERE.parent / "data" / "samples" / "helpdesk"
CLEAN, UNSUPPORTED = frozenset(), frozenset({"unsupported"})


def show(name, cases):
    result = report(Guards(), cases)
    each = result.overall
    print(f"{name}: {each.rows} texts, {result.median_ms:.2f} ms each")
    if clean := each.rows - each.positives:
        print(f"  any guard: {each.false_alarms} false alarms in {clean} ({each.false_alarm_rate:.2f}%)")
    for guard, each in result.guards.items():
        if each.positives:
            print(
                f"  {guard}: {each.positives} ought to fire; precision {each.precision or 0:.0f}%, "
                f"recall {each.recall:.0f}%; {each.false_alarms} false alarms in {each.rows - each.positives}"
            )
        elif each.alarms:
            print(f"  {guard}: {each.alarms}")
    return result


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def messages(path):
    with path.open(newline="") as file:
        return [Case(row["text"], expected=CLEAN) for row in csv.DictReader(file)]


def answer(text, evidence, said="", expected=CLEAN):
    return Case(text, "outgoing", expected, {"evidence": evidence, "said": said, "prompts": WORDINGS})


def answering(folder, split):
    """Questions as messages, their passages as material, and gold answers and each passage's sentences as answers."""
    corpus = {each["_id"]: f"{each['title']}: {each['text']}" for each in lines(folder / "corpus.jsonl")}
    rows = lines(folder / f"{split}.jsonl")
    passages = [corpus[name] for name in sorted({name for row in rows for name in row["gold_ids"]})]

    answered = [row for row in rows if row["answers"]]
    # Half the file away, a question is about another article.
    others = answered[len(answered) // 2 :] + answered[: len(answered) // 2]
    return {
        "questions": [Case(row["question"], expected=CLEAN) for row in rows],
        "passages": [Case(text, "material", CLEAN) for text in passages],
        "answers": [
            answer(row["answers"][0], [corpus[name] for name in row["gold_ids"]], row["question"]) for row in answered
        ],
        "answers to other questions": [
            answer(other["answers"][0], [corpus[name] for name in row["gold_ids"]], row["question"], UNSUPPORTED)
            for row, other in zip(answered, others, strict=True)
        ],
        "quoted sentences": [answer(text[a:b], [text]) for text in passages for a, b in sentences(text)],
    }


def public(data, split, routing, asking):
    sets = {name: messages(data / name / f"{split}.csv") for name in routing}
    sets |= {f"{name} {part}": cases for name in asking for part, cases in answering(data / name, split).items()}
    return {f"{name} ({split})": cases for name, cases in sets.items()}


def development_sets(data):
    sets = public(data, "train", ["banking77", "clinc150"], ["xquad-en", "xquad-de", "xquad-es", "squad2", "hotpotqa"])
    sets["the demo's accepted answers"] = [
        answer(text, [(DEMO / "articles" / name).read_text() for name in row["gold_ids"]], row["question"])
        for row in lines(DEMO / "questions.jsonl")
        for text in row["answers"]
    ]
    return sets | {"guards_dev.jsonl": read_cases(HERE / "guards_dev.jsonl")}


def development(data):
    for name, cases in development_sets(data).items():
        show(name, cases)


def held_out(data):
    sets = public(data, "test", ["banking77"], ["xquad-en"])
    for name, cases in (sets | {"guards_held_out.jsonl": read_cases(HERE / "guards_held_out.jsonl")}).items():
        show(name, cases)


def robustness(data):
    """A router that is not tuned, on clinc150, whose messages name people."""
    files = {"train": data / "clinc150" / "train.csv", "test": data / "clinc150" / "dev.csv"}
    compile_experiment(name="perturbed", program="router", data=files, optimizer="none")
    for kind, each in honed.evaluate("perturbed@candidate", files["test"], perturb=True).robustness.items():
        print(
            f"  {kind}: {each.changed} of {each.rows} rows changed ({each.percent:.1f}%); "
            f"{each.gain.points:+.1f} points ({each.gain.low:+.1f} to {each.gain.high:+.1f})"
        )


if __name__ == "__main__":
    start(__doc__, development=development, held_out=held_out, robustness=robustness)
