"""A calendar file, and a made-up railway whose bookings are lines in a text file."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

import honed
from honed.tools.builtin import calendar

TRAINS = {
    "TR-101": ("Lyon", "07:00", 89),
    "TR-102": ("Lyon", "11:30", 54),
    "TR-103": ("Lyon", "17:00", 72),
    "TR-201": ("Lille", "08:15", 41),
    "TR-202": ("Lille", "14:45", 29),
    "TR-301": ("Nantes", "09:10", 63),
    "TR-302": ("Nantes", "16:20", 48),
}

Train = Annotated[str, Field(pattern=r"^TR-\d{3}$")]

diary = calendar("diary.ics", "Europe/Paris").only("list_events")
[_add_event] = calendar("diary.ics", "Europe/Paris").only("add_event").tools()


def runs(train: str) -> bool | str:
    return train in TRAINS or "There is no such train."


@honed.tool(effect="read")
def find_trains(city: Literal["Lyon", "Lille", "Nantes"]) -> str:
    """List the daily trains to a city, with their times and fares."""
    found = (f"{train} at {time} for {fare} euros" for train, (to, time, fare) in TRAINS.items() if to == city)
    return f"Trains to {city}: {', '.join(found)}."


@honed.tool(approval="caller", allow=runs)
def book_train(train: Train, date: str) -> str:
    """Book a seat on a train.

    Args:
        train: Its number.
        date: As YYYY-MM-DD.
    """
    city, time, fare = TRAINS[train]
    receipt = f"Booked {train} to {city} on {date} at {time}, for {fare} euros."
    with (Path(__file__).parent / "bookings.txt").open("a") as bookings:
        print(receipt, file=bookings)
    return receipt


@honed.tool(approval="auto", allow=runs)
def add_journey(train: Train, date: str) -> str:
    """Put a train journey in the calendar.

    Args:
        train: Its number.
        date: As YYYY-MM-DD.
    """
    city, time, _ = TRAINS[train]
    return _add_event.source(title=f"{train} to {city}", date=date, time=time, minutes=120)
