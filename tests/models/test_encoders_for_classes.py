import csv

import dspy

from honed.core.protocols import Weights
from honed.models.embedded.encoders import Encoder
from honed.programs.router import Router

from support import SAMPLE


def test_a_tuned_encoder_gathers_each_labels_messages_and_is_part_of_the_weights():
    plain, tuned, loaded = (Router(Encoder()) for _ in range(3))
    tuned.head.tuned.value = True
    with (SAMPLE / "messages.csv").open(encoding="utf-8") as file:
        rows = [
            dspy.Example(row) for row in csv.DictReader(file) if row["label"] in ("account_access", "password_reset")
        ]

    def apart(router):
        vectors = router.head.embedder([each.text for each in rows[40:]])
        same = [[a.label == b.label for a in rows[40:]] for b in rows[40:]]
        return (vectors @ vectors.T).mean(where=same) - (vectors @ vectors.T).mean()

    for each in (plain, tuned):
        each.fit(rows[:40])
    loaded.head.weights = Weights(**tuned.head.weights)
    assert apart(loaded) == apart(tuned) > apart(plain)
