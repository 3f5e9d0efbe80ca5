"""The command that writes a report."""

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
