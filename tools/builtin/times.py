"""`clock`, and the time zones and dates that other tools share with it."""

from datetime import UTC, date, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from honed.core.errors import HonedError, InputError
from honed.tools.declare import tool
from honed.tools.errors import ToolError
from honed.tools.toolset import Toolset

# Not strftime's, which follow the process's locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def clock(timezone: str | None = None) -> Toolset:
    """The tool `current_time`, which answers in `timezone` unless asked for another. By default, the machine's."""
    usual = zone_named(timezone, InputError)

    @tool(effect="read")
    def current_time(timezone: str | None = None) -> str:
        """Get today's date and the time now.

        Args:
            timezone: Such as Europe/Paris. Leave out for local time.
        """
        zone = zone_named(timezone, ToolError) or usual
        now = datetime.now(UTC).astimezone(zone)
        return f"It is {day_name(now.date())}, {now:%H:%M} in {zone or now.tzname()} (UTC{now.isoformat()[-6:]})."

    return Toolset("clock", [current_time])


def zone_named(name: str | None, error: type[HonedError]) -> tzinfo | None:
    """The zone with this name or city, in any case. None stands for the machine's, as it does for `astimezone`."""
    wanted = (name or "").strip().replace(" ", "_").lower()
    if wanted in ("", "local"):
        return None
    known = _zone_names()
    # Etc/GMT+2 is two hours behind UTC, which is not what anyone means by GMT+2.
    cities = (each for each in known if each.lower().endswith(f"/{wanted}") and not each.startswith("Etc/"))
    if found := next((each for each in known if each.lower() == wanted), None) or next(cities, None):
        return ZoneInfo(found)
    raise error(f'There is no time zone "{name}". Use a name such as Europe/Paris or America/New_York.')


def day_name(day: date) -> str:
    return f"{_WEEKDAYS[day.weekday()]} {day.isoformat()}"


@cache
def _zone_names() -> list[str]:
    return sorted(available_timezones(), key=lambda name: (name.count("/"), name))
