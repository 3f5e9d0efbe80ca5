"""How results look to a person."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from honed.app import agent_views, assistant_views, document_views, guard_views, routing_views
from honed.app.terminal import plain, printable
from honed.experiments.report.figures import changed_lines, duration, score_lines
from honed.signatures.actions import Call
from honed.signatures.programs import Assist

if TYPE_CHECKING:
    from honed.bundles.spec import Change
    from honed.evaluation.statistics import Gain
    from honed.experiments.comparing import Difference
    from honed.experiments.gate import Decision
    from honed.experiments.quoting import Quote
    from honed.experiments.results import Compiled
    from honed.experiments.scoring import Evaluation
    from honed.optimizers.front import Front

_VERDICT_STYLES = {"better": "bold green", "worse": "bold red", "cannot tell": "bold yellow"}


def compiled(result: "Compiled") -> RenderableType:
    rows, gain, told = result.rows, result.gain, result.verdict != "cannot tell"
    table = _scores(result.metric, {"baseline": vars(result.baseline), "compiled": vars(result.compiled)})
    if result.baseline_models:
        table.add_row("model", *(printable(", ".join(m)) for m in (result.baseline_models, result.compiled_models)))
    verdict = Text.assemble("Verdict: ", (result.verdict, _VERDICT_STYLES[result.verdict]))
    if result.changes:
        verdict.append(f" ({gain.points:+.1f} points, paired 95% interval {gain.low:+.1f} to {gain.high:+.1f})")
        verdict.append(gain.doubt and f"\n{gain.doubt}")
        changed = ["Changed:", *(f"  {change}" for change in result.changes)]
    else:
        changed = ["Nothing beat the uncompiled program on train and dev, so it is kept."][: result.candidates > 1]
    spent = (
        f"Tried {result.candidates} candidates with {result.lm_calls} LM calls. " if result.candidates > 1 else ""
    ) + f"It took {result.seconds:.0f} s"
    if crossed := result.cross_validated:
        verdict.append_text(
            Text.assemble("\nCross-validated: ", (crossed.gain.verdict, _VERDICT_STYLES[crossed.gain.verdict]))
        )
        verdict.append(
            f" ({crossed.baseline:.1f} to {crossed.compiled:.1f} on {crossed.rows} rows in {crossed.folds} folds, "
            f"paired 95% interval {crossed.gain.low:+.1f} to {crossed.gain.high:+.1f})"
        )
        verdict.append(crossed.gain.doubt and f"\n{crossed.gain.doubt}")
    lines = [
        *_caution(result.caution),
        *changed,
        spent + (f" and ${result.usd:.2g}." if result.usd else "."),
        *([f"The search stopped at the budget's {result.limit_reached} limit."] if result.limit_reached else []),
        *([f"{result.front} programs trade score for cost: honed front {result.name}"] if result.front > 1 else []),
        *(f"Audit: {each.message}" for each in result.audit if each.check != "small test set" or not told),
        *(f"Label next: {each}" for each in result.advice),
        *(f"Note: {note}" for note in result.notes),
        f"Registered {result.ref} as {result.name}@candidate.",
    ]
    used = [*_beyond_the_score(result), routing_views.suspects(result.suspects)]
    title = (
        f"{result.ref}: tuned on {rows['train']} train and {rows['dev']} dev rows, scored on {rows['test']} test rows"
    )
    return Group(Text(f"\n{title}", "bold"), table, *used, verdict, *map(plain, lines))


def quoted(quote: "Quote") -> RenderableType:
    table = Table(box=None, show_header=False)
    minutes = (
        "within the budget's minutes, with the final fit and the test on top"
        if quote.seconds is None
        else f"{quote.seconds / 60:.1f} minutes"
    )
    lines = {
        "LM calls": f"{quote.lm_calls:,} to search, {quote.test_calls:,} to test",
        "tokens": f"{quote.input_tokens:,} in, {quote.output_tokens:,} out",
        "money": f"${quote.usd:,.2f}" if quote.usd >= 0.01 or not quote.usd else "under $0.01",
        "time": minutes,
        "smallest gain that the test can show": f"{quote.detectable_gain:.1f} points of {printable(quote.metric)}",
    }
    for line in lines.items():
        table.add_row(*line)
    rows = ", ".join(f"{count} {name}" for name, count in quote.rows.items())
    limit = [f"The budget's {quote.limit_reached} limit will cut the search short."] if quote.limit_reached else []
    notes = [*limit, *(f"Audit: {each.message}" for each in quote.audit), *(f"Note: {note}" for note in quote.notes)]
    return Group(Text(f"{quote.name}: a quote for {rows} rows", "bold"), table, *map(plain, notes))


def front(found: "Front") -> RenderableType:
    table = Table("point", "score", "rows", "latency", "tokens", "cost of 1,000", "changes", box=box.SIMPLE_HEAD)
    for number, each in enumerate(found.points, start=1):
        measured = (
            f"{each.score:.1f}",
            str(each.rows),
            duration(each.latency_ms),
            f"{each.tokens:.0f}",
            f"${1000 * each.usd:.2f}",
        )
        changed = "\n".join(printable(" ".join(change.split())[:70]) for change in each.changes) or "(the baseline)"
        table.add_row(f"{number}{' (registered)' * each.chosen}", *measured, changed)
    advice = "These are estimates from the race. To score one on test and register it: honed compile FILE --point N"
    return Group(table, plain(advice))


def evaluated(ref: str, result: "Evaluation") -> RenderableType:
    used = _beyond_the_score(result, result.without)
    used += [guard_views.robustness(result.robustness)] if result.robustness else []
    lines = [*_caution(result.caution), *(f"Note: {note}" for note in result.notes)]
    return Group(_scores(result.metric, {ref: vars(result)}), *used, *map(plain, lines))


def _beyond_the_score(
    result: "Compiled | Evaluation", without: Mapping[str, "Gain"] | None = None
) -> list[RenderableType]:
    shown: list[RenderableType] = [assistant_views.routes(result.routes)] if result.routes else []
    shown += [agent_views.conduct(result.conduct, without)] if result.conduct else []
    shown += [document_views.diagnosis(result.diagnosis)] if result.diagnosis else []
    return shown + ([routing_views.routing(result.routing)] if result.routing else [])


def decided(decision: "Decision") -> str:
    return "\n".join([_outcome(decision), *_caution(decision.caution), *(f"Note: {each}" for each in decision.notes)])


def _caution(text: str | None) -> list[str]:
    return [f"Caution: {text}"] if text else []


def _outcome(decision: "Decision") -> str:
    ref = f"{decision.name}/{decision.version}"
    if decision.promoted:
        return f"{ref} is now the champion{', by force' if decision.forced else ''}: {decision.reason.rstrip('.')}."
    return f"{ref} is not promoted: {decision.reason}."


def differences(difference: "Difference") -> RenderableType:
    names = [f"{ref} " if position else ref for position, ref in enumerate(difference.refs)]
    table = _scores(" / ".join(dict.fromkeys(difference.metrics)), dict(zip(names, difference.scores, strict=True)))
    return Group(table, *(map(_change, difference.changes) if difference.changes else [plain("No setting differs.")]))


def prediction(outputs: Mapping[str, Any]) -> str:
    """A built-in program's outputs in their natural form, and any other's field by field."""
    # A module of the user's own may have the same names for other things, such as a confidence that is "high".
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        if (shown := _natural(outputs)) is not None:
            return shown
    return "\n".join(f"{name}: {value}" for name, value in outputs.items())


def _natural(outputs: Mapping[str, Any]) -> str | None:
    if list(outputs)[:5] == list(Assist.output_fields):
        return "\n".join([outputs["answer"], *assistant_views.details(outputs)])
    if outputs.keys() == {"answer", "citations", "abstained"}:
        if outputs["abstained"]:
            return "(The documents do not answer this.)"
        return "\n".join([outputs["answer"], *document_views.sources(outputs["citations"])])
    if list(outputs)[:3] == ["sql", "rows", "answer"]:
        return "\n".join(filter(None, [outputs["answer"], outputs["sql"] and f"({outputs['sql']})"]))
    if outputs.keys() == {"intent", "confidence"}:
        return f"{outputs['intent']} (confidence {outputs['confidence']:.2f})"
    if outputs.keys() == {"answer", "status", "reason", "steps", "run_id", "approvals"}:
        return agent_views.outputs(outputs)
    if outputs.keys() == {"calls"} and all(isinstance(each, dict) and "name" in each for each in outputs["calls"]):
        return "\n".join(str(Call.model_validate(each)) for each in outputs["calls"]) or "(No tool fits.)"
    return document_views.hits(outputs["hits"]) if outputs.keys() == {"hits"} else None


def _scores(metric: str, columns: Mapping[str, Mapping[str, Any]]) -> Table:
    table = Table("", *map(printable, columns), box=box.SIMPLE_HEAD)
    for label, cells in score_lines(printable(metric), columns.values()):
        table.add_row(label, *cells)
    return table


def _change(change: "Change") -> Text:
    """One line for a short value. Prompts and demos are shown line by line."""
    if (lines := changed_lines(change)) is None:
        return plain(str(change))
    shown = plain(f"{change.setting}:")
    for line in lines:
        shown.append(printable(f"\n  {line[0]} {line[1:]}"), {"+": "green", "-": "red"}.get(line[0]))
    return shown
