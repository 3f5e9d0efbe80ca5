from datetime import UTC, datetime

import pytest

from honed.core.errors import InputError
from honed.tools.builtin import clock
from honed.tools.errors import ToolError


def test_the_time_comes_with_its_date_weekday_and_zone(call, monkeypatch):
    class Stopped(datetime):
        @classmethod
        def now(cls, tz):
            return datetime(2031, 7, 6, 20, 30, tzinfo=UTC)

    monkeypatch.setattr("honed.tools.builtin.times.datetime", Stopped)
    tokyo = clock("Asia/Tokyo")
    assert call(tokyo, "current_time") == "It is Monday 2031-07-07, 05:30 in Asia/Tokyo (UTC+09:00)."
    assert call(tokyo, "current_time", timezone="new york") == (
        "It is Sunday 2031-07-06, 16:30 in America/New_York (UTC-04:00)."
    )
    assert "2031-07-0" in call(clock(), "current_time")


@pytest.mark.parametrize("name", ["Mars/Olympus", "GMT+2", "../UTC", "Europe"])
def test_an_unknown_zone_is_refused(call, name):
    with pytest.raises(ToolError, match="no time zone"):
        call(clock(), "current_time", timezone=name)
    with pytest.raises(InputError, match="no time zone"):
        clock(name)
