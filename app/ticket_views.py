"""How the proposals for a sheet of tickets look to a person."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from honed.experiments.tickets.project import Started

_LISTED = 8
_KINDS = {
    "supported": "rest on a page",
    "partly supported": "rest on a page in part, and only that part is scored",
    "contradicted": "are contradicted by a page, and are not scored as answers",
    "unsupported": "are on no page, and are not scored as answers",
    "tool call": "could be a tool's call",
    "action": "say that something was done or looked up, and go to a person",
    "handed over": "were handed over, and go to a person",
    "small talk": "are small talk",
    "no reply": "are missing or say nothing",
}


def started(result: "Started") -> str:
    return "\n".join(_lines(result))


def _lines(result: "Started") -> Iterator[str]:
    yield from result.notes
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in result.left_out.items())
    aside = f" (left out: {left_out})" if left_out else ""
    yield f"Tickets: {result.rows:,}{aside}. Pages: {result.documents:,}. Replies:"
    yield from (f"{result.kinds[kind]:>6,}  {said}" for kind, said in _KINDS.items() if kind in result.kinds)
    routes = ", ".join(f"{count} to {to}" for to, count in Counter(each.to for each in result.routes).most_common())
    yield f"Groups proposed in {result.experiment}: {routes}."
    if canned := [each.label for each in result.routes if each.template]:
        yield f"These nearly always got one reply, and have a template there to approve: {', '.join(canned[:_LISTED])}."
    if result.actions:
        yield "A tool could take these over (--tools FILE):"
        yield from (f'{each.rows:>6,}  {each.verb}: "{each.example[:100]}"' for each in result.actions[:_LISTED])
        if rest := result.actions[_LISTED:]:
            yield f"{sum(each.rows for each in rest):>6,}  others: {', '.join(each.verb for each in rest[:20])}"
    yield f"The rows in {result.sheet} are model-labelled, the least certain first."
    yield 'Mend or delete each that you read, and clear its "labelled_by". A compile also works with no review.'
    yield f"Next: honed compile {shlex.quote(str(result.experiment))}"
