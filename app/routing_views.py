"""How a router's confusions and doubtful labels look to a person."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from honed.app.agent_views import one_line

if TYPE_CHECKING:
    from honed.evaluation.routing import Routing, Suspect

_SHOWN = 5


def routing(found: "Routing") -> RenderableType:
    percentages = {
        "in scope {:.1f}": found.in_scope,
        "{:.1f}% of those turned away": found.turned_away or None,
        "out-of-scope recall {:.1f}": found.out_of_scope_recall,
        "{:.1f}% sent to a model": found.asked_a_model or None,
    }
    figures = [words.format(value) for words, value in percentages.items() if value is not None]
    scores = Text(", ".join([*figures, f"calibration error {found.calibration_error:.3f}"]))
    table = Table("labelled", "routed to", "rows", "such as", box=box.SIMPLE_HEAD)
    for each in found.confusions[:_SHOWN]:
        table.add_row(*map(_cell, (each.label, each.routed_to, str(each.rows), each.example)))
    return Group(scores, table) if found.confusions else scores


def suspects(found: Sequence["Suspect"]) -> RenderableType:
    table = Table("row", "text", "labelled", "likelier", box=box.SIMPLE_HEAD)
    for each in found[:_SHOWN]:
        origin = each.origin.replace("\\", "/").rpartition("/")[2]
        table.add_row(*map(_cell, (origin, each.text, each.label, f"{each.likelier} ({each.chance:.2f})")))
    count = "1 label is" if len(found) == 1 else f"{len(found)} labels are"
    rest = " --json lists them all." * (len(found) > _SHOWN)
    return Group(Text(f"{count} worth checking in train and dev.{rest}"), table) if found else Group()


def _cell(text: str) -> Text:
    return Text(one_line(text, 80), overflow="fold")
