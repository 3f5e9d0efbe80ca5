"""The command that checks a metric against people."""

import getpass
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from honed.app.options import AsJson, Ref, Trust

if TYPE_CHECKING:
    from honed.app.terminal import Output as Terminal
    from honed.experiments.grades import Output
    from honed.experiments.grading import Grading, Report

commands = typer.Typer()


@commands.command()
def grade(
    ref: Ref,
    data: Annotated[Path | None, typer.Argument(help="A labelled file. By default, the version's test rows.")] = None,
    grader: Annotated[str | None, typer.Option(help="Who is grading. By default, your login.")] = None,
    sheet: Annotated[Path | None, typer.Option(help="Write a sheet to fill in, or read it if it exists.")] = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Grade about 30 outputs, and see how well the metric agrees with you and other graders."""
    from honed.app.terminal import session
    from honed.experiments.grading import Grading

    with session(as_json) as out:
        grading, advice = Grading(ref, getpass.getuser() if grader is None else grader, trust), []
        outputs = grading.read_sheet(sheet) if sheet and sheet.exists() else grading.outputs(data)
        if sheet and not sheet.exists():
            grading.write_sheet(sheet, outputs)
            advice = [f'Wrote {sheet}. Put right, partly or wrong under "grade", and run this command again.']
        elif not (sheet or as_json):
            with suppress(EOFError, KeyboardInterrupt):
                _ask(grading, outputs, out)
        report = grading.report(outputs)
        out.result(report, *_lines(report), *advice)


def _ask(grading: "Grading", outputs: list["Output"], out: "Terminal") -> None:
    """Each grade is stored as it is given."""
    from rich.text import Text

    from honed.experiments.grading import grade_in

    done = grading.grades()
    for number, output in ((at, each) for at, each in enumerate(outputs, start=1) if each.id not in done):
        out.show(Text(f"\n{number} of {len(outputs)}", "bold"))
        for heading, text in (("Message", output.message), ("Reference", output.reference), ("Reply", output.reply)):
            # Indented, so that no text can pose as a heading.
            out.show(Text(heading, "cyan"), "\n".join(f"  {line}" for line in text.splitlines()))
        typed = ""
        while not (grade_in(typed) or typed in ("s", "q")):
            typed = out.ask("Right, partly right or wrong? [r/p/w, s to skip, q to stop] ").strip().casefold()
        if typed == "q":
            return
        if given := grade_in(typed):
            grading.give(output, given)


def _lines(report: "Report") -> list[str]:
    rest = " Run this command again to go on." * (0 < report.graded < report.outputs)
    lines = [f"\n{report.grader} has graded {report.graded} of {report.outputs} outputs.{rest}"]
    for each in (*report.with_metric, *report.between_graders):
        lines.append(f"{' and '.join(each.between)}: {each}.{' That is weak.' * each.weak}")
    if any(each.weak for each in report.with_metric):
        lines.append("Every verdict by this metric will say so. Try a key_facts column, or a judge with your rubric.")
    return lines
