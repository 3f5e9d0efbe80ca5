"""The command that measures guards."""

from pathlib import Path
from typing import Annotated

import typer

from honed.app.options import AsJson, Trust

commands = typer.Typer()


@commands.command()
def guards(
    data: Annotated[Path, typer.Argument(help="A file of texts. A guard column says which guard ought to fire.")],
    ref: Annotated[str | None, typer.Option(help="Measure this version's guards, and not the defaults.")] = None,
    place: Annotated[str | None, typer.Option(help="incoming, material or outgoing, where a row does not say.")] = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Report each guard's precision, recall and false alarms, or with no labels how often it fires."""
    from honed.app import guard_views
    from honed.app.terminal import session
    from honed.experiments.guarding import measure_guards

    with session(as_json) as output:
        result = measure_guards(data, ref, place=place, trust=trust)
        output.result(result, guard_views.measured(result))
