"""`calendar`: the events of one iCalendar file."""

import datetime as dt
from pathlib import Path
from typing import Annotated

from pydantic import Field

from honed.core.errors import InputError
from honed.core.settings import located
from honed.core.words import one_line
from honed.tools.builtin.ical import CalendarFile, Occurrence, editing, instant
from honed.tools.builtin.pages import Page, paged
from honed.tools.builtin.times import day_name, zone_named
from honed.tools.declare import tool
from honed.tools.errors import ToolError
from honed.tools.toolset import Toolset

Day = Annotated[str, Field(pattern=r"^[12]\d{3}-\d{2}-\d{2}$")]
Time = Annotated[str, Field(pattern=r"^([01]?\d|2[0-3]):[0-5]\d$")]
Days = Annotated[int, Field(ge=1, le=31)]
Minutes = Annotated[int, Field(ge=1, le=1440)]

_DAY = dt.timedelta(days=1)


def calendar(path: str | Path, timezone: str | None = None) -> Toolset:
    """The tools `list_events`, `find_free_time`, `add_event` and `cancel_event`.

    Times are given and shown in `timezone`, by default the machine's.
    """
    file, zone = located(path), zone_named(timezone, InputError)

    def day_or_today(date: str | None) -> dt.date:
        return _day(date) if date else dt.datetime.now(zone).date()

    def events(source: CalendarFile, first: dt.date, days: int) -> list[Occurrence]:
        return source.between(instant(first, zone), instant(first + days * _DAY, zone), zone)

    def span(date: str, time: str | None, minutes: int) -> tuple[dt.date, dt.date]:
        if time is None:
            return _day(date), _day(date) + _DAY
        start = instant(wanted := _moment(_day(date), time), zone)
        if start.astimezone(zone).replace(tzinfo=None) != wanted:
            raise ToolError(f"There is no {time} on {date}, because the clocks go forward.")
        return start, start + dt.timedelta(minutes=minutes)

    def added(title: str, date: str, time: str | None, minutes: int | None) -> str:
        start, end = (instant(each, zone) for each in span(date, time, minutes or 60))
        return f'Added "{one_line(title)}" on {_when(start, end, time is None, zone)}.'

    @tool(effect="read")
    def list_events(date: Day | None = None, days: Days = 1, page: Page = 1) -> str:
        """List the events in the calendar.

        Args:
            date: The first day, as YYYY-MM-DD. Leave out for today.
            days: How many days.
            page: Which page of a long list.
        """
        first = day_or_today(date)
        lines = [_listed(each, zone) for each in events(CalendarFile(file), first, days)]
        return paged("\n".join(lines) or f"There are no events {_period(first, days)}.", page)

    @tool(effect="read")
    def find_free_time(
        date: Day | None = None, minutes: Minutes = 30, days: Days = 1, after: Time = "09:00", before: Time = "17:00"
    ) -> str:
        """Find free time in the calendar.

        Args:
            date: The first day, as YYYY-MM-DD. Leave out for today.
            minutes: How long is needed.
            days: How many days.
            after: The earliest time, as HH:MM.
            before: The latest time, as HH:MM.
        """
        first, now = day_or_today(date), dt.datetime.now(dt.UTC).replace(second=0, microsecond=0)
        if _moment(first, after) >= _moment(first, before):
            raise ToolError(f"after ({after}) has to be earlier than before ({before}).")
        busy = [each for each in events(CalendarFile(file), first, days) if each.busy and each.end > each.start]
        lines = []
        for day in (first + offset * _DAY for offset in range(days)):
            start, end = (instant(_moment(day, each), zone) for each in (after, before))
            gaps = _gaps(busy, now if start < now < instant(day + _DAY, zone) else start, end)
            if free := [_hours(*gap, zone) for gap in gaps if gap[1] - gap[0] >= dt.timedelta(minutes=minutes)]:
                lines.append(f"Free on {day_name(day)}: {', '.join(free)}.")
        return "\n".join(lines) or f"There are no {minutes} free minutes {_period(first, days)}, {after} to {before}."

    @tool(simulate=added)
    def add_event(
        title: Annotated[str, Field(min_length=1, max_length=200)],
        date: Day,
        time: Time | None = None,
        minutes: Minutes = 60,
        location: Annotated[str, Field(max_length=200)] = "",
    ) -> str:
        """Add an event to the calendar.

        Args:
            title: What it is.
            date: As YYYY-MM-DD.
            time: When it starts, as HH:MM. Leave out for all day.
            minutes: How long it lasts.
            location: Where it is.
        """
        if not one_line(title) or any(each < " " for each in one_line(title + location)):
            raise ToolError("The title and the location have to be plain text, and the title cannot be empty.")
        start, end = span(date, time, minutes)
        with editing(file, or_new=True) as source:
            clash = next((e for e in source.between(instant(start, zone), instant(end, zone), zone) if e.busy), None)
            source.add(one_line(title), start, end, one_line(location))
        return added(title, date, time, minutes) + (f' It overlaps "{one_line(clash.title, 200)}".' if clash else "")

    @tool(simulate=_cancelled)
    def cancel_event(title: str, date: Day, time: Time | None = None, whole_series: bool = False) -> str:
        """Cancel an event in the calendar.

        Args:
            title: Its exact title.
            date: As YYYY-MM-DD.
            time: When it starts, as HH:MM, if two have that title.
            whole_series: True to cancel every repeat of it too.
        """
        day = _day(date)
        with editing(file) as source:
            that_day = events(source, day, 1)
            named = [each for each in that_day if each.title.casefold() == one_line(title).casefold()]
            chosen = [each for each in named if time is None or each.start == instant(_moment(day, time), zone)]
            if len(chosen) != 1:
                problem = "More than one event matches, so give the time." if chosen else "No event matches."
                others = "".join(f"\n{_listed(each, zone)}" for each in chosen or that_day)
                raise ToolError(f"Nothing was cancelled. {problem}{others}")
            source.cancel(chosen[0], whole_series)
        return _cancelled(chosen[0].title, date, whole_series)

    return Toolset("calendar", [list_events, find_free_time, add_event, cancel_event])


