"""An iCalendar file. It is changed line by line, so that all else in it stays byte for byte as it was."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Any

from honed.core.words import one_line
from honed.tools.builtin.places import PRIVATE, replace_file, using
from honed.tools.errors import ToolError

MAX_FILE_BYTES = 10 * 2**20
LOCK_SECONDS = 10

_EMPTY = b"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:-//Honed//Calendar//EN\r\nEND:VCALENDAR\r\n"
_BEGIN = re.compile(rb"^BEGIN:VEVENT\r?\n", re.IGNORECASE | re.MULTILINE)
_END = re.compile(rb"^END:VEVENT", re.IGNORECASE | re.MULTILINE)
_LAST_LINE = re.compile(rb"^END:VCALENDAR", re.IGNORECASE | re.MULTILINE)
_STATUS = re.compile(rb"^STATUS[:;].*\n(?:[ \t].*\n)*", re.IGNORECASE | re.MULTILINE)
_FOLD = re.compile(rb"\r?\n[ \t]")
_TIMES = ("DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")
_POSITION = "X-HONED-POSITION"


@dataclass(frozen=True)
class Occurrence:
    title: str
    location: str
    start: datetime
    """In UTC, as `end` is, since Python compares and subtracts times of one zone by their clock faces."""
    end: datetime
    all_day: bool
    busy: bool
    position: int
    """Which of the file's events it comes from."""
    planned: date
    """When its series has it start, even if it has been moved."""


