"""The program that answers from a database."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import dspy

from honed.core.knob import Knob
from honed.core.run import current_run
from honed.models.embedded.encoders import Encoder
from honed.programs.base import Stage, checked
from honed.programs.tabular.telling import UNANSWERED, Teller, told
from honed.signatures.sql import AnswerFromTables
from honed.tools.sql.results import QueryError, Rows

if TYPE_CHECKING:
    from honed.programs.tabular.linking import Mention
    from honed.programs.tabular.precedents import Draft
    from honed.tools.sql.database import Database


class Sql(Stage):
    """Answer with the query of a solved question, one built from the question's names, or one that a model writes."""

    signature = AnswerFromTables

    def __init__(
        self,
        database: "Database",
        encoder: Encoder | None = None,
        remote_models: bool = False,
        models_listed: bool = False,
    ) -> None:
        """With `remote_models`, the model writes whenever no precedent is close. Otherwise it has to earn its place."""
        # These import sqlglot, which no other program should wait for.
        from honed.programs.tabular.linking import Linker
        from honed.programs.tabular.precedents import Precedents
        from honed.programs.tabular.writing import SpareWriter, Writer

        self.database, self.linker, encoder = database, Linker(database), encoder or Encoder()
        self.composed = Knob(0.7, choices=(0.95, 0.35, 0.0))
        """The confidence that a query built from names is given."""
        self.precedents = Precedents(database, self.linker, encoder)
        parts = database, self.linker, encoder
        self.writer = Writer(*parts) if remote_models else SpareWriter(*parts, models_listed)
        self.teller = Teller() if remote_models and database.settings.worded else None

    def forward(self, question: str) -> dspy.Prediction:
        swap = current_run().swap
        # A labelled row's placeholders would match nothing in the database.
        question = swap.real(checked("question", question)) if swap else checked("question", question)
        answered = self._answer(question) if question.strip() else None
        return _answered(self.database.nothing(), UNANSWERED) if answered is None else answered

    def _answer(self, question: str) -> dspy.Prediction | None:
        mentions, swap = self.linker.mentions(question), current_run().swap
        drafts = self._drafts(question, mentions)
        if self.writer.wanted(drafts[0].confidence if drafts else 0.0):
            examples = self.precedents.examples(question, mentions, self.writer.breadth()[1])
            written = self.writer(question=question, mentions=mentions, examples=examples)
            if written.declined:
                return None
            if (rows := written.result) is not None:
                return _answered(rows, self.teller(question=question, rows=rows).answer if self.teller else told(rows))
        for draft in drafts[:2]:
            if draft.confidence and draft.confidence >= self.database.settings.min_confidence:
                with suppress(QueryError):
                    rows = self.database.query(swap.hidden(draft.sql) if swap else draft.sql)
                    return _answered(rows, told(rows))
        return None

    def _drafts(self, question: str, mentions: Sequence["Mention"]) -> list["Draft"]:
        from honed.programs.tabular.composing import composed
        from honed.programs.tabular.precedents import Draft

        drafts = self.precedents(question=question, mentions=mentions).drafts
        free = self.composed.value and not self.database.settings.queries
        if free and (sql := composed(question, mentions, self.database)):
            drafts.append(Draft(sql, self.composed.value))
        return sorted(drafts, key=lambda each: -each.confidence)


def _answered(rows: Rows, answer: str) -> dspy.Prediction:
    about = {"columns": rows.columns, "truncated": rows.truncated, "abstained": not rows.sql}
    return dspy.Prediction(sql=rows.sql, rows=rows, answer=answer, **about)
