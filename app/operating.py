"""The commands for a program in service: reviewing its turns, and its figures."""

import getpass
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from honed.app.options import AsJson, Trust

if TYPE_CHECKING:
    from honed.app.terminal import Output
    from honed.experiments.operating.reviewing import Review, Verdict
    from honed.memory.turns import KeptTurn

commands = typer.Typer()

Name = Annotated[str, typer.Argument(help="The program's name, or a bundle folder.")]


@commands.command()
def review(
    name: Name,
    accept: Annotated[list[str] | None, typer.Option(metavar="ID", help="Make a row of this turn.")] = None,
    correct: Annotated[str | None, typer.Option(metavar="TEXT", help="With --accept: the right answer.")] = None,
    regression: Annotated[bool, typer.Option("--regression", help="With --accept: it must pass from now on.")] = False,
    dismiss: Annotated[list[str] | None, typer.Option(metavar="ID", help="Make no row, or take one back.")] = None,
    sheet: Annotated[Path | None, typer.Option(help="Write a sheet to fill in, or read it if it exists.")] = None,
    export: Annotated[Path | None, typer.Option(help="Write the accepted rows and their origins to this file.")] = None,
    ask: Annotated[
        bool | None, typer.Option("--ask/--list", help="Go through the queue, as in a terminal, or only list it.")
    ] = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Turn thumbs-down, failed and sampled turns into rows for the next compile."""
    from honed.app import operating_views
    from honed.app.terminal import session
    from honed.core.errors import InputError
    from honed.experiments.operating.reviewing import Review, Verdict

    watched = sys.stdin.isatty() and sys.stdout.isatty()
    with session(as_json) as out:
        if (correct is not None and len(accept or ()) != 1) or (regression and not accept):
            raise InputError("--correct goes with one --accept ID, and --regression with one or more.")
        if sum(map(bool, (accept or dismiss, sheet, export))) > 1:
            raise InputError("Give only one of --sheet, --export, and --accept or --dismiss.")
        work, done = Review(name, getpass.getuser(), trust), Counter[str]()
        if export:
            if export.exists():
                raise InputError(f"{export} already exists. Choose another file, or delete it.")
            count = work.export(export)
            return out.result({"file": export, "rows": count}, f"Wrote {export}. Accepted rows: {count}.")
        if sheet and not sheet.exists():
            count = work.write_sheet(sheet)
            advice = (
                f'Wrote {sheet}. Fill in "correction" and "decision" (train, regression, dismiss), and run this again.'
            )
            return out.result({"file": sheet, "rows": count}, advice if count else "Nothing is waiting.")
        if sheet:
            done = work.read_sheet(sheet)
        elif accept or dismiss:
            verdicts = [
                Verdict(work.turn(each), "regression" if regression else "train", correct) for each in accept or ()
            ]
            done = work.decide([*verdicts, *(Verdict(work.turn(each), "dismissed") for each in dismiss or ())])
        elif not as_json and (watched if ask is None else ask):
            with suppress(EOFError, KeyboardInterrupt):
                _go_through(work, out, done)
        else:
            return out.result(
                {"name": work.name, "waiting": (queue := work.queue())}, operating_views.queue(name, queue)
            )
        counts = {state: done[state] for state in ("train", "regression", "dismissed")} | {"waiting": len(work.queue())}
        again = [f"For a new sheet, delete {sheet} or choose another name."] if sheet and counts["waiting"] else []
        return out.result(counts, operating_views.reviewed(counts), *again)


@commands.command()
def monitor(
    name: Name,
    since: Annotated[str, typer.Option(help="How far back, such as 30m, 24h or 7d.")] = "24h",
    as_json: AsJson = False,
) -> None:
    """Report a served program's errors, speed, cost, escalations, guard hits, feedback and drift."""
    from honed.app import operating_views
    from honed.app.terminal import session
    from honed.experiments.operating.monitoring import report
    from honed.experiments.operating.reviewing import served_name

    with session(as_json) as out:
        found = report(served_name(name), since)
        out.result(found, operating_views.monitored(found))


def _go_through(work: "Review", out: "Output", done: Counter[str]) -> None:
    """Each decision is stored as it is made."""
    from honed.app import operating_views
    from honed.core.errors import InputError

    for number, turn in enumerate(queue := work.queue(), start=1):
        out.show(operating_views.turn(turn, number, len(queue)))
        while True:
            try:
                done.update(work.decide(_asked(work, turn, out)))
                break
            except InputError as error:
                out.show(f"Not accepted: {error}")


def _asked(work: "Review", turn: "KeptTurn", out: "Output") -> list["Verdict"]:
    from honed.experiments.operating.reviewing import UNCHANGED, Verdict

    offered = {
        "a accept": turn.inputs and not turn.error and turn.rating != "down",
        "c correct": turn.inputs,
        "t take their correction": turn.inputs and turn.correction,
        "k keep the answer": turn.inputs and not turn.error and turn.rating == "down",
    }
    choices, typed = [*(each for each, can in offered.items() if can), "d dismiss", "s skip", "q stop"], ""
    while typed not in [each[0] for each in choices]:
        typed = out.ask(f"[{', '.join(choices)}] ").strip().casefold()[:1]
    if typed == "q":
        raise EOFError
    if typed in "ds":
        return [Verdict(turn, "dismissed")] * (typed == "d")
    given = {"a": None, "t": turn.correction, "k": UNCHANGED}
    correction = given[typed] if typed in given else out.ask(f"Type {work.labeller.wanted}: ")
    work.decided(Verdict(turn, "train", correction))
    strict = out.ask("For training, or as a regression case that must pass? [T/r] ").strip().casefold().startswith("r")
    return [Verdict(turn, "regression" if strict else "train", correction)]
