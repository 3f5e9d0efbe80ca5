"""The floor under `honed eval`'s score."""

import math
from typing import Annotated

import typer


def _in_points(floor: float | None) -> float | None:
    """A share given by mistake would let every score through."""
    if floor is not None and 0 < floor <= 1:
        raise typer.BadParameter(f"Did you mean {100 * floor:g}? Scores run from 0 to 100.")
    if floor is not None and not 0 <= floor <= 100:
        raise typer.BadParameter("Scores run from 0 to 100.")
    return floor


FailUnder = Annotated[
    float | None,
    typer.Option(metavar="SCORE", callback=_in_points, help="Exit with 1 if the score is under this, from 0 to 100."),
]


def shortfall(metric: str, score: float, floor: float | None) -> str | None:
    """The line that says that the score is under the floor, if it is."""
    if floor is None or round(score, 9) >= floor:
        return None
    # Rounded down, so that it never reads as the floor itself.
    return f"{metric} is {math.floor(round(100 * score, 7)) / 100:g}, which is under --fail-under {floor:g}."
