import dspy
import pytest
from rich.console import Console

from honed.app import routing_views
from honed.core.run import Usage
from honed.data.rows import Row
from honed.evaluation.records import Record
from honed.evaluation.routing import Confusion, routing, suspects
from honed.models.embedded.encoders import Encoder
from honed.programs.router import Router


def record(label, said, confidence=0.9, text="[/b] hello", **others):
    prediction = dspy.Prediction(intent=said, confidence=confidence) if said else None
    return Record(Row({"text": text}, {"intent": label}), prediction, **others)


def shown(view):
    console = Console(width=150, record=True)
    console.print(view)
    return console.export_text()


def test_accuracy_recall_calibration_and_confusions_are_counted():
    found = routing(
        [
            *[record("a", "a")] * 4,
            *[record("a", "b", 0.5)] * 2,
            record("b", "oos", 0.5, usage=Usage(calls=1)),
            record("b", None, error="failed"),
            record("oos", "oos"),
            record("oos", "a", 0.5),
        ]
    )
    assert (found.in_scope, found.turned_away, found.out_of_scope_recall, found.asked_a_model) == (50, 12.5, 50, 10)
    assert found.calibration_error == pytest.approx((5 * 0.1 + 4 * 0.5) / 9)
    assert (found.confusions[0], len(found.confusions)) == (Confusion("a", "b", 2, "[/b] hello"), 3)
    assert "out-of-scope recall 50.0" in (text := shown(routing_views.routing(found))) and "[/b] hello" in text


def test_other_programs_have_no_such_report():
    assert routing([Record(Row({"q": "?"}, {"answer": "x"}), dspy.Prediction(answer="x"))]) is None
    assert routing([Record(Row({"q": "?"}, {"intent": "x"}), dspy.Prediction(intent="x"))]) is None
    assert routing([record("a", "a")]).out_of_scope_recall is None


def test_a_row_with_the_wrong_label_is_named_by_its_origin():
    pairs = [(f"{thing} {n} is broken", thing) for thing in ("printer", "wifi") for n in range(10)]
    pairs.append(("printer 11 is broken", "wifi"))
    rows = [Row({"text": text}, {"label": label}, origin=f"t.csv, row {n}") for n, (text, label) in enumerate(pairs)]
    router = Router(Encoder())
    router.head.method.value = "trained"
    router.fit([dspy.Example(text=text, label=label) for text, label in pairs])
    (found,) = suspects(router, rows)
    assert (found.origin, found.label, found.likelier) == ("t.csv, row 20", "wifi", "printer")
    assert "t.csv, row 20" in shown(routing_views.suspects([found]))
