"""`honed run`: a program on one text, or on each row of a file."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from honed.app import views
from honed.app.terminal import Output
from honed.core import progress
from honed.core.errors import HonedError, InputError
from honed.core.run import Caller, current_run
from honed.data.cells import caller_in
from honed.data.rows import Row
from honed.data.shapes import CALLER
from honed.data.tables import Line, MissingColumn, read_table
from honed.evaluation.records import in_order, predict
from honed.experiments.labels import fields_of
from honed.experiments.references import open_bundle
from honed.programs.catalog import PROGRAMS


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
    shape = fields_of(program)
    kind = PROGRAMS.get(bundle.manifest.program)
    aliases = dict(kind.shape.needs.aliases if kind else {})
    if "conversation" in shape.inputs:
        aliases = {"text": aliases.get("text", ()), "conversation": ["history"]}
    who = [name for name in CALLER if name not in shape.inputs]
    plain = replace(shape.columns(), optional=[*shape.optional, *who], aliases=aliases | {"roles": ["role"]})
    renamed = {name: heading for name, heading in bundle.manifest.labelling.columns.items() if name in shape.inputs}
    try:
        lines = read_table(path, replace(plain, renamed=renamed))
    except MissingColumn:
        lines = read_table(path, plain)

    def answer(line: Line) -> dict[str, Any]:
        try:
            record = predict(program, Row(shape.given(line), {}, setting=_caller(line, who)))
        except InputError as error:
            return {"error": str(error)}
        return {"error": record.error} if record.error else record.outputs()

    failed = 0
    with progress.task(f"Running {path.name}", len(lines)) as advance:
        # The turns of a stored conversation have to come one after the other.
        ordered = "conversation" in shape.inputs and any(line.values.get("conversation") for line in lines)
        for outputs in map(answer, lines) if ordered else in_order(answer, lines, program):
            out.line(outputs)
            failed += outputs.keys() == {"error"}
            advance(1)
    if failed:
        progress.log.warning("%d of %d rows failed.", failed, len(lines))


def _caller(line: Line, columns: list[str]) -> dict[str, Any]:
    """A row's own user. Roles are taken from a file only if the command names no caller."""
    given, own = current_run().caller, {k: v for k, v in caller_in(line).items() if k in columns}
    if given == Caller() or not own:
        return own
    return {"user": own.get("user", given.user), "roles": sorted(given.roles), "tenant": given.tenant}
