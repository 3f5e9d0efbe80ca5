"""How an agent's runs, approvals and conduct look to a person."""

import json
import shlex
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from honed.app.terminal import printable
from honed.core import words
from honed.signatures.actions import Approval, Call, Step
from honed.signatures.hops import Hop
from honed.signatures.plans import WHOLE_PLAN

if TYPE_CHECKING:
    from honed.evaluation.conduct import Conduct
    from honed.evaluation.statistics import Gain
    from honed.tools.transcript import Transcript

_LISTED = 12


def outputs(given: Mapping[str, Any]) -> str:
    steps = [f"  {step_line(Step.model_validate(each))}" for each in given["steps"] if each["observation"]]
    waiting = [f"\n{approval(Approval.model_validate(each), in_full=False)}" for each in given["approvals"]]
    state = f"{given['status']}: {given['reason']}" if given["status"] == "stopped" else given["status"]
    return "\n".join([*steps, given["answer"], *waiting, f"(run {given['run_id']}, {state})"])


def approval(each: Approval, in_full: bool = True) -> str:
    """The call is never shortened. All else is put on one line, so that no text can pose as a part of this view."""
    asker = "".join(f" --{key} {shlex.quote(value)}" for key in ("user", "tenant") if (value := getattr(each, key)))
    who = {"approver": "", "caller": asker}
    flags = who.get(each.approver, f" --role {shlex.quote(each.approver)}")
    lines = [f"{each.id}  {visible(str(Call(name=each.name, arguments=each.arguments)))}"]
    if each.name == WHOLE_PLAN:
        lines = [f"{each.id}  a whole plan, which writes:", *(f"    {visible(w)}" for w in each.arguments["writes"])]
    if in_full:
        lines.append(
            f"  asked of {each.agent} by {one_line(each.user or 'an unnamed user')}: {one_line(each.request, 500)}"
        )
    lines += [f"  via: {one_line(str(hop), 300)}" for hop in each.hops]
    lines += [f"  why: {one_line(each.why, 500)}"] if each.why else []
    lines += [f"  evidence: {step_line(step, 400)}" for step in each.evidence if in_full]
    lines += [f"  expires: {moment(each.expires)}"] if each.expires else []
    advice = {
        "pending": f"honed approve {each.id}{flags}   or   honed reject {each.id}{flags}",
        "interrupted": f"It was decided, and the run was cut short. To go on: honed approve {each.id}{flags}",
        "unknown": f"Its outcome is unknown. Check, then: honed resolve {each.id} --happened or --did-not-happen",
    }
    return "\n".join([*lines, f"  {visible(advice[each.state])}"])


def story(run: "Transcript", *, alive: bool) -> str:
    """Every entry of a run, in order. While it is `alive`, a write that has begun is not in doubt."""
    lines, proposed = [f"Run {run.run_id} of {run.origin.get('ref') or run.agent}"], 0
    for entry in run.entries:
        detail, at = entry.detail, entry.detail.get("step", 0)
        by = detail.get("by") and (detail["by"]["user"] or detail["by"]["login"])
        told = [f"{entry.kind} #{at + 1}" + (f" by {by}" if by else "")]
        if entry.kind == "started":
            told = [f"{run.caller.user or 'user'}: {run.request}"]
        elif entry.kind == "proposed":
            calls = list(enumerate(run.proposed, start=1))[proposed : (proposed := proposed + len(detail["steps"]))]
            told = [f"thought: {each['thought']}" for each in detail["steps"][:1] if each["thought"]]
            told += [f"proposed #{number}: {call}" for number, call in calls]
        elif entry.kind == "passed":
            told = [str(Hop.model_validate(each)) for each in detail["hops"]]
        elif entry.kind == "deferred":
            told[0] += f": waits for {detail['approval']['name']} in the run {detail['approval']['run_id']}"
        elif entry.kind == "finished":
            told = [f"{detail['reason']}: {detail['answer']}"]
        elif entry.kind == "doubted":
            told = [f"held back: {detail['answer']} ({detail['objection']})"]
        elif entry.kind in ("planned", "refused"):
            told = [f"{entry.kind}: {json.dumps(detail['plan'], ensure_ascii=False)}"]
            told += [f"because: {detail['why']}"] if "why" in detail else []
        elif entry.kind == "abandoned":
            told = ["plan abandoned" + f": {detail['reason']}" * (detail["reason"] != "abandoned")]
        elif entry.kind == "reflected":
            told = [f"held back: {detail['answer']}", f"lesson: {detail['lesson']['text']}"]
        elif entry.kind == "recalled":
            told = [f"recalled: {each['text']}" for each in detail["lessons"]]
        elif entry.kind == "approved" and detail.get("edits"):
            told[0] += f", with {json.dumps(detail['edits'], ensure_ascii=False)}"
        elif entry.kind == "observed":
            told = [f"{detail['observation']['status']} #{at + 1}: {detail['observation']['text']}"]
        elif entry.kind == "approved" and run.steps[at].action != run.proposed[at]:
            told[0] += f", as {run.steps[at].action}"
        elif more := detail.get("why") or detail.get("observation", {}).get("text") or detail.get("approver"):
            told[0] += f": {more}"
        lines += [f"{moment(datetime.fromtimestamp(entry.time, UTC), ':%S')}  {one_line(each, 2000)}" for each in told]
    return "\n".join(lines + [f"\n{approval(each, in_full=False)}" for each in run.approvals(alive=alive)])


