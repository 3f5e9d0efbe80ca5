import csv
import json
import re
from pathlib import Path

import dspy
import pytest

import honed
from honed.core.budget import Budget, Limits
from honed.core.parts import knobs, walk
from honed.core.protocols import Weights
from honed.data.rows import Row
from honed.evaluation.metrics import accuracy
from honed.evaluation.routing import routing_notes
from honed.evaluation.scoring import scoring
from honed.experiments.references import open_bundle
from honed.models.embedded.encoders import Encoder, TextModel
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
from honed.models.tab import open_tab
from honed.optimizers.optimizer import Task
from honed.optimizers.search import Search
from honed.programs.base import serve
from honed.programs.router import Router

from support import READER, SAMPLE, Fault

with (SAMPLE / "messages.csv").open(encoding="utf-8") as file:
    LABELS = {row["text"]: row["label"] for row in csv.DictReader(file)}
EXAMPLES = [dspy.Example(text=text, intent=label, label=label).with_inputs("text") for text, label in LABELS.items()]


def expert(choose):
    """A model that gives `choose(the right label, the options)`."""

    def answer(call):
        text = next((text for text in LABELS if f"\n{text}\n" in f"{call.last}\n".replace("Message: ", "")), None)
        options = re.findall(r"^- ([\w ]+)", call.last, re.MULTILINE)
        return json.dumps({"intent": choose(LABELS.get(text), options)}) if options else "OK"

    return answer


def untunable(router):
    """With a trained classifier that has nothing left to try, which saves time."""
    router.head.method.value = "trained"
    for knob in knobs(router.head).values():
        knob.choices = (knob.value,)
    return router


def asking(entry):
    router = Router(Encoder(), {"printing": "paper and toner"}, models_listed=True)
    router.fit(EXAMPLES[:100])
    router.chooser.ask_below.value = 2.0
    return serve(router, Gateway([ModelEntry(**entry)]))


@pytest.mark.parametrize("helps", [True, False])
def test_a_model_is_asked_only_about_unsure_rows_and_only_if_it_helps(server, helps):
    server.answer = expert(lambda right, options: right if helps and right in options else options[-1])
    optimizer = honed.Auto(accuracy, models=[server.entry()], budget={"lm_calls": 120})
    tuned = optimizer.compile(untunable(Router(Encoder(), models_listed=True)), trainset=EXAMPLES[:150])
    free = optimizer.candidates[0].raced
    assert len(free) == 150 and not any(record.usage.calls for record in free)
    assert 0 < optimizer.lm_calls <= 120

    server.calls.clear()
    right = sum(tuned(text=each.text).intent == each.label for each in EXAMPLES[150:210])
    asked, tuned.chooser.ask_below.value = len(server.calls), 0.0
    unaided = sum(tuned(text=each.text).intent == each.label for each in EXAMPLES[150:210])
    assert (0 < asked < 25 and right > unaided) if helps else (asked, right) == (0, unaided)


def test_the_model_sees_the_likeliest_labels_with_their_nearest_examples_and_may_decline(server):
    server.answer = expert(lambda right, options: options[-1])
    known = next(each.text for each in EXAMPLES[:100] if each.label == "printing")
    assert asking(server.entry())(text=known).intent == "oos"
    lines = re.findall(r"^- .*", server.calls[-1].last, re.MULTILINE)
    assert len(lines) == 4 and lines[0].startswith(f'- printing: paper and toner "{known}"')


@pytest.mark.parametrize("reply", [Fault(500, {}), Fault(401, {}), '{"intent": "made up"}'])
def test_when_the_model_fails_the_classifier_decides(server, reply, caplog):
    server.answer = lambda call: reply
    assert asking(server.entry(retries=0))(text="the printer is jammed").intent == "printing"
    assert "the classifier decides" in caplog.text


def test_a_real_small_model_chooses_among_the_offered_labels():
    router = asking({"name": READER})
    router.chooser.may_decline.value = False
    asked = {"the printer is jammed": "printing", "the network is down": "network"}
    with scoring(sink=(heard := []).append):
        assert {text: router(text=text).intent for text in asked} == asked
    assert [each.outputs.label for each in heard if each.name == "Chooser"] == list(asked.values())


def test_a_rule_that_the_rows_speak_against_is_left_out_and_reported_unless_it_always_holds():
    rules = {
        "hardware": {"keywords": ["my"]},
        "network": {"keywords": "zebra"},
        "oos": {"keywords": "is", "always": True},
    }
    tuned = honed.Auto(accuracy).compile(untunable(Router(Encoder(), rules)), trainset=EXAMPLES[:60])
    asked = ["my printer jammed", "zebra printer jammed", "the printer is jammed"]
    assert [tuned(text=text).intent for text in asked] == ["printing", "network", "oos"]
    dropped, kept = routing_notes(tuned)
    assert "'my' of hardware is left out" in dropped and "'is' of oos is kept, though" in kept


class Learner(dspy.Module):
    def __init__(self, seconds, least):
        self.large, self.weights, self.asks = honed.Knob(False, choices=(True,), dear=True), Weights(), (seconds, least)

    def fit(self, examples):
        self.weights = Weights(large=self.large.value)

    def quote(self, examples, fits):
        return self.asks

    def forward(self, number):
        return dspy.Prediction(good=bool(self.weights["large"]))


@pytest.mark.parametrize(("seconds", "least", "tried"), [(30, 0, True), (90, 0, False), (1, 120, False)])
def test_a_dear_knob_is_tried_only_if_its_quote_fits_the_budget(seconds, least, tried):
    rows, gateway = [Row({"number": n}, {"good": True}) for n in range(30)], Gateway([])
    task = Task(program=serve(Learner(seconds, least), gateway), gateway=gateway, metric=accuracy, train=rows, dev=[])
    with open_tab(None) as tab, scoring(budget=(budget := Budget(Limits(seconds=60))), memo={}, tab=tab):
        chosen = (search := Search(task, budget)).run()
    assert (chosen.spec.knobs["large"], search.untried) == (tried, [] if tried else ["large = True"])


def test_the_better_listed_encoder_is_chosen_and_is_the_only_one_that_the_bundle_needs(store):
    words = {
        "animal": ["dog", "Katze", "caballo", "корова", "老虎", "oiseau", "κατσίκα", "ウサギ", "Schaf", "свинья"],
        "food": ["bread", "Käse", "manzana", "молоко", "米饭", "gâteau", "σούπα", "パスタ", "Suppe", "пицца"],
        "vehicle": ["car", "Lastwagen", "avión", "поезд", "汽车", "camion", "λεωφορείο", "電車", "Flugzeug", "такси"],
    }
    Path("words.json").write_text(json.dumps([{"text": w, "label": label} for label in words for w in words[label]]))
    encoders = [Encoder.default, Encoder.multilingual]
    result = honed.compile({"name": "w", "program": "router", "data": "words.json", "encoder": encoders})
    held = [each.name for _, each in walk(honed.load(result.ref)) if isinstance(each, TextModel)]
    assert held == [*open_bundle(result.ref).manifest.revisions] == [Encoder.multilingual]
    assert result.compiled.score > result.baseline.score
