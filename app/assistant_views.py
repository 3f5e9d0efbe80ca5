"""How an assistant's replies, routes and memory look to a person."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table

from honed.app import agent_views, document_views
from honed.app.agent_views import moment, one_line
from honed.app.terminal import printable
from honed.signatures.actions import Approval

if TYPE_CHECKING:
    from honed.evaluation.assisting import OnRoute
    from honed.signatures.conversing import Draft, Escalation, Fact


def details(outputs: Mapping[str, Any], *, approvals: bool = True) -> list[str]:
    """What follows the answer: its sources, what waits, and how it came about."""
    lines = document_views.sources(outputs.get("citations") or ())
    for each in (outputs.get("approvals") or ()) if approvals else ():
        lines.append(agent_views.approval(Approval.model_validate(each), in_full=False))
    about = [outputs["route"], *(f"guard: {each}" for each in outputs["guards"])]
    about += [f"escalation {outputs['escalation']}"] if outputs.get("escalation") else []
    about += [f"draft {outputs['draft']}"] if outputs.get("draft") else []
    lines += [f"  Since your last message, a person replied: {each}" for each in outputs.get("sent") or ()]
    return [*lines, f"  ({', '.join(about)})"]


def routes(found: Mapping[str, "OnRoute"]) -> Table:
    table = Table("route", "rows", "reached it", "score", "the others went to", box=box.SIMPLE_HEAD)
    for name, each in found.items():
        went = ", ".join(f"{route} {count}" for route, count in each.went.items())
        table.add_row(printable(name), str(each.rows), f"{each.reached:.0f}%", f"{each.score:.1f}", printable(went))
    return table


def escalation(each: "Escalation") -> str:
    whose = one_line(each.user or "an unnamed user") + (f" of {one_line(each.tenant)}" if each.tenant else "")
    where = f", conversation {one_line(each.conversation)}" if each.conversation else ""
    first = f"{each.id}  {moment(each.time)}  {whose}, with {each.assistant}{where}: {one_line(each.intent)}"
    return "\n".join([first, *(f"  {line}" for line in each.summary.splitlines())])


def draft(each: "Draft") -> str:
    """The draft's lines are marked, so that none can pose as a part of this view."""
    first = f"{each.id}  {moment(each.time)}  {one_line(each.user or 'an unnamed user')}: {one_line(each.intent)}"
    sources = document_views.sources([quote.model_dump() for quote in each.citations])
    said = (f"  | {agent_views.visible(line)}" for line in each.answer.splitlines())
    return "\n".join([first, f"  > {one_line(each.message, 1000)}", *said, *sources])


def remembered(user: str, facts: Sequence["Fact"], conversations: Sequence[Mapping[str, Any]]) -> str:
    lines = [f"Facts about {one_line(user)}:" if facts else f"No facts are kept about {one_line(user)}."]
    for each in facts:
        lasts = f"until {each.expires:%Y-%m-%d}" if each.expires else "for good"
        lines.append(f"  {each.id}  {one_line(str(each), 300)}  ({each.kind}, from {each.time:%Y-%m-%d}, {lasts})")
    lines.append("Conversations:" if conversations else "No conversation is kept.")
    for held in conversations:
        messages = held["messages"]
        about = f"{len(messages)} messages, the last at {moment(messages[-1]['time'])}" if messages else "empty"
        lines.append(f"  {one_line(held['id'])}  with {held['assistant']}: {about}")
    return "\n".join(lines)
