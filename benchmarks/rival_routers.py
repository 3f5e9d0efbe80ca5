"""Train one of the rival routers, and then route the texts on each line of input. `routing.py` runs it.

It needs an environment of its own: pip install setfit semantic-router sentence-transformers
"""

import csv
import json
import os
import random
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

BATCH, PROBE_STEPS = 16, 5
HELD_OUT = 300


def setfit(encoder, texts, labels, seconds):
    """Its defaults, with as many contrastive steps as fit in the time. The head is fitted on top of that time."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments
    from transformers import TrainerCallback

    class Clock(TrainerCallback):
        def __init__(self):
            self.ends = []

        def on_step_end(self, args, state, control, **_):
            self.ends.append(time.perf_counter())
            control.should_training_stop |= self.ends[-1] - self.ends[0] > seconds

    def trainer(steps):
        model, clock = SetFitModel.from_pretrained(encoder, device="cpu"), Clock()
        quiet = {"report_to": "none", "save_strategy": "no", "show_progress_bar": False}
        settings = TrainingArguments(tempfile.mkdtemp(), batch_size=BATCH, max_steps=steps, **quiet)
        rows = Dataset.from_dict({"text": texts, "label": classes})
        return Trainer(model=model, args=settings, train_dataset=rows, callbacks=[clock]), clock

    names = sorted(set(labels))
    classes = [names.index(label) for label in labels]
    # The learning rate's schedule has to know the number of steps.
    probe, clock = trainer(PROBE_STEPS + 1)
    probe.train_embeddings(texts, classes)
    real, clock = trainer(int(seconds * PROBE_STEPS / (clock.ends[-1] - clock.ends[0])))
    real.train()

    def route(asked):
        return [names[int(each)] for each in real.model.predict(asked, show_progress_bar=False)]

    return route, f"{len(clock.ends)} steps of {BATCH} pairs"


def semantic_router(encoder, texts, labels, seconds):
    """Every row is an utterance. With nothing to train, its `top_k` and aggregation are chosen on held-out rows."""
    from semantic_router import IndexedRouter, Route
    from semantic_router.encoders.local import LocalEncoder

    known = {}

    class Reusing(LocalEncoder):
        """So that each setting does not embed the same rows again. A text that is routed later is not kept."""

        def __call__(self, docs):
            return [known[doc] for doc in docs] if all(doc in known for doc in docs) else super().__call__(docs)

    embed = Reusing(name=encoder, device="cpu")
    known.update(zip(texts, embed(texts), strict=True))

    def built(rows, top_k, aggregation):
        utterances = defaultdict(list)
        for text, label in rows:
            utterances[label].append(text)
        routes = [Route(name=label, utterances=each) for label, each in utterances.items()]
        return IndexedRouter(embed, routes, top_k=top_k, aggregation=aggregation, confidence_threshold=0.0)

    rows = random.Random(0).sample(list(zip(texts, labels, strict=True)), len(texts))
    held = min(HELD_OUT, len(rows) // 4)
    settings = [(5, "mean"), (5, "max"), (5, "sum"), (10, "sum")]
    best = max(settings, key=lambda each: built(rows[held:], *each).evaluate(*zip(*rows[:held], strict=True)))
    router = built(rows, *best)
    known.clear()

    def route(asked):
        if len(asked) > 1:
            known.update(zip(asked, embed(asked), strict=True))
        found = [router(text).name for text in asked]
        known.clear()
        return found

    return route, f"top_k {best[0]}, {best[1]}"


def main(system, encoder, train, seconds):
    # Honed trains so too. Threads that spin while they wait are many times slower when the cores have other work.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Libraries print too, and must not be mistaken for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with Path(train).open(encoding="utf-8", newline="") as file:
        texts, labels = map(list, zip(*((row["text"], row["label"]) for row in csv.DictReader(file)), strict=True))
    started = time.perf_counter()
    route, how = {"SetFit": setfit, "semantic-router": semantic_router}[system](encoder, texts, labels, float(seconds))
    print(json.dumps(f"{how}; ready in {time.perf_counter() - started:.0f} s"), file=replies, flush=True)
    for line in sys.stdin:
        asked, started = json.loads(line), time.perf_counter()
        intents = route(asked)
        print(json.dumps([intents, time.perf_counter() - started]), file=replies, flush=True)


main(*sys.argv[1:])
