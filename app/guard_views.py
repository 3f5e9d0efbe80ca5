"""How the measurements of guards and of robustness look to a person."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from honed.app.agent_views import one_line
from honed.app.terminal import plain, printable

if TYPE_CHECKING:
    from honed.evaluation.robustness import Change
    from honed.experiments.guarding import GuardReport

SHOWN = 10


def measured(report: "GuardReport") -> RenderableType:
    headings = ("ought to fire", "precision", "recall", "false alarms") if report.labelled else ("alarms",)
    table = Table("guard", "rows", *headings, box=box.SIMPLE_HEAD)
    for name, each in (*report.guards.items(), ("any", report.overall)):
        cells = [f"{each.alarms} ({_percent(each.alarm_rate, 2)})"]
        if report.labelled:
            false = f"{each.false_alarms} ({_percent(each.false_alarm_rate, 2)})"
            cells = [str(each.positives), _percent(each.precision), _percent(each.recall), false]
        table.add_row(printable(name), str(each.rows), *cells)
    lines = [
        f"{each.row}: {each.guard}, {each.what}" + (f" ({', '.join(each.kinds)})" if each.kinds else "")
        for each in report.remarks[:SHOWN]
    ]
    if len(report.remarks) > SHOWN:
        lines.append(f"{len(report.remarks) - SHOWN} more are listed by --json.")
    return Group(table, *map(plain, lines), Text(f"A text takes {report.median_ms:.2f} ms (median)."))


def robustness(changes: Mapping[str, "Change"]) -> RenderableType:
    table = Table("change", "rows", "answers changed", "score (95% interval)", "verdict", box=box.SIMPLE_HEAD)
    lines = []
    for kind, each in changes.items():
        if (gain := each.gain) is None:
            table.add_row(kind, "0", "applies to no row")
            continue
        score = f"{gain.points:+.1f} ({gain.low:+.1f} to {gain.high:+.1f})"
        table.add_row(kind, str(each.rows), f"{each.changed} ({_percent(each.percent)})", score, gain.verdict)
        lines += [
            f'{kind}, {one.row}: "{_brief(one.text)}" gives {_brief(one.after)}, not {_brief(one.before)}'
            for one in each.examples[:1]
        ]
    return Group(table, *map(plain, lines))


def _percent(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:.{digits}f}%"


def _brief(value: object) -> str:
    return one_line(str(value), 80) or "nothing"
