"""A run's events as masked, nested spans, for whichever backend takes them."""

import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dspy
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from honed.core.files import jsonable
from honed.core.run import Event
from honed.data.personal import masked_json, without_images
from honed.evaluation.records import outputs_of
from honed.signatures.actions import Observation
from honed.signatures.values import Hit

RAW_VARIABLE = "HONED_RAW_TRACES"

_TYPES = {"lm": "LLM", "stage": "CHAIN", "guard": "GUARDRAIL", "tool": "TOOL", "write": "TOOL"}
_FAILED = ("failed", "invalid")


@dataclass(frozen=True)
class Step:
    event: Event
    """With JSON data as its inputs and outputs."""
    type: str
    parent: int | None
    """Its place among the steps."""
    error: str | None


@dataclass(frozen=True)
class Trace:
    number: int
    steps: list[Step]
    """The whole first."""
    tags: dict[str, str]


def is_raw() -> bool:
    return os.environ.get(RAW_VARIABLE) == "1"


def redacted(value: Any) -> Any:
    """The value as JSON data without personal data, since more people can read MLflow than the labelled files."""
    return without_images(jsonable(value)) if is_raw() else masked_json(jsonable(value))


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def trace_of(
    whole: Event,
    events: Sequence[Event],
    error: str | None,
    tags: dict[str, str],
    hide: Callable[[Any], Any] | None = redacted,
) -> Trace:
    """Its texts are masked as one, since a name is announced only once. With no `hide`, it has none."""
    # Of two that begin in the same instant, the one that was reported later holds the other.
    inner = sorted((each for each in reversed(events) if each.kind in _TYPES), key=lambda each: each.started)
    events = [whole, *inner]
    texts = [(each.inputs, _outputs(each)) for each in events]
    if hide:
        error, *texts = hide([error, *texts])
    else:
        error, texts = error and "It failed.", [(None, None)] * len(events)
    steps = [Step(replace(whole, inputs=texts[0][0], outputs=texts[0][1]), "CHAIN", None, error)]
    for at, event in enumerate(inner, start=1):
        parent = next((place for place in range(at - 1, 0, -1) if _holds(events[place], event)), 0)
        failed = isinstance(event.outputs, Observation) and event.outputs.status in _FAILED
        shown = replace(event, inputs=texts[at][0], outputs=texts[at][1])
        kind = "RETRIEVER" if _hits(event) is not None else _TYPES[event.kind]
        steps.append(Step(shown, kind, parent, event.outputs.status if failed else None))
    return Trace(secrets.randbits(128), steps, tags)


def spans_of(
    trace: Trace, describe: Callable[[Step], Mapping[str, Any]], resource: Resource | None = None
) -> Iterator[ReadableSpan]:
    """`describe` gives a span's attributes, and any other of its keywords."""
    sampled = TraceFlags(TraceFlags.SAMPLED)
    contexts = [SpanContext(trace.number, secrets.randbits(64), False, sampled) for _ in trace.steps]
    for step, context in zip(trace.steps, contexts, strict=True):
        yield ReadableSpan(
            context=context,
            parent=None if step.parent is None else contexts[step.parent],
            resource=resource or Resource.get_empty(),
            instrumentation_scope=InstrumentationScope("honed"),
            status=Status(StatusCode.ERROR, step.error) if step.error else Status(StatusCode.OK),
            start_time=int(step.event.started * 1e9),
            end_time=int((step.event.started + step.event.seconds) * 1e9),
            **{"name": step.event.name, **describe(step)},
        )


def _holds(outer: Event, inner: Event) -> bool:
    """Calls that overlap were made side by side."""
    can = outer.kind == "stage" or (outer.kind == "tool" and inner.kind not in ("tool", "write"))
    return can and inner.started + inner.seconds / 2 < outer.started + outer.seconds


def _hits(event: Event) -> list[Hit] | None:
    """Those of a search, but not of a program that only passes them on."""
    found = dict(event.outputs.items()) if event.kind == "stage" and isinstance(event.outputs, dspy.Example) else {}
    hits = found["hits"] if found.keys() == {"hits"} else None
    return hits if isinstance(hits, list) and all(isinstance(each, Hit) for each in hits) else None


def _outputs(event: Event) -> Any:
    if (hits := _hits(event)) is not None:
        # As MLflow's interface and its retrieval scorers expect them.
        return [
            {"id": each.doc_id, "page_content": each.text, "metadata": {"doc_uri": each.doc_id, "score": each.score}}
            for each in hits
        ]
    return event.outputs if event.kind == "lm" or isinstance(event.outputs, dict) else outputs_of(event.outputs)
