"""A file of inputs for a compiled program, whose label columns are ignored."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import dspy

from honed.bundles.bundle import Bundle
from honed.core.run import Caller, current_run
from honed.data.cells import caller_in, refuse_failed_formulas
from honed.data.rows import Row
from honed.data.shapes import CALLER
from honed.data.tables import Columns, Line, MissingColumn, read_table
from honed.experiments.labels import fields_of
from honed.programs.catalog import PROGRAMS


class Inputs:
    def __init__(self, bundle: Bundle, program: dspy.Module, path: Path) -> None:
        self._shape = shape = fields_of(program)
        self._who = [name for name in CALLER if name not in shape.inputs]
        kind = PROGRAMS.get(bundle.manifest.program)
        aliases = dict(kind.shape.needs.aliases if kind else {})
        if "conversation" in shape.inputs:
            aliases = {"text": aliases.get("text", ()), "conversation": ["history"]}
        plain = replace(shape.columns(), optional=[*shape.optional, *self._who], aliases=aliases | {"roles": ["role"]})
        renamed = {name: heading for name, heading in bundle.manifest.labelling.columns.items() if name in shape.inputs}
        try:
            self.lines = read_table(path, replace(plain, renamed=renamed))
        except MissingColumn:
            self.lines = read_table(path, plain)

    @property
    def ordered(self) -> bool:
        """Whether the rows are turns of stored conversations, which have to come one after the other."""
        return "conversation" in self._shape.inputs and any(line.values.get("conversation") for line in self.lines)

    def row(self, line: Line) -> Row:
        refuse_failed_formulas(line, Columns([*self._shape.inputs]))
        return Row(self._shape.given(line), {}, origin=line.origin, setting=self._caller(line))

    def _caller(self, line: Line) -> dict[str, Any]:
        """A row's own user. Roles and tenants are taken from a file only if the command names no caller."""
        given, own = current_run().caller, {k: v for k, v in caller_in(line).items() if k in self._who}
        if given == Caller() or not own:
            return own
        return {"user": own.get("user", given.user), "roles": sorted(given.roles), "tenant": given.tenant}
