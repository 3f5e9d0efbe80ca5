"""Rows as an answer. No model rewords them, so every figure is the database's own."""

import re
from typing import Any

from honed.tools.sql.results import Rows

NO_ROWS = "No rows match."
UNANSWERED = "I could not answer that from the database."
TOLD_ROWS, TOLD_CHARACTERS = 20, 300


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
    text = "none" if value is None else f"{value:.12g}" if isinstance(value, float) else " ".join(str(value).split())
    return text if len(text) <= TOLD_CHARACTERS else f"{text[:TOLD_CHARACTERS]}…"
