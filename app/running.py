"""`honed run`: a program on one text, or on each row of a file."""

import json
from pathlib import Path
from typing import Any

from honed.app import views
from honed.app.terminal import Output
from honed.core import progress
from honed.core.errors import HonedError, InputError
from honed.data.rows import Row
from honed.data.tables import Line
from honed.evaluation.records import in_order, predict
from honed.experiments.inputs import Inputs
from honed.experiments.labels import fields_of
from honed.experiments.references import open_bundle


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

    failed = 0
    with progress.task(f"Running {path.name}", len(inputs.lines)) as advance:
        for outputs in map(answer, inputs.lines) if inputs.ordered else in_order(answer, inputs.lines, program):
            out.line(outputs)
            failed += outputs.keys() == {"error"}
            advance(1)
    if failed:
        progress.log.warning("%d of %d rows failed.", failed, len(inputs.lines))
