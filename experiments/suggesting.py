"""`honed suggest`: a sheet of the unlabelled inputs that are most worth labelling."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from honed.core import progress
from honed.core.errors import InputError
from honed.data import splits
from honed.data.audit import main_text
from honed.data.cells import people_in
from honed.data.rows import Row
from honed.data.writing import write_table
from honed.evaluation.advice import doubt, most_telling
from honed.evaluation.records import Record, in_order, predict
from honed.evaluation.scoring import scoring
from honed.experiments.inputs import Inputs
from honed.experiments.reading import is_among, ledger, rows_for
from honed.experiments.references import open_bundle
from honed.models.embedded.encoders import Encoder
from honed.programs.catalog import PROGRAMS
from honed.tools.stock import mark_tools

MOST_RUN = 2000
"""Rows. Of a longer file, an even sample is run."""


def suggest(ref: str | Path, file: Path, sheet: Path, count: int, *, trust: bool = False) -> list[dict[str, Any]]:
    """The program is run as it is when scored, so nothing is written. Rows that have labels are passed over."""
    if sheet.exists():
        raise InputError(f"{sheet} already exists, and may hold your labels. Name another with --out.")
    bundle = open_bundle(ref)
    mark_tools(program := bundle.load(trust=trust))
    inputs = Inputs(bundle, program, file)
    given = {(row := inputs.row(line)).key: replace(row, aside=people_in(line)) for line in inputs.lines}
    # The sheet is the user's own and has the inputs as they were written, but no model gets their personal data.
    rows = rows_for(file, bundle.manifest, program, bundle.manifest.labelling, [*given.values()])
    labelled = bundle.tuned | splits.recall(ledger(bundle.manifest.name)).keys()
    if not (rows := [row for row in rows if not is_among(row, labelled)]):
        raise InputError(f"{ref} has met every row of {file} already. Give it inputs that have no labels yet.")
    rows, records = rows[:: math.ceil(len(rows) / MOST_RUN)], list[Record]()
    with scoring(), progress.task(f"Running {file.name}", len(rows)) as advance:
        for record in in_order(lambda row: predict(program, row), rows, program):
            records.append(record)
            advance(1)
    doubts = [doubt(each) for each in records]
    vectors = Encoder(bundle.manifest.encoder).encode([main_text(row)[:1000] for row in rows])
    picked = [_line(given[rows[at].key], records[at], doubts[at]) for at in most_telling(doubts, vectors, count)]
    kind = PROGRAMS.get(bundle.manifest.program)
    wanted = [*kind.shape.needs.required, *kind.shape.needs.optional[:2]] if kind else []
    named = [name for row in rows for name in row.inputs]
    write_table(sheet, [*dict.fromkeys([*named, *wanted, "program_said", "doubt", "from"])], picked)
    return picked


def _line(row: Row, record: Record, unsure: float) -> dict[str, Any]:
    said = record.outputs()
    main = record.error or next((said[name] for name in ("answer", "intent") if name in said), None)
    return row.inputs | {
        "program_said": str(said if main is None else main)[:1000],
        "doubt": round(unsure, 2),
        "from": row.origin,
    }
