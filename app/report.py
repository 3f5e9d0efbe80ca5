"""The command that writes a report, and the floor under `honed eval`'s score."""

import math
from pathlib import Path
from typing import Annotated

import typer

from honed.app.browser import browse
from honed.app.options import AsJson, Trust

commands = typer.Typer()


@commands.command()
def report(
    ref: Annotated[
        str, typer.Argument(help="NAME (the champion, or else the candidate), NAME@alias, NAME/3 or a folder.")
    ],
    data: Annotated[
        Path | None, typer.Argument(help="A labelled file to score, in the place of the test rows.")
    ] = None,
    file: Annotated[Path | None, typer.Option("--out", help="Where to write the page.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser. With --json it is not opened.")] = True,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page with a version's scores, changes, confusions, slices and failures."""
    from honed.app.terminal import session
    from honed.experiments.report.writing import write_report

    with session(as_json) as out:
        written = write_report(ref, data, file, trust=trust)
        notes = (f"Note: {each}" for each in written.notes)
        out.result(written, *notes, f"Wrote the report on {written.ref} to {written.file}")
        if browser and not as_json:
            browse(str(written.file.resolve()))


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
