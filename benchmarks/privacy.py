"""Placeholders in labelled rows: the names that are found, what else is changed, and what that does to scores."""

import json
import os
import random
import re
import time
from dataclasses import replace
from pathlib import Path

from honed.data.anonymising import RowAnonymiser
from honed.data.corpus import read_corpus
from honed.data.fields import Fields
from honed.data.placeholders import Anonymiser
from honed.data.shapes import Messages, Queries, Questions
from honed.data.tasks import Requests

from harness import start

PLANTED = json.loads(Path(__file__).with_name("privacy_names.json").read_text(encoding="utf-8"))
NER = "dslim/distilbert-NER"
SETS = ("banking77", "clinc150", "xquad-en", "hotpotqa", "squad2", "scifact", "canard", "bfcl")
PAIRED_ROWS = 30


def planted(split):
    """Each kind of text, as pairs of a text and the name in it."""
    given, kinds = PLANTED[split], {}
    for kind in ("cued", "uncued"):
        kinds[kind] = [
            (sentence.format(full=full, first=full.split()[0]), full if "{full}" in sentence else full.split()[0])
            for sentence in given[kind]
            for full in given["names"]
        ]
        kinds[f"{kind}, lower case"] = [(text.lower(), name.lower()) for text, name in kinds[kind]]
    return kinds


def is_gone(name, text):
    """No word of it is left, apart from particles."""
    words = (each for each in re.findall(r"\w{3,}", name) if each != "van")
    return not any(re.search(rf"\b{each}\b", text) for each in words)


def recall(label, split, hide):
    for kind, pairs in planted(split).items():
        clock = time.process_time()
        found = sum(is_gone(name, hide(text)) for text, name in pairs)
        each = 1000 * (time.process_time() - clock) / len(pairs)
        print(f"{label}, {split}, {kind}: {found} of {len(pairs)} ({found / len(pairs):.0%}), {each:.2f} ms a text")


def by_lists(split):
    anonymiser = Anonymiser()
    anonymiser.texts(["Load the lists for Jane Doe."])
    recall("rules and lists", split, lambda text: anonymiser.texts([text])[0])


def by_model(data):
    """The rival: a small tagger, which would have to be downloaded on a project's first compile."""
    import torch
    from transformers import pipeline

    torch.set_num_threads(1)
    tagger = pipeline("token-classification", NER, aggregation_strategy="max")

    def hide(text):
        for each in reversed([each for each in tagger(text) if each["entity_group"] == "PER"]):
            text = f"{text[: each['start']]}#{text[each['end'] :]}"
        return text

    recall(NER, "dev", hide)


def train_rows(data, name):
    folder = data / name
    corpus = folder / "corpus.jsonl"
    documents = {each.id: each for each in read_corpus([corpus]).documents} if corpus.exists() else None
    if name == "scifact":
        shape, file = Queries(documents=documents, queries=folder / "queries.jsonl"), "qrels/train.tsv"
    elif documents:
        shape, file = Questions(documents=documents), "train.jsonl"
    elif name == "canard":
        shape, file = (
            Fields(inputs={"topic": str, "history": list, "question": str}, outputs={"rewrite": str}),
            "train.jsonl",
        )
    else:
        shape, file = (Requests(), "train.jsonl") if name == "bfcl" else (Messages(), "train.csv")
    rows = shape.read(folder / file)
    clock = time.process_time()
    anonymiser = RowAnonymiser(text for each in (documents or {}).values() for text in (each.title, each.text))
    hidden = anonymiser.rows(rows, shape)
    return rows, hidden, anonymiser, time.process_time() - clock


