"""The metric for `sql`: a query is right if it gives the rows that the labelled one gives."""

import re
from typing import Any

import dspy

from honed.core.errors import Refused
from honed.data.rows import folded
from honed.tools.sql.results import Rows

_SORTED = re.compile(r"(?i)\border\s+by\b")
_NESTED = re.compile(r"'[^']*'|\([^()']*\)")


def execution(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """Both run now, as the row's caller. Repeated rows count once, and order counts if the labelled query sorts."""
    rows = prediction.get("rows") if isinstance(prediction, dspy.Example) else None
    if not isinstance(rows, Rows) or not rows.rerun:
        raise Refused(
            'The metric execution needs an output "rows" that is the result of database.query(sql), or '
            "database.nothing() to abstain."
        )
    wanted = example.get("sql") or example.get("answers") or example.get("answer")
    if not (wanted and rows.sql):
        return float(not wanted and not rows.sql)
    got = _distinct(rows.rerun(rows.sql))
    if not example.get("sql"):
        cells = [value for row in got for value in row]
        return float(_says([wanted] if isinstance(wanted, str) else wanted, cells, _distinct(rows)))
    expected = _distinct(rows.rerun(wanted))
    return float(got == expected if _sorts(wanted) else set(got) == set(expected))


def _distinct(rows: Rows) -> list[tuple[Any, ...]]:
    def comparable(value: Any) -> Any:
        if isinstance(value, float):
            return value if value.is_integer() else float(f"{value:.10g}")
        return str(value) if isinstance(value, list | dict) else value

    return list(dict.fromkeys(tuple(map(comparable, row)) for row in rows))


def _sorts(sql: str) -> bool:
    while (outer := _NESTED.sub(" ", sql)) != sql:
        sql = outer
    return bool(_SORTED.search(sql))


def _says(answers: list[str], cells: list[Any], shown: list[tuple[Any, ...]]) -> bool:
    """The answer is all the result's values: as a list, or in one text with commas. `shown` has placeholders."""
    split = [part for each in answers for part in re.split(r"\s*(?:[;|\n]|,(?!\d{3}\b))\s*", each) if part]
    return any(
        all(any(_same(each, cell) for cell in values) for each in wanted)
        and all(any(_same(each, cell) for each in wanted) for cell in values)
        for wanted in (answers, split)
        for values in (cells, [value for row in shown for value in row])
    )


def _same(written: str, value: Any) -> bool:
    """A number has to agree to the places that the label gives."""
    number = re.fullmatch(r"[$€£]?(-?\d[\d,]*(?:\.(\d+))?)%?", written.strip())
    if number and isinstance(value, int | float):
        return abs(float(number[1].replace(",", "")) - value) <= 0.5 * 10 ** -len(number[2] or "") + 1e-9
    return bool(folded(written) == folded(str(value)))
