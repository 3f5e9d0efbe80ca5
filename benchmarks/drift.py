"""How often drift is reported where there is none, and how often it is found: banking77, with clinc150 mixed in."""

import csv
import json
import random
from functools import cache
from itertools import product

import dspy
import numpy as np

from honed.core.run import running
from honed.data.personal import masked
from honed.experiments.operating.drift import drift
from honed.experiments.operating.familiarity import Familiar
from honed.models.embedded.encoders import Encoder
from honed.programs.router import Router

import harness

SUMMARIES, REPORTS, TEST_ROWS = 20, 10, 300
MIXES = [("any", 0), ("any", 0.1), ("any", 0.2), ("any", 0.3), ("money", 0.3)]


def rows(path):
    with path.open(encoding="utf-8") as file:
        return [(masked(row["text"]), row["label"]) for row in csv.DictReader(file)]


class Scored:
    """A summary that scores each text once, however many reports it is in."""

    def __init__(self, familiar, texts):
        vars(self).update(dict(familiar))
        scores = dict(zip(texts, familiar.strangeness(texts), strict=True))
        self.strangeness = lambda texts: [scores[each] for each in texts]


def main():
    data, dice, encoder = harness.start(__doc__), random.Random(0), Encoder()
    banking, domains = rows(data / "banking77/train.csv"), json.loads((data / "clinc150/domains.json").read_text())
    clinc, money = dice.sample(rows(data / "clinc150/train.csv"), 3000), domains["banking"] + domains["credit_cards"]
    others = {"any": [text for text, _ in clinc[:1000]], "money": [text for text, label in clinc if label in money]}
    foreign = others["any"] + others["money"]
    dice.shuffle(banking)
    # One router, fitted on rows that are in no sample, gives the predicted labels.
    pool, router = [text for text, _ in banking[770:4770]], Router(encoder)
    router.fit([dspy.Example(text=text, label=label) for text, label in banking[:770]])
    said = cache(lambda text: router(text=text).intent)
    print("summary, training rows, turns: reports that say drifted (by their inputs alone), for", MIXES)
    for method, size in product((encoder, None), (300, 1200)):
        found = {}
        for drawn in (dice.sample(pool, len(pool)) for _ in range(SUMMARIES)):
            tested, rest = drawn[size : size + TEST_ROWS], drawn[size + TEST_ROWS :]
            familiar = Scored(Familiar.of(drawn[:size], map(said, tested), method), rest + foreign)
            for turns, (kind, share), _ in product((200, 1000), MIXES, range(REPORTS)):
                live = dice.sample(others[kind], round(share * turns))
                each = drift(familiar, (("", text, said(text)) for text in live + dice.sample(rest, turns - len(live))))
                found.setdefault((turns, kind, share), []).append((each.verdict == "drifted", each.inputs_drifted))
        for turns in (200, 1000):
            rates = ("{:.1%} ({:.1%})".format(*np.mean(found[turns, *mix], axis=0)) for mix in MIXES)
            print(f"{'vectors' if method else 'words'}, {size}, {turns}:", *rates, flush=True)


if __name__ == "__main__":
    with running(memo={}):
        main()
