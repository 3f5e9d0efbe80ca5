"""A sample of test rows as MLflow traces, built from their records so that tracing slows no measurement."""

import json
import os
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mlflow.entities import Span, TraceInfo, TraceLocation, TraceState
from mlflow.tracing.client import TracingClient
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, Status, StatusCode

from honed.core.files import jsonable
from honed.core.run import Event
from honed.data.personal import masked_json
from honed.evaluation.records import Record, outputs_of
from honed.experiments import tracking

SAMPLE = 10
"""Of the lowest-scoring rows, and as many of the others."""

RAW_VARIABLE = "HONED_RAW_TRACES"


def log_traces(experiment: str, run_id: str, name: str, records: Sequence[Record]) -> None:
    client = TracingClient(tracking.uri())
    ranked = sorted(records, key=lambda record: (record.error is None, record.score))
    for record in ranked[:SAMPLE] + ranked[SAMPLE:][-SAMPLE:]:
        number, (events, error) = secrets.randbits(128), _shown(name, record)
        client.start_trace(
            TraceInfo(
                trace_id=f"tr-{number:032x}",
                trace_location=TraceLocation.from_experiment_id(experiment),
                request_time=int(record.started * 1000),
                execution_duration=round((record.seconds or 0) * 1000),
                state=TraceState.ERROR if record.error else TraceState.OK,
                request_preview=as_json(events[0].inputs)[:1000],
                response_preview=(error or as_json(events[0].outputs))[:1000],
                trace_metadata={"mlflow.sourceRun": run_id, "mlflow.trace_schema.version": "3"},
                tags={"mlflow.traceName": name, "score": f"{record.score:.2f}", "row": record.row.origin},
            )
        )
        client.log_spans(experiment, _spans(number, events, error))


def redacted(value: Any) -> Any:
    """The value as JSON data without personal data, since more people can read MLflow than the labelled files."""
    return jsonable(value) if os.environ.get(RAW_VARIABLE) == "1" else masked_json(jsonable(value))


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _shown(name: str, record: Record) -> tuple[list[Event], str | None]:
    """The whole row and then its steps, and its error. They are masked as one, since a name is announced only once."""
    steps = (each for each in record.events if each.kind not in ("replay", "threshold", "private"))
    whole = Event("stage", name, record.started, record.seconds or 0, record.row.inputs, record.prediction)
    events = [whole, *sorted(steps, key=lambda each: each.started)]
    texts = [(each.inputs, each.outputs if each.kind == "lm" else outputs_of(each.outputs)) for each in events]
    error, *texts = redacted([record.error, *texts])
    return [replace(each, inputs=a, outputs=b) for each, (a, b) in zip(events, texts, strict=True)], error


def _spans(trace: int, events: Sequence[Event], error: str | None) -> list[Span]:
    spans: list[Span] = []
    enclosing: list[tuple[SpanContext, float]] = []
    for event in events:
        while len(enclosing) > 1 and enclosing[-1][1] <= event.started:
            enclosing.pop()
        attributes = {
            "mlflow.traceRequestId": f"tr-{trace:032x}",
            "mlflow.spanType": {"lm": "LLM", "stage": "CHAIN", "guard": "GUARDRAIL"}.get(event.kind, "TOOL"),
            "mlflow.spanInputs": event.inputs,
            "mlflow.spanOutputs": event.outputs,
        }
        if event.kind == "lm":
            usage = event.usage
            counts = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
            attributes["mlflow.chat.tokenUsage"] = {**counts, "total_tokens": usage.tokens}
        context = SpanContext(trace, secrets.randbits(64), is_remote=False)
        failed = event is events[0] and error
        span = ReadableSpan(
            name=event.name,
            context=context,
            parent=enclosing[-1][0] if enclosing else None,
            resource=Resource.get_empty(),
            attributes={key: as_json(value) for key, value in attributes.items()},
            status=Status(StatusCode.ERROR, error) if failed else Status(StatusCode.OK),
            start_time=int(event.started * 1e9),
            end_time=int((event.started + event.seconds) * 1e9),
        )
        spans.append(Span(span))
        enclosing.append((context, event.started + event.seconds))
    return spans
