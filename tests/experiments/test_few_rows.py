"""The cross-validated verdict, and advice on what to label."""

import json
import re
from pathlib import Path

import dspy
import numpy as np
import openpyxl
import pytest

import honed
from honed.data.rows import Row
from honed.evaluation.advice import advice, most_telling, rows_to_tell
from honed.evaluation.records import Record
from honed.evaluation.statistics import Gain

from hurrying import few_traces  # noqa: F401
from support import cli, doubler, doubling, write_numbers


def few(server, skill, **changes):
    server.answer = doubling(skill)
    settings = doubler(server, tune=["knobs"], **changes)
    write_numbers("test.csv", range(101, 106))
    return settings


def test_every_row_gives_the_verdict_that_five_test_rows_cannot(store, server):
    Path("e.yaml").write_text(
        json.dumps(few(server, lambda call, n, style: style == "careful", budget={"lm_calls": 400}))
    )
    shown = " ".join(cli("compile", "e.yaml").stdout.split())
    assert "Verdict: cannot tell" in shown and "Cross-validated: better (0.0 to 100.0 on 41 rows in 3 folds" in shown
    assert len(server.calls) <= 400 + 2 * 5


def test_a_program_that_only_memorises_gains_nothing_in_the_folds(store, server):
    def shown_as_a_demo(call, number, style):
        return len(re.findall(rf"double {number}\b", call.text)) > 1

    settings = few(server, shown_as_a_demo, cross_validate=True) | {"tune": ["demos"]}
    crossed = honed.compile(settings).cross_validated
    assert (crossed.compiled, crossed.gain.verdict) == (0, "cannot tell")


def test_it_says_when_the_budget_has_nothing_left_and_keeps_to_it(store, server):
    result = honed.compile(few(server, lambda call, n, style: style == "careful", budget={"lm_calls": 60}))
    assert result.changes and result.cross_validated is None and "cross_validate: true" in " ".join(result.notes)
    assert len(server.calls) <= 60 + 2 * 5


def test_advice_names_weak_labels_doubted_rows_and_documents_with_no_question():
    def record(number, label, score, **labels):
        return Record(
            Row({"text": str(number)}, labels, stratum=label, origin=f"row {number}"), dspy.Prediction(), score
        )

    seen = [record(n, "fine", 1, gold_ids=["a.md"]) for n in range(20)]
    seen += [record(20, "rare", 0, labelled_by="model"), record(21, "rare", 0), record(22, "rare", 1)]
    lines = advice(seen, [each.row for each in seen], ["a.md", "b.md"])
    assert ["rare (3 rows, 33 points)" in lines[0], "first row 20" in lines[1], "b.md" in lines[2]] == [True] * 3


@pytest.mark.parametrize(
    ("gain", "rows"), [(Gain(5, -4.8, 14.8, "cannot tell"), 400), (Gain(0.2, -5, 5, "cannot tell"), None)]
)
def test_the_test_rows_needed_follow_from_the_interval(gain, rows):
    assert rows_to_tell(gain, 50) == rows


def test_of_two_unsure_rows_that_are_alike_only_one_is_picked():
    assert most_telling([0.9, 0.9, 0.5, 0.0], np.array([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]), 2) == [0, 2]


def test_suggested_rows_are_new_and_join_the_next_compile(store):
    topics = {"printing": "printer jam", "network": "wifi outage"}
    rows = [{"text": f"{words} number {n}", "label": label} for label, words in topics.items() for n in range(12)]
    Path("rows.json").write_text(json.dumps(rows))
    settings = {"name": "desk", "program": "router", "data": "rows.json", "optimizer": "none"}
    before = honed.compile(settings)
    Path("new.csv").write_text("text\nprinter jam number 99\n=my chair squeaks\nwifi outage number 77\n")
    assert cli("suggest", before.ref, "new.csv", "--rows", 1).exit_code == 0
    assert "already exists" in cli("suggest", before.ref, "new.csv").stderr
    book = openpyxl.load_workbook("to-label.xlsx")
    assert (book.active["A2"].value, book.active["B1"].value, book.active.max_row) == ("=my chair squeaks", "label", 2)
    book.active["B2"] = "furniture"
    book.save("to-label.xlsx")
    after = honed.compile(settings | {"data": {"train": "rows.json", "extra": "to-label.xlsx"}})
    assert sum(after.rows.values()) == sum(before.rows.values()) + 1
