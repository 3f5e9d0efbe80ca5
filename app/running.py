"""`honed run`: a program on one text, or on each row of a file."""

import json
from pathlib import Path
from typing import Any

import dspy

from honed.app import views
from honed.app.terminal import Output
from honed.core import progress
from honed.core.errors import HonedError, InputError
from honed.core.settings import cores
from honed.core.threads import ordered
from honed.data.rows import Row
from honed.data.tables import Line
from honed.evaluation.records import predict, rows_at_once
from honed.experiments.inputs import Inputs
from honed.experiments.labels import fields_of
from honed.experiments.references import open_bundle
from honed.models.embedded.batching import SIZE


def run_text(ref: str, text: str, trust: bool, out: Output) -> None:
    program = open_bundle(ref).load(trust=trust)
    shape = fields_of(program)
    names = shape.columns().required or list(shape.inputs)[:1]
    try:
        inputs = json.loads(text) if len(shape.inputs) > 1 else None
    except ValueError:
        inputs = None
    if not (isinstance(inputs, dict) and inputs and inputs.keys() <= shape.inputs.keys()):
        if len(names) != 1:
            raise InputError(f"This program takes {', '.join(shape.inputs)}. Give them as a JSON object.")
        inputs = {names[0]: text}
    record = predict(program, Row(shape.given(Line(None, 1, inputs)), {}))
    if record.error:
        raise HonedError(record.error)
    out.result(record.outputs(), views.prediction(record.outputs()))


def run_file(ref: str, path: Path, trust: bool, out: Output) -> None:
    """One JSON line for each row, in order. A row that fails has `error`, and the rest still run."""
    bundle = open_bundle(ref)
    program = bundle.load(trust=trust)
    inputs = Inputs(bundle, program, path)

    def answer(line: Line) -> dict[str, Any]:
        try:
            record = predict(program, inputs.row(line))
        except InputError as error:
            return {"error": str(error)}
        return {"error": record.error} if record.error else record.outputs()

    # No row's time is reported, so rows may wait for each other in a batch.
    with dspy.context(honed_batched=True):
        threads = 1 if inputs.ordered else rows_at_once(program)
    if bundle.manifest.program in ("router", "search"):
        threads = max(threads, SIZE * cores())
    failed = 0
    with progress.task(f"Running {path.name}", len(inputs.lines)) as advance:
        for outputs in ordered(answer, inputs.lines, threads):
            out.line(outputs)
            failed += outputs.keys() == {"error"}
            advance(1)
    if failed:
        progress.log.warning("%d of %d rows failed.", failed, len(inputs.lines))
