"""Dates as people and their exports write them."""

import datetime
import re
from collections.abc import Sequence

from dateutil import parser

_ISO = re.compile(r"(?:D:)?((?:1[6-9]|2\d)\d\d)(?:[-/.](\d\d?)[-/.](\d\d?)(?!\d)|(\d\d)(\d\d)(?:\Z|T|\d{6}))")
_EITHER_WAY = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_NUMBER = re.compile(r"\d+(\.\d+)?")


def dates_in(values: Sequence[str]) -> tuple[list[str], str]:
    """Each value as 2026-12-31 or else "", and a sentence on those left out. A column has one order throughout."""
    found = [match for value in values if (match := _EITHER_WAY.match(value))]
    day_first = any(int(match[1]) > 12 for match in found)
    month_first = any(int(match[3]) > 12 for match in found)
    # Dots are written only where the day comes first.
    day_first = day_first or (not month_first and all(match[2] == "." for match in found))
    known = {value: _date(value, day_first if day_first != month_first else None) for value in set(values)}
    unread = [value for value in values if value and not known[value]]
    note = ""
    if unread:
        either = _EITHER_WAY.match(unread[0]) and day_first == month_first
        problem = "may have the day or the month first" if either else "is not a whole date"
        others = f", as are {len(unread) - 1:,} more" if len(unread) > 1 else ""
        note = f'The date "{unread[0][:40]}" {problem} and is left out{others}. Write dates as 2026-12-31.'
    return [known[value] for value in values], note


def date_in(value: str) -> str:
    return dates_in([value.strip()])[0][0]


def _date(value: str, day_first: bool | None) -> str:
    try:
        day = _day(value, day_first) if 0 < len(value) < 80 else None
    except (ValueError, OverflowError, OSError):
        return ""
    return day.isoformat() if day else ""


def _day(value: str, day_first: bool | None) -> datetime.date | None:
    if iso := _ISO.match(value):
        return datetime.date(*(int(part) for part in iso.groups() if part))
    if match := _EITHER_WAY.match(value):
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        if day_first is None and first != second and max(first, second) <= 12:
            return None
        day, month = (first, second) if day_first or first > 12 else (second, first)
        return datetime.date(year if year > 99 else year + (2000 if year < 69 else 1900), month, day)
    if _NUMBER.fullmatch(value):
        number = float(value)
        if 20_000 < number < 80_000:
            # A spreadsheet's count of days.
            return datetime.date(1899, 12, 30) + datetime.timedelta(int(number))
        seconds = number / 1000 if number > 1e11 else number
        return datetime.datetime.fromtimestamp(seconds, datetime.UTC).date() if seconds > 1e8 else None
    # The parser fills in what is missing, which shows when it is given two different fillings.
    one, other = (parser.parse(value, default=datetime.datetime(2000 + n, n, n), ignoretz=True) for n in (1, 3))
    return one.date() if one.date() == other.date() else None