def instant(when: date, zone: tzinfo | None) -> datetime:
    """In UTC. A date, or a time with no zone, is read in `zone`."""
    moment = when if isinstance(when, datetime) else datetime.combine(when, time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


class CalendarFile:
    """The file as it was read. `data` takes one change, since the parsed events do not follow it."""

    def __init__(self, path: Path, or_new: bool = False) -> None:
        import icalendar

        self._name = path.name
        with using("The calendar"):
            if not path.is_file() and (path.exists() or not or_new):
                raise ToolError(f"There is no calendar file named {path.name}.")
            if path.exists() and path.stat().st_size > MAX_FILE_BYTES:
                raise ToolError(f"{path.name} is larger than the limit of {MAX_FILE_BYTES // 2**20} MB.")
            self.data = (path.read_bytes() if path.exists() else b"") or _EMPTY
        self._newline = b"\r\n" if b"\r\n" in self.data else b"\n"
        with self._understood():
            # Some programs fold a line in the middle of a character, so it is unfolded first.
            self._calendars = icalendar.Calendar.from_ical(_FOLD.sub(b"", self.data).decode("utf-8-sig"), multiple=True)
            self._events: list[Any] = [event for each in self._calendars for event in each.walk("VEVENT")]
            whole = len(self._events) == len(_BEGIN.findall(self.data)) == len(_END.findall(self.data))
            if not whole or {each.name for each in self._calendars} != {"VCALENDAR"}:
                raise ValueError("its BEGIN and END lines do not match")
            for position, event in enumerate(self._events):
                _check(event)
                event[_POSITION] = position

    def between(self, start: datetime, end: datetime, zone: tzinfo | None) -> list[Occurrence]:
        import recurring_ical_events

        # The library does not know which zone all-day events are in, so it is asked for more.
        margin = timedelta(days=1)
        with self._understood():
            found = [
                _occurrence(event, zone)
                for each in self._calendars
                for event in recurring_ical_events.of(each).between(start - margin, end + margin)
                if str(event.get("STATUS")).upper() != "CANCELLED"
            ]
        within = (each for each in found if each.start < end and (each.end > start or each.start == start))
        return sorted(within, key=lambda each: (each.start, not each.all_day, each.end, each.title))

    def add(self, title: str, start: date, end: date, location: str) -> None:
        import icalendar

        event = icalendar.Event()
        fields = {"uid": str(uuid.uuid4()), "dtstamp": datetime.now(UTC), "dtstart": start, "dtend": end}
        for name, value in (fields | {"summary": title, "location": location}).items():
            if value:
                event.add(name, value)
        at = list(_LAST_LINE.finditer(self.data))[-1].start()
        self.data = self.data[:at] + event.to_ical().replace(b"\r\n", self._newline) + self.data[at:]

    def cancel(self, occurrence: Occurrence, whole_series: bool) -> None:
        event = self._events[occurrence.position]
        series = [each for each in self._events if each is event or ("UID" in each and each["UID"] == event.get("UID"))]
        rules = [each for each in series if "RECURRENCE-ID" not in each and ("RRULE" in each or "RDATE" in each)]
        moved_alone = "RECURRENCE-ID" in event and "RANGE" not in event["RECURRENCE-ID"].params
        if whole_series or moved_alone or not rules:
            for each in series if whole_series else [event]:
                self._put(each, b"STATUS:CANCELLED", instead_of=_STATUS)
        else:
            for each in rules:
                self._put(each, _exception(each["DTSTART"], occurrence.planned))

    def _put(self, event: Any, line: bytes, instead_of: re.Pattern[bytes] | None = None) -> None:
        start = list(_BEGIN.finditer(self.data))[event[_POSITION]].end()
        end = next(_END.finditer(self.data, start)).start()
        kept = instead_of.sub(b"", self.data[start:end]) if instead_of else self.data[start:end]
        self.data = self.data[:start] + line + self._newline + kept + self.data[end:]

    @contextmanager
    def _understood(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:
            raise ToolError(f"{self._name} is not in UTF-8, as an iCalendar file has to be.") from None
        # The libraries report a malformed file in all of these ways.
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise ToolError(f"{self._name} cannot be read as a calendar: {one_line(str(error), 200)}") from None


@contextmanager
def editing(path: Path, or_new: bool = False) -> Iterator[CalendarFile]:
    """The file, to change while no other thread or process of Honed does."""
    import filelock

    with using("The calendar"):
        path = path.resolve()
        if not or_new and not path.is_file():
            raise ToolError(f"There is no calendar file named {path.name}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_SECONDS):
                file = CalendarFile(path, or_new)
                yield file
                replace_file(path, file.data, PRIVATE)
        except filelock.Timeout:
            raise ToolError("The calendar is busy, and was not changed. Try again.") from None


def _check(event: Any) -> None:
    """Refuse an event that would otherwise be left out or shown at the wrong time."""
    called = f'the event "{one_line(str(event.get("SUMMARY", "")), 60)}"'
    for name, _ in event.errors:
        if name in _TIMES:
            raise ValueError(f"{called} has a malformed {name}.")
    if "DTSTART" not in event:
        raise ValueError(f"{called} has no DTSTART.")
    start = event["DTSTART"]
    if "TZID" in start.params and isinstance(start.dt, datetime) and start.dt.tzinfo is None:
        raise ValueError(f"{called} is in the unknown time zone {start.params['TZID']}.")
    if any({"SECONDLY", "MINUTELY"} & set(rule.get("FREQ", ())) for rule in event.rrules):
        raise ValueError(f"{called} repeats by the minute or second, which is not supported.")


def _occurrence(event: Any, zone: tzinfo | None) -> Occurrence:
    start = event["DTSTART"].dt
    return Occurrence(
        title=one_line(str(event.get("SUMMARY", ""))) or "(no title)",
        location=one_line(str(event.get("LOCATION", ""))),
        start=instant(start, zone),
        end=instant(event["DTEND"].dt, zone),
        all_day=not isinstance(start, datetime),
        busy=str(event.get("TRANSP")).upper() != "TRANSPARENT",
        position=int(event[_POSITION]),
        planned=event["RECURRENCE-ID"].dt,
    )


def _exception(start: Any, planned: date) -> bytes:
    """The line that takes one occurrence out of a series. It has to be in the form of the series' start."""
    import icalendar

    if isinstance(planned, datetime) and isinstance(start.dt, datetime):
        zone = start.dt.tzinfo
        planned = (planned.astimezone(zone) if zone else planned).replace(tzinfo=None)
        value = f"{planned:%Y%m%dT%H%M%S}{'Z' if zone and 'TZID' not in start.params else ''}"
        parameters = {name: each for name, each in start.params.items() if name == "TZID"}
    else:
        value, parameters = f"{planned:%Y%m%d}", {"VALUE": "DATE"}
    return b";".join(filter(None, [b"EXDATE", icalendar.Parameters(parameters).to_ical()])) + f":{value}".encode()
