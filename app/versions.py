"""The commands for registered versions."""

from pathlib import Path
from typing import Annotated

import typer

from honed.app.options import AsJson, Ref, Trust

commands = typer.Typer()


@commands.command()
def promote(
    name: Annotated[str, typer.Argument(help="NAME (its candidate), NAME@alias or NAME/3.")],
    force: Annotated[bool, typer.Option("--force", help="Skip the comparison. Needs --reason.")] = False,
    reason: Annotated[str, typer.Option(help="Why it is forced. Recorded on the version.")] = "",
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Make a version the champion, if it beats the present one. Exits with 1 if it does not."""
    from honed.app import views
    from honed.app.terminal import session
    from honed.experiments import gate

    with session(as_json) as out:
        decision = gate.promote(name, force=reason if force else None, trust=trust)
        out.result(decision, views.decided(decision))
    if not decision.promoted and decision.version != decision.previous:
        raise typer.Exit(1)


@commands.command()
def rollback(
    name: Annotated[str, typer.Argument(help="The name in the registry.")],
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Make the previous champion the champion again."""
    from honed.app import views
    from honed.app.terminal import session
    from honed.experiments import gate

    with session(as_json) as out:
        decision = gate.rollback(name, trust=trust)
        out.result(decision, views.decided(decision))


@commands.command()
def diff(first: Ref, second: Ref, as_json: AsJson = False) -> None:
    """Show how two versions differ in prompts, demos, knobs and scores."""
    from honed.app import views
    from honed.app.terminal import session
    from honed.experiments.comparing import diff as compare

    with session(as_json) as out:
        difference = compare(first, second)
        out.result(difference, views.differences(difference))


@commands.command()
def export(ref: Ref, folder: Annotated[Path, typer.Argument(help="A new folder.")], as_json: AsJson = False) -> None:
    """Copy a version and its index to a folder that loads anywhere, without MLflow."""
    from honed.app.terminal import session
    from honed.experiments.references import open_bundle

    with session(as_json) as out:
        open_bundle(ref).export(folder)
        out.result({"folder": folder}, f"Exported {ref} to {folder}. Load it with honed.load({str(folder)!r}).")


@commands.command()
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on 127.0.0.1.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Open MLflow's interface on this project's runs, versions, prompts and traces."""
    from honed.app.terminal import session
    from honed.app.ui import open_ui

    with session(as_json=False) as out:
        open_ui(port, browser, out)
