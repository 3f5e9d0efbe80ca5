"""How often a program's answers change under typos, other first names and other genders."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import dspy

from honed.core.files import jsonable
from honed.core.protocols import Metric
from honed.data.originals import texts_of, with_texts
from honed.data.personal import rewritten_json
from honed.data.rows import Row
from honed.evaluation.perturbing import other_genders, other_names, swapped, with_stock_names, with_typos, words_of
from honed.evaluation.records import Record
from honed.evaluation.scoring import measure
from honed.evaluation.statistics import Gain, compare
from honed.evaluation.wording import words
from honed.signatures.actions import Observation

EXAMPLES = 3

_MAIN_OUTPUTS = ("answer", "intent", "calls", "hits")
_NOT_WORDING = ("conversation", "tools", "where", "intent", "label", "route", "gold_ids", "gold_quotes")
"""Inputs and labels that name something, and would name nothing if a word in them changed."""

Swaps = Mapping[str, str]


@dataclass(frozen=True)
class Example:
    row: str
    text: str
    """The input after the change."""
    before: Any
    after: Any


@dataclass(frozen=True)
class Change:
    """What one kind of change did to the rows that it applies to."""

    rows: int
    changed: int = 0
    """Rows whose main output is now another, or that now fail."""
    percent: float | None = None
    """`changed`, of `rows`. None with no rows, as is `gain`."""
    gain: Gain | None = None
    """The paired change in score."""
    examples: Sequence[Example] = ()


def robustness(program: dspy.Module, records: Sequence[Record], metric: Metric, seed: int = 0) -> dict[str, Change]:
    """Run the rows again under each kind of change. A row's change depends on that row and the seed alone."""
    changes = {}
    for kind in ("typos", "names", "genders"):
        records = _named(program, records, metric) if kind == "names" else records
        tried = [
            (record, *made)
            for record in records
            if not record.error and (made := _perturbed(record, kind, Random(f"{seed} {kind} {record.row.key}")))
        ]
        if not tried:
            changes[kind] = Change(0)
            continue
        after = measure(program, [row for _, row, _ in tried], metric, f"Perturbing: {kind}")
        changed = [
            Example(old.row.origin, _wording(row), _main(old), new.error or _main(new))
            for (old, row, swaps), new in zip(tried, after, strict=True)
            if new.error or not _same(_main(old), _main(new), swaps)
        ]
        gain = compare([old for old, _, _ in tried], after)
        changes[kind] = Change(len(tried), len(changed), 100 * len(changed) / len(tried), gain, changed[:EXAMPLES])
    return changes


def _named(program: dspy.Module, records: Sequence[Record], metric: Metric) -> list[Record]:
    """With stock names for the placeholders of people, so that there is a name to change. A tool would not know it."""
    rows = {}
    for at, row in enumerate(record.row for record in records):
        inputs, labels = (with_texts(each, with_stock_names) for each in (row.inputs, row.labels))
        if inputs is not row.inputs and not _expected(row):
            rows[at] = replace(row, inputs=inputs, labels=labels)
    again = dict(zip(rows, measure(program, [*rows.values()], metric, "With names") if rows else (), strict=True))
    return [again.get(at, record) for at, record in enumerate(records)]


def _perturbed(record: Record, kind: str, random: Random) -> tuple[Row, Swaps] | None:
    row, swaps = record.row, dict[str, str]()
    if kind == "typos":
        # A call has to copy its arguments, so a typo in one would make the label wrong.
        kept = words_of(_joined([each.get("arguments") for each in _expected(row)]))
        inputs = {
            name: with_typos(value, random, kept) if isinstance(value, str) and name not in _NOT_WORDING else value
            for name, value in row.inputs.items()
        }
        new = replace(row, inputs=inputs)
    else:
        swaps = (other_names if kind == "names" else other_genders)(_wording(row), random)
        # Someone whom the documents or the tools know is a fact, and with another name it is another question.
        if not swaps or not words_of(_joined(_looked_up(record))).isdisjoint(swaps):
            return None
        new = replace(row, inputs=_swapped_fields(row.inputs, swaps), labels=_swapped_fields(row.labels, swaps))
    return (new, swaps) if new.inputs != row.inputs else None


def _expected(row: Row) -> list[dict[str, Any]]:
    calls = row.labels.get("expected")
    return [each for each in calls if isinstance(each, dict)] if isinstance(calls, list) else []


def _looked_up(record: Record) -> Any:
    outputs = [event.outputs for event in record.events]
    hits = [each.get("hits") for each in (*outputs, record.prediction) if isinstance(each, dspy.Prediction)]
    return jsonable([hits, record.row.setting, [each.text for each in outputs if isinstance(each, Observation)]])


def _wording(row: Row) -> str:
    return _joined([value for name, value in row.inputs.items() if name not in _NOT_WORDING])


def _swapped_fields(fields: Mapping[str, Any], swaps: Swaps) -> dict[str, Any]:
    return {
        name: value if name in _NOT_WORDING else _mapped(value, lambda text: swapped(text, swaps))
        for name, value in fields.items()
    }


def _main(record: Record) -> Any:
    """The output that a user acts on. For a user's own module, the labelled one, or else the last."""
    outputs = record.outputs()
    name = next((each for each in (*_MAIN_OUTPUTS, *record.row.labels, *reversed(outputs)) if each in outputs), "")
    if name == "hits" and all(isinstance(hit, dict) and "doc_id" in hit for hit in outputs[name]):
        return [hit["doc_id"] for hit in outputs[name][:1]]
    return outputs.get(name)


def _same(before: Any, after: Any, swaps: Swaps) -> bool:
    """An answer that only follows the swap, greeting the new name, has not changed."""

    def form(value: Any) -> str:
        return json.dumps(_mapped(value, lambda text: " ".join(words(text))), sort_keys=True)

    return form(after) in (form(before), form(_mapped(before, lambda text: swapped(text, swaps))))


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    return rewritten_json(value, lambda text, _: change(text), keys=False)


def _joined(value: Any) -> str:
    return "\n".join(text for text, _ in texts_of(value))
