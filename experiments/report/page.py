"""A report as one page that loads nothing, and runs no script but its own."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

import jinja2

from honed.bundles.spec import brief
from honed.core.words import shortened
from honed.experiments.report import charts
from honed.experiments.report.content import Report
from honed.experiments.report.figures import changed_lines, duration, score_lines


def draw(report: Report) -> str:
    style, script = _asset("page.css"), _asset("page.js")
    policy = f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; img-src data:"
    sides = {"baseline": report.baseline, "compiled": report.compiled} if report.baseline else {"": report.compiled}
    transitions = report.conduct.transitions if report.conduct and report.program != "tool_call" else {}
    return _template().render(
        report=report,
        rows=report.rows,
        sides=sides,
        axis=charts.linear(min(each.low for each in sides.values()), max(each.high for each in sides.values()), 100),
        lines=score_lines(report.metric, [vars(each) for each in sides.values()]),
        scatter=charts.scatter(report.trials) if len(report.trials) > 1 else None,
        graph=charts.graph(transitions) if transitions.keys() - {f"{charts.START} -> {charts.END}"} else None,
        data=report.rows and report.rows.model_dump(mode="json", include={"cases", "columns", "confusions"}),
        policy=f"{policy}; base-uri 'none'; form-action 'none'",
        style=style,
        script=script,
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {each.__name__: each for each in (brief, changed_lines, duration, shortened)}
    environment.filters |= {"points": "{:.1f}".format, "signed": "{:+.1f}".format, "counted": "{:,}".format}
    environment.tests["wordy"] = lambda change: changed_lines(change) is not None
    environment.globals["charts"] = charts
    return environment.get_template("page.html")


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
