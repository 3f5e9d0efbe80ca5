"""Rows as an answer. Every figure in it is the database's own."""

import re
from contextlib import suppress
from typing import Any

import dspy

from honed.core.run import current_run
from honed.core.words import one_line
from honed.models.errors import ModelError
from honed.models.window import window_of
from honed.programs.acting.planner import is_embedded
from honed.signatures.sql import WordResult
from honed.tools.sql.results import Rows

NO_ROWS = "No rows match."
UNANSWERED = "I could not answer that from the database."
TOLD_ROWS, TOLD_CHARACTERS = 20, 300
_MOST_WORDED = 12
"""Values. More read better as a list."""
_FIGURE = re.compile(r"((?<!\w)-)?(\d+(?:,\d{3})*(?:\.(\d+))?)")


class Teller(dspy.Module):
    """A capable model puts a small result into a sentence. That has to have the result's values and no others."""

    def __init__(self) -> None:
        self.word = dspy.Predict(WordResult)
        self.word.spare = self.word.converses = True

    def forward(self, question: str, rows: Rows) -> dspy.Prediction:
        cells = [value for row in rows for value in row]
        inputs = {"query": rows.sql, "result": (listed := told(rows)), "question": question}
        # Scores come from the rows, so a compile pays for no wording and keeps no result as a demo.
        wanted = current_run().mode == "live" and 0 < len(cells) <= _MOST_WORDED and not rows.truncated
        if wanted and not is_embedded(self.word) and window_of(self.word).room(**inputs) >= 0:
            with suppress(ModelError, dspy.AdapterParseError):
                if (answer := self.word(**inputs).answer.strip()) and _faithful(answer, question, cells):
                    return dspy.Prediction(answer=answer)
        return dspy.Prediction(answer=listed)


def _faithful(answer: str, question: str, cells: list[Any]) -> bool:
    """A number may be rounded, to two places or more."""

    def figures(text: str) -> dict[float, int]:
        return {float(sign + digits.replace(",", "")): len(places) for sign, digits, places in _FIGURE.findall(text)}

    texts, said = [_cell(each) for each in cells if isinstance(each, str)], figures(answer)
    numbers = [each for each in cells if isinstance(each, int | float) and not isinstance(each, bool)]
    forms = [{round(each, max(places, 2)) for places in said.values()} for each in numbers]
    known = set(figures(" ".join([question, *texts]))).union(*forms)
    complete = all(each.casefold() in answer.casefold() for each in texts) and all(said.keys() & each for each in forms)
    return complete and said.keys() <= known


def told(rows: Rows) -> str:
    if not rows:
        return "The first row is over the size limit." if rows.truncated else NO_ROWS
    if len(rows.columns) == 1:
        text = ", ".join(_cell(value) for (value,) in rows[:TOLD_ROWS])
    else:
        names = [re.sub(r'"|(?:"[^"]+"|\w+)\.|:\d+$', "", each) for each in rows.columns]
        lines = (zip(names, row, strict=True) for row in rows[:TOLD_ROWS])
        text = "\n".join(", ".join(f"{name}: {_cell(value)}" for name, value in line) for line in lines)
    if rows.truncated:
        return f"{text}\n(The first {min(len(rows), TOLD_ROWS)} of more than {len(rows):,} rows.)"
    return f"{text}\n(The first {TOLD_ROWS} of {len(rows):,} rows.)" if len(rows) > TOLD_ROWS else text


def _cell(value: Any) -> str:
    if isinstance(value, float):
        # Twelve digits hide the noise of a sum, and would cut a large amount short.
        return f"{value:.2f}".removesuffix(".00") if 1e10 <= abs(value) < 1e18 else f"{value:.12g}"
    return "none" if value is None else one_line(str(value), TOLD_CHARACTERS)
