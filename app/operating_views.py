"""How the review queue and a served program's figures are shown."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from honed.app.agent_views import one_line
from honed.app.terminal import plain, printable
from honed.experiments.operating.accepted import written
from honed.experiments.operating.drift import Drift
from honed.experiments.operating.monitoring import Figures, Report
from honed.experiments.operating.reviewing import WHY, answer_in, message_in
from honed.memory.turns import KeptTurn

LISTED = 30
_BRIEF = 90


def queue(name: str, turns: Sequence[KeptTurn]) -> RenderableType:
    if not turns:
        return "Nothing is waiting."
    table = Table("id", "why", "message", "answer", "they say", box=box.SIMPLE_HEAD)
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    for each in turns[:LISTED]:
        said = " ".join(filter(None, [each.comment, each.correction and f"Should be: {each.correction}"]))
        texts = message_in(each, history=False), answer_in(each), said
        table.add_row(each.id, WHY[each.reason], *(plain(one_line(text, _BRIEF)) for text in texts))
    counts = ", ".join(f"{why} {count:,}" for why, count in Counter(WHY[each.reason] for each in turns).items())
    advice = f"Waiting: {counts}. Go through them with honed review {name} --ask, or add --sheet review.xlsx."
    return Group(table, plain(advice))


def turn(shown: KeptTurn, number: int, total: int) -> RenderableType:
    lines = [
        plain(f"\n{number} of {total}: {WHY[shown.reason]}, {shown.version}, {written(shown.time)}, {shown.id}", "bold")
    ]
    parts = {
        "Caller": shown.private and f"{shown.caller.get('user', 'nobody')}, for whom alone this answer was",
        "Message": message_in(shown),
        "Error" if shown.error else "Answer": answer_in(shown),
        "Their comment": shown.comment,
        "Their correction": shown.correction,
    }
    for heading, text in parts.items():
        if text:
            # Indented, so that no text can pose as a heading.
            lines += [Text(heading, "cyan"), plain("\n".join(f"  {line}" for line in str(text).splitlines()))]
    return Group(*lines)


def reviewed(counts: Mapping[str, int]) -> str:
    done = f"For training {counts['train']}, for regression {counts['regression']}, dismissed {counts['dismissed']}."
    onward = " The next honed compile uses the accepted rows." * bool(counts["train"] + counts["regression"])
    return f"{done} Still waiting: {counts['waiting']:,}.{onward}"


_ROWS: dict[str, Callable[[Figures], object]] = {
    "turns": lambda each: f"{each.turns:,}",
    "errors": lambda each: _share(each.errors, each.turns),
    "P95": lambda each: "" if each.p95_seconds is None else _seconds(each.p95_seconds),
    "cost": lambda each: f"{_usd(each.usd)}, {each.tokens:,} tokens",
    "escalations": lambda each: _share(each.escalations, each.turns),
    "abstentions": lambda each: _share(each.abstentions, each.turns),
    "tool errors": lambda each: f"{each.tool_errors:,} of {each.tool_calls:,} calls",
    "approvals rejected": lambda each: f"{each.approval_rejections:,} of {each.approvals:,}",
    "guard hits": lambda each: ", ".join(f"{name} {hits:,}" for name, hits in each.guard_hits.items()) or 0,
    "feedback": lambda each: f"{each.thumbs_up:,} up, {each.thumbs_down:,} down",
    "agrees with champion": lambda each: "" if each.agreement is None else f"{each.agreement:.1%} of {each.compared:,}",
}


def monitored(report: Report) -> RenderableType:
    title = f"{report.name} since {written(report.since.timestamp())}. Requests: {report.requests:,}"
    shown: list[RenderableType] = [plain(title, "bold")]
    table = Table("", *(printable(f"{each.version} {each.arm}") for each in report.versions), box=box.SIMPLE_HEAD)
    for heading, cell in _ROWS.items():
        if any(cells := [str(cell(each)) for each in report.versions]):
            table.add_row(heading, *map(plain, cells))
    shown += [table] * bool(report.versions)
    if any(each.tenant for each in report.tenants):
        shown.append(tenants := Table("tenant", "requests", "tokens", "cost", box=box.SIMPLE_HEAD))
        for each in report.tenants[:LISTED]:
            tenants.add_row(plain(each.tenant or "(none)"), f"{each.requests:,}", f"{each.tokens:,}", _usd(each.usd))
    notes = [*(_drift(report.drift) if report.drift else ()), *report.notes]
    notes += [f"--json lists all {len(report.tenants):,} tenants."] * (len(report.tenants) > LISTED)
    notes += [f"Turns that could not be written, and are not counted: {report.dropped:,}."] * bool(report.dropped)
    return Group(*shown, *map(plain, notes))


def _drift(drift: Drift) -> Iterator[str]:
    yield f"Drift from the training data: {drift.verdict}."
    if drift.verdict == "cannot tell":
        return
    yield (
        f"  {drift.unfamiliar:.1%} of {drift.inputs:,} different inputs are unfamiliar, and {drift.expected:.1%} would "
        f"be usual (p = {drift.p:.2g})."
    )
    if drift.labels_drifted:
        moves = ", ".join(f"{each.label} {each.expected:.0%} to {each.seen:.0%}" for each in drift.shifts[:3])
        yield f"  Predicted labels differ from those for the test rows (p = {drift.labels_p:.2g}): {moves}."
    yield from ["Least familiar:"] * bool(drift.least_familiar)
    yield from (f"  {each['id']}  {one_line(each['text'], _BRIEF)}" for each in drift.least_familiar)


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})" if count and total else str(count)


def _seconds(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.{1 if seconds < 0.01 else 0}f} ms"


def _usd(amount: float) -> str:
    return f"${amount:,.{4 if 0 < amount < 1 else 2}f}"
