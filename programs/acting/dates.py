"""The dates that a text mentions, written the way that a tool asks for."""

import re
from contextlib import suppress
from datetime import date

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = rf"(?P<month>{'|'.join(f'{each}|{each[:3]}' for each in _MONTHS)}|sept)\.?"
_NUMBERS = {each[:3]: number for number, each in enumerate(_MONTHS, start=1)}
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4})"
# 03/04/2025 is left out: it is another day on each side of the Atlantic.
_FORMS = [
    re.compile(rf"\b{form}\b", re.IGNORECASE | re.ASCII)
    for form in (
        rf"{_MONTH} ?{_DAY},? ?{_YEAR}",
        rf"{_DAY} (?:of )?{_MONTH},? {_YEAR}",
        rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.]{_DAY}",
    )
]
_PART = r"(yyyy|mm|dd|year|month|day)"
_LAYOUT = re.compile(rf"{_PART}([-/.]){_PART}[-/.]{_PART}", re.IGNORECASE)


def dates(text: str, meaning: str) -> list[str]:
    """In the layout that `meaning` names, such as `MM-DD-YYYY`, or else in ISO's."""
    first, mark, second, third = found.groups() if (found := _LAYOUT.search(meaning)) else ("y", "-", "m", "d")
    layout = mark.join({"y": "%Y", "m": "%m", "d": "%d"}[part[0].lower()] for part in (first, second, third))
    written = []
    for match in (match for form in _FORMS for match in form.finditer(text)):
        month = int(match["month"]) if match["month"].isdigit() else _NUMBERS[match["month"][:3].lower()]
        with suppress(ValueError):
            written.append(date(int(match["year"]), month, int(match["day"])).strftime(layout))
    return written