def touched(data):
    for name in SETS:
        rows, hidden, anonymiser, seconds = train_rows(data, name)
        changed = [(a, b) for a, b in zip(rows, hidden, strict=True) if b.given_key]
        share = f"{len(changed)} of {len(rows)} train rows ({len(changed) / len(rows):.2%})"
        print(f"{name}: {share} in {seconds:.1f} s, {dict(anonymiser.counts)}")
        for before, after in random.Random(0).sample(changed, min(len(changed), int(os.environ.get("EXAMPLES", 3)))):
            was, now = (set(re.findall(r"\w+", json.dumps([row.inputs, row.labels]))) for row in (before, after))
            text = next(value for value in before.inputs.values() if isinstance(value, str))
            print(f"    {sorted(was - now)} in: {text[:110]}")


def paired(name, program, rows, hidden, metric, most=PAIRED_ROWS):
    """On touched rows only. Over a whole file the change is smaller by their share."""
    from honed.evaluation.scoring import measure, scoring
    from honed.evaluation.statistics import compare, summarise

    changed = [at for at, row in enumerate(hidden) if row.given_key]
    sample = random.Random(0).sample(changed, min(most, len(changed)))
    with scoring():
        off, on = (
            measure(program, [replace(each[at], group=None) for at in sample], metric, name) for each in (rows, hidden)
        )
    gain = compare(off, on)
    print(
        f"{name}: {summarise(off).score:.1f} off, {summarise(on).score:.1f} on, on {len(sample)} touched train rows "
        f"({gain.low:+.1f} to {gain.high:+.1f})"
    )


def served(program, model):
    from honed.models.entry import ModelEntry
    from honed.models.gateway import Gateway
    from honed.programs.base import serve

    gateway = Gateway([ModelEntry(name=model)])
    gateway.taught_placeholders = True
    return serve(program, gateway)


def canard(data):
    from rewriter import Rewriter, overlap

    from honed.models.entry import DEFAULT_READER

    paired("canard", served(Rewriter(), DEFAULT_READER), *train_rows(data, "canard")[:2], overlap)


def bfcl(data):
    from honed.evaluation.calls import exact_calls
    from honed.models.entry import DEFAULT_CHAT
    from honed.programs.tool_call import ToolCall

    paired("bfcl", served(ToolCall(), DEFAULT_CHAT), *train_rows(data, "bfcl")[:2], exact_calls, most=16)


def clinc(data):
    """The nearest example among 3,000 train rows, asked the touched dev rows as they were written, as in live use."""
    import dspy

    from honed.models.embedded.encoders import Encoder
    from honed.programs.router import Router

    rows, hidden, anonymiser, _ = train_rows(data, "clinc150")
    dev = Messages().read(data / "clinc150" / "dev.csv")
    asked = [(a, b) for a, b in zip(dev, anonymiser.rows(dev, Messages()), strict=True) if b.given_key]
    sample = random.Random(0).sample(range(len(rows)), 3000)
    for label, taught, sides in (("off", rows, [0]), ("on", hidden, [0, 1])):
        router = Router(Encoder())
        router.head.fit([dspy.Example(**taught[at].inputs, label=taught[at].stratum) for at in sample])
        for side in sides:
            right = sum(router(**pair[side].inputs).intent == pair[0].stratum for pair in asked)
            how = ("as written", "with placeholders")[side]
            print(f"clinc150, {label}: {right} of the {len(asked)} touched dev rows, {how} ({len(dev)} in all)")


def at_scale(data):
    """100,000 short messages, one in ten with a name and an address."""
    rows = Messages().read(data / "banking77" / "train.csv")
    names = PLANTED["dev"]["names"]
    many = [
        replace(row, inputs={"text": row.inputs["text"] + f" Thanks, {names[at % 22]}, u{at}@x.org" * (at % 10 == 0)})
        for at, row in enumerate(rows * 10)
    ]
    clock = time.process_time()
    RowAnonymiser().rows(many, Messages())
    print(f"{len(many):,} rows: {time.process_time() - clock:.1f} s")


if __name__ == "__main__":
    start(
        __doc__,
        dev=lambda data: by_lists("dev"),
        held_out=lambda data: by_lists("held_out"),
        model=by_model,
        touched=touched,
        clinc=clinc,
        canard=canard,
        bfcl=bfcl,
        scale=at_scale,
    )
