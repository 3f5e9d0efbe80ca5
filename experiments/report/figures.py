"""Scores and changes in words, which are the same on the page and in the terminal."""

import difflib
import json
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from honed.bundles.spec import Change


def score_lines(metric: str, summaries: Collection[Mapping[str, Any]]) -> list[tuple[str, list[str]]]:
    """A table's lines, each with a cell for every summary."""
    cells: list[tuple[str, Callable[[Mapping[str, Any]], str]]] = [
        (metric, lambda s: f"{s['score']:.1f}"),
        ("95% interval", lambda s: f"{s['low']:.1f} to {s['high']:.1f}"),
        ("wrong", lambda s: f"{s['wrong']} of {s['rows']}"),
        ("errors", lambda s: str(s["errors"])),
        ("latency, median", lambda s: duration(s["latency_ms"])),
        ("latency, p95", lambda s: duration(s["p95_ms"])),
        ("tokens a row", lambda s: f"{s['tokens']:.0f}"),
    ]
    if any(summary["usd"] for summary in summaries):
        cells.append(("cost of 1,000 rows", lambda s: f"${1000 * s['usd']:.2f}"))
    return [(label, list(map(cell, summaries))) for label, cell in cells]


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "-"
    return f"{milliseconds:.3g} ms" if milliseconds < 999 else f"{milliseconds / 1000:.1f} s"


def changed_lines(change: "Change") -> list[str] | None:
    """A change to a prompt or to demos, as lines that start with `+`, `-` or a space. None for a short value."""
    sides = [change.before, change.after]
    if not any(isinstance(side, list) or (isinstance(side, str) and " " in side) for side in sides):
        return None
    before, after = (
        [json.dumps(demo, ensure_ascii=False) for demo in side]
        if isinstance(side, list)
        else str(side or "").splitlines()
        for side in sides
    )
    lines = list(difflib.unified_diff(before, after, lineterm="", n=1))[2:]
    return [line for line in lines if not line.startswith("@@")]
