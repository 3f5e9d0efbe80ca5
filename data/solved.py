"""The shape of labelled files for `sql`."""

from honed.data.cells import caller_in
from honed.data.rows import Row, as_text, text_in, texts_in
from honed.data.shapes import CALLER, Shape
from honed.data.tables import Columns, Line


class Solved(Shape):
    """A question, and its query or else only its answer. With neither, the database cannot answer it."""

    needs = Columns(
        ["question"],
        ["sql", "answers", *CALLER],
        {"sql": ["query", "gold_sql"], "answers": ["answer"], "roles": ["role"]},
    )

    def row(self, line: Line) -> Row:
        if line.values.keys().isdisjoint(("sql", "answers")):
            raise line.error('it has no "sql" or "answer". Add one, or name its heading with columns: {sql: HEADING}.')
        inputs, caller = {"question": text_in(line, "question")}, caller_in(line)
        if as_text(line.values.get("sql")):
            return Row(inputs, {"sql": text_in(line, "sql")}, setting=caller)
        if answers := texts_in(line, "answers"):
            return Row(inputs, {"answers": answers}, stratum="answer only", setting=caller)
        return Row(inputs, {"unanswerable": True}, stratum="unanswerable", setting=caller)
