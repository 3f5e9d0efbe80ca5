from concurrent.futures import ThreadPoolExecutor

import pytest

from honed.tools.builtin import calendar
from honed.tools.errors import ToolError

WORK = """BEGIN:VCALENDAR
VERSION:2.0
X-KEPT;odd="a,b":as\\, written
BEGIN:VEVENT
UID:1
SUMMARY:Stand-up
DTSTART;TZID=America/New_York:20310303T090000
DURATION:PT30M
RRULE:FREQ=WEEKLY
BEGIN:VALARM
TRIGGER:-PT5M
END:VALARM
END:VEVENT
BEGIN:VEVENT
UID:1
SUMMARY:Stand-up
RECURRENCE-ID;TZID=America/New_York:20310317T090000
DTSTART:20310318T100000Z
DTEND:20310318T103000Z
STATUS:CONFIRMED
END:VEVENT
BEGIN:VEVENT
UID:2
SUMMARY:Fair
DTSTART;VALUE=DATE:20310305
DTEND;VALUE=DATE:20310307
END:VEVENT
BEGIN:VEVENT
UID:3
SUMMARY:Lunch
LOCATION:Café
DTSTART:20310303T120000
DTEND:20310303T130000
END:VEVENT
BEGIN:VEVENT
UID:4
SUMMARY:Pay day
DTSTART;VALUE=DATE:20310303
TRANSP:TRANSPARENT
END:VEVENT
END:VCALENDAR
""".replace("\n", "\r\n").encode()


@pytest.fixture
def file(project):
    (project / "work.ics").write_bytes(WORK)
    return project / "work.ics"


@pytest.fixture
def work(file):
    return calendar(file, "Europe/Paris")


def test_events_are_listed_in_the_calendars_zone(call, work):
    assert call(work, "list_events", date="2031-03-03", days=16).splitlines() == [
        "Monday 2031-03-03, all day: Pay day",
        "Monday 2031-03-03, 12:00 to 13:00: Lunch (at Café)",
        "Monday 2031-03-03, 15:00 to 15:30: Stand-up",
        "Wednesday 2031-03-05 to Thursday 2031-03-06, all day: Fair",
        "Monday 2031-03-10, 14:00 to 14:30: Stand-up",
        "Tuesday 2031-03-18, 11:00 to 11:30: Stand-up",
    ]
    assert call(work, "list_events", date="2031-03-07") == "There are no events on Friday 2031-03-07."


def test_free_time_is_what_busy_events_leave(call, work):
    assert call(work, "find_free_time", date="2031-03-03", days=4, minutes=120).splitlines() == [
        "Free on Monday 2031-03-03: 09:00 to 12:00, 13:00 to 15:00.",
        "Free on Tuesday 2031-03-04: 09:00 to 17:00.",
    ]
    assert "no 180 free minutes" in call(
        work, "find_free_time", date="2031-03-30", minutes=180, after="1:00", before="4:00"
    )


def test_adding_an_event_changes_no_other_byte(call, work, file):
    title = "Review; a, b\nEND:VEVENT"
    assert call(work, "add_event", title=title, date="2031-03-03", time="12:30").endswith('13:30. It overlaps "Lunch".')
    assert file.read_bytes().startswith(WORK.removesuffix(b"END:VCALENDAR\r\n"))
    assert "12:30 to 13:30: Review; a, b END:VEVENT" in call(work, "list_events", date="2031-03-03")


def test_only_adding_creates_the_file_and_no_event_is_lost_to_another(call, project):
    new = calendar("new.ics")
    for name, more in (("list_events", {}), ("cancel_event", {"title": "A"})):
        with pytest.raises(ToolError, match="no calendar file"):
            call(new, name, date="2031-03-03", **more)
    assert not list(project.iterdir())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: call(new, "add_event", title=f"E{n}", date="2031-03-03"), range(8)))
    assert call(new, "list_events", date="2031-03-03").count("all day") == 8


@pytest.mark.parametrize(
    ("arguments", "left"),
    [({"date": "2031-03-10"}, 4), ({"date": "2031-03-18"}, 4), ({"date": "2031-03-18", "whole_series": True}, 0)],
)
def test_one_repeat_or_the_whole_series_is_cancelled(call, work, file, arguments, left):
    call(work, "cancel_event", title="stand-up", **arguments)
    listed = call(work, "list_events", date="2031-03-01", days=31)
    assert listed.count("Stand-up") == left and arguments["date"] not in listed and "Lunch" in listed
    assert set(WORK.splitlines()) - set(file.read_bytes().splitlines()) <= {b"STATUS:CONFIRMED"}


@pytest.mark.parametrize("start", [":20310303T230000Z", ":20310303T090000", ";VALUE=DATE:20310303"])
@pytest.mark.parametrize("header", ["", "X-WR-TIMEZONE:Asia/Tokyo\n"])
@pytest.mark.parametrize("uid", ["", "UID:1\n"])
def test_a_repeat_is_cancelled_however_its_start_is_written(call, work, file, start, header, uid):
    event = f"BEGIN:VEVENT\n{uid}SUMMARY:Run\nDTSTART{start}\nRRULE:FREQ=DAILY\nEND:VEVENT\n"
    file.write_text(f"BEGIN:VCALENDAR\n{header}{event}END:VCALENDAR")
    call(work, "cancel_event", title="Run", date="2031-03-06")
    listed = call(work, "list_events", date="2031-03-05", days=3)
    assert listed.count("Run") == 2 and "03-06" not in listed and b"\r" not in file.read_bytes()


def test_an_unclear_request_changes_nothing(call, work, file):
    call(work, "add_event", title="Lunch", date="2031-03-03", time="14:00")
    before = file.read_bytes()
    for name, arguments, problem in [
        ("cancel_event", {"date": "2031-03-03"}, "give the time"),
        ("cancel_event", {"date": "2031-03-05"}, "No event matches.\n.*Fair"),
        ("add_event", {"date": "2031-02-30"}, "not a date"),
        ("add_event", {"date": "2031-03-30", "time": "02:30"}, "clocks go forward"),
    ]:
        with pytest.raises(ToolError, match=problem):
            call(work, name, title="Lunch", **arguments)
    assert file.read_bytes() == before
    call(work, "cancel_event", title="Lunch", date="2031-03-03", time="12:00")
    assert "12:00" not in call(work, "list_events", date="2031-03-03")


def test_a_byte_order_mark_and_a_fold_inside_a_character_are_read(call, work, file):
    file.write_bytes(b"\xef\xbb\xbf" + WORK.replace(b"\xc3\xa9", b"\xc3\r\n \xa9"))
    assert "Café" in call(work, "list_events", date="2031-03-03")


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (b"END:VCALENDAR", b"", "do not match"),
        (b"\xc3\xa9", b"\xe9", "UTF-8"),
        (b"America/New_York", b"Nowhere", "unknown time zone"),
        (b"20310303T120000", b"noon", '"Lunch" has a malformed DTSTART'),
        (b"WEEKLY", b"SECONDLY", "by the minute"),
        (WORK, b"Subject,Start\n", "cannot be read"),
    ],
)
def test_a_broken_file_is_neither_misread_nor_written(call, work, file, old, new, problem):
    file.write_bytes(broken := WORK.replace(old, new))
    for name, more in (("list_events", {}), ("add_event", {"title": "A"})):
        with pytest.raises(ToolError, match=problem):
            call(work, name, date="2031-03-03", **more)
    assert file.read_bytes() == broken