def _cancelled(title: str, date: str, whole_series: bool) -> str:
    return f'Cancelled "{title}" on {day_name(_day(date))}{", and every repeat of it" if whole_series else ""}.'


def _day(date: str) -> dt.date:
    try:
        return dt.date.fromisoformat(date)
    except ValueError:
        raise ToolError(f"{date} is not a date. Write it as YYYY-MM-DD.") from None


def _moment(day: dt.date, time: str) -> dt.datetime:
    hour, minute = time.split(":")
    return dt.datetime.combine(day, dt.time(int(hour), int(minute)))


def _gaps(busy: list[Occurrence], start: dt.datetime, end: dt.datetime) -> list[tuple[dt.datetime, dt.datetime]]:
    gaps = []
    for each in busy:
        if start < each.start < end:
            gaps.append((start, each.start))
        if each.start < end:
            start = max(start, each.end)
    return [*gaps, (start, end)]


def _period(first: dt.date, days: int) -> str:
    return f"on {day_name(first)}" if days == 1 else f"from {day_name(first)} to {day_name(first + (days - 1) * _DAY)}"


def _hours(start: dt.datetime, end: dt.datetime, zone: dt.tzinfo | None) -> str:
    return f"{start.astimezone(zone):%H:%M} to {end.astimezone(zone):%H:%M}"


def _when(start: dt.datetime, end: dt.datetime, all_day: bool, zone: dt.tzinfo | None) -> str:
    first, last = start.astimezone(zone), end.astimezone(zone)
    if all_day:
        until = f" to {day_name(last.date() - _DAY)}" if last.date() - _DAY > first.date() else ""
        return f"{day_name(first.date())}{until}, all day"
    if first.date() == last.date():
        return f"{day_name(first.date())}, {_hours(start, end, zone)}"
    return f"{day_name(first.date())}, {first:%H:%M} to {day_name(last.date())}, {last:%H:%M}"


def _listed(event: Occurrence, zone: dt.tzinfo | None) -> str:
    place = f" (at {one_line(event.location, 100)})" if event.location else ""
    return f"{_when(event.start, event.end, event.all_day, zone)}: {event.title}{place}"
