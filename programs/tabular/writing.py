"""A language model writes the query, and mends it once."""

import re
from collections.abc import Sequence
from typing import Any

import dspy

from honed.core.knob import Knob, Threshold
from honed.core.run import current_run
from honed.models.embedded.encoders import Encoder
from honed.models.errors import ModelBusy, ModelError, ModelUnavailable
from honed.models.window import window_of
from honed.programs.acting.planner import is_embedded
from honed.programs.tabular.describing import described, found_values, picked
from honed.programs.tabular.linking import Linker, Mention
from honed.programs.tabular.templates import MASK, Template
from honed.signatures.sql import NO_QUERY, WriteQuery
from honed.tools.sql.database import Database
from honed.tools.sql.results import QueryError

SURE = 0.9
"""A capable model is asked unless a precedent is at least this likely to be right."""
TABLES, EXAMPLES = 8, 5


class Writer(dspy.Module):
    def __init__(self, database: Database, linker: Linker, encoder: Encoder) -> None:
        self.database, self.linker, self.encoder = database, linker, encoder
        self.ask_below = Threshold(SURE)
        self.tables = Knob(TABLES, choices=(3, 16))
        self.examples = Knob(EXAMPLES, choices=(2, 10, 0))
        self.choices = Knob(True, choices=(False,))
        self.write = dspy.Predict(WriteQuery)
        self.write.converses = True

    def breadth(self) -> tuple[int, int]:
        """How many tables and precedents are shown."""
        return self.tables.value, self.examples.value

    def wanted(self, confidence: float) -> bool:
        """Whatever a few labelled rows made of the threshold, it is asked before the program would abstain."""
        return not self.ask_below.passes(confidence) or confidence < self.database.settings.min_confidence

    def forward(
        self, question: str, mentions: Sequence[Mention], examples: Sequence[tuple[str, Template]]
    ) -> dspy.Prediction:
        """`result` is None if no query ran. `declined` is the model's view that the tables cannot answer."""
        if self.database.filtered:
            self.database.mark_private()
        inputs, swap = self._inputs(question, mentions, examples), current_run().swap
        inputs = swap.hidden(inputs) if swap else inputs
        for _ in range(2):
            try:
                sql = _query_in(self.write(**inputs).sql)
            except (ModelError, dspy.AdapterParseError) as error:
                # An outage is not a question that cannot be answered. A reply that rambles on is.
                if isinstance(error, ModelUnavailable | ModelBusy) or not is_embedded(self.write):
                    raise
                break
            if sql.upper().rstrip(".") == NO_QUERY:
                return dspy.Prediction(result=None, declined=True)
            try:
                return dspy.Prediction(result=self.database.query(sql), declined=False)
            except QueryError as error:
                problem = swap.hidden(str(error)) if swap else str(error)
                inputs["correction"] = f"This query failed: {sql[:1000]}\n{problem} Write it again."
                if window_of(self.write).room(**inputs) < 0:
                    break
        return dspy.Prediction(result=None, declined=False)

    def _inputs(
        self, question: str, mentions: Sequence[Mention], examples: Sequence[tuple[str, Template]]
    ) -> dict[str, Any]:
        """What does not fit in the model's context is left out: examples first, then the least likely tables."""
        database, window = self.database, window_of(self.write)
        queries = [
            (text, each.filled([MASK if s.kind != "number" else "1" for s in each.slots])) for text, each in examples
        ]
        used = [name for _, each in examples[:2] for name in database.tables if f"table {name}" in each.features]
        tables = picked(question, mentions, used, database.tables, self.encoder, self.breadth()[0])
        while True:
            shown = "".join(f"\n-- {text or 'another question'}\n{sql}" for text, sql in reversed(queries))
            inputs = {
                "tables": described(tables, database, self.linker if self.choices.value else None),
                "examples": shown and f"{MASK} stands for a value{shown}",
                "values": found_values(mentions, tables),
            }
            inputs = {name: text for name, text in inputs.items() if text} | {"question": question}
            if window.room(**inputs) >= 0 or not (queries or tables[1:]):
                return inputs
            (queries or tables).pop()


class SpareWriter(Writer):
    """For embedded models, whose SQL is mostly wrong. None is asked until a compile shows that it helps."""

    last_resort = True

    def __init__(self, database: Database, linker: Linker, encoder: Encoder, listed: bool) -> None:
        super().__init__(database, linker, encoder)
        self.listed = listed
        self.ask_below = Threshold(0.0)
        self.tables, self.examples = Knob(3, choices=(8,)), Knob(3, choices=(6,))
        self.write.spare = True

    def wanted(self, confidence: float) -> bool:
        if self._replaced():
            return super().wanted(confidence) or confidence < SURE
        # A compile tries a model on the rows that met the threshold. One that nobody listed is not worth the minutes.
        return bool(self.listed or self.ask_below.value) and not self.ask_below.passes(confidence)

    def breadth(self) -> tuple[int, int]:
        return (TABLES, EXAMPLES) if self._replaced() else super().breadth()

    def _replaced(self) -> bool:
        """A remote model may have been put in the embedded one's place."""
        return bool(dspy.settings.get("honed_gateway")) and not is_embedded(self.write)


def _query_in(reply: str) -> str:
    """Models fence their SQL, and say things before it."""
    fenced = re.search(r"```(?:\w+\n)?(.*?)(?:```|$)", reply, re.DOTALL)
    text = fenced[1] if fenced else reply
    return (
        re.sub(r"(?is)^(?:(?!\bselect\b)[^\n])*?:\s*(?=select\b|with\b)", "", text.strip())
        .strip()
        .removesuffix(";")
        .strip()
    )