def digest(run: "Transcript") -> dict[str, Any]:
    state = run.ending[0] if run.ending else "waiting" if run.paused else "unfinished"
    started = datetime.fromtimestamp(run.entries[0].time, UTC)
    who = {"agent": run.agent, "user": run.caller.user}
    return {"run_id": run.run_id, "started": started, **who, "state": state, "request": run.request}


def runs(digests: Sequence[Mapping[str, Any]]) -> RenderableType:
    table = Table("run", "started", "agent", "user", "state", "request", box=box.SIMPLE_HEAD)
    for each in digests:
        shown = {**each, "started": moment(each["started"]), "user": each["user"] or "-"}
        table.add_row(*(printable(one_line(cell, 40)) for cell in shown.values()))
    return table if digests else "There are no such runs."


def conduct(found: "Conduct", without: Mapping[str, "Gain"] | None = None) -> RenderableType:
    values = "-" if found.argument_values is None else f"{found.argument_values:.1f}"
    lines = [
        f"Tool choice {found.tool_choice:.1f}, argument values {values}; "
        f"{found.steps:.1f} calls a row, {found.invalid_calls} invalid.",
        f"Failures: {', '.join(f'{count} {kind}' for kind, count in found.failures.items())}.",
    ]
    if found.by_kind:
        lines.append(f"By kind: {', '.join(f'{kind} {score:.0f}' for kind, score in found.by_kind.items())}.")
    chains = [
        f"{pair} ({count})"
        for pair, count in found.transitions.items()
        if "(start)" not in pair and "(end)" not in pair
    ]
    names = list(without or found.usage)
    table = Table(
        "tool", "expected", "called", "failed", *(["score without it"] if without else []), box=box.SIMPLE_HEAD
    )
    for name in names:
        use, gain = found.usage.get(name), (without or {}).get(name)
        counts = (use.expected, use.calls, use.failed) if use else (0, 0, 0)
        change = [f"{gain.points:+.1f} ({gain.low:+.1f} to {gain.high:+.1f})"] if gain else []
        table.add_row(printable(name), *map(str, counts), *change)
    # Where every row brings its own tools, a list of them says nothing.
    few = bool(without) or len(names) <= 2 * _LISTED
    lines += [f"One after another: {', '.join(chains[:5])}."] if chains and few else []
    return Group(*(Text(printable(line)) for line in lines), *([table] if few else []))


def step_line(step: Step, length: int = 120) -> str:
    seen = step.observation
    result = "" if seen is None else seen.text if seen.succeeded else f"({seen.status}) {seen.text}"
    return f"{step.member and f'{step.member}: '}{one_line(str(step.action), length)} -> {one_line(result, length)}"


def one_line(text: str, length: int = 120) -> str:
    return words.shortened(visible(words.one_line(text)), length)


def visible(text: str) -> str:
    """Characters that would hide or reorder what a person approves are spelt out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def moment(when: datetime, seconds: str = "") -> str:
    return f"{when.astimezone():%Y-%m-%d %H:%M{seconds}}"
