"""A sample of test rows as MLflow traces, built from their records so that tracing slows no measurement."""

import json
import secrets
from collections.abc import Sequence
from typing import Any

from mlflow.entities import Span, TraceInfo, TraceLocation, TraceState
from mlflow.tracing.client import TracingClient
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, Status, StatusCode

from honed.core.files import jsonable
from honed.core.run import Event
from honed.evaluation.records import Record, outputs_of
from honed.experiments import tracking

SAMPLE = 10
"""Of the lowest-scoring rows, and as many of the others."""


def log_traces(experiment: str, run_id: str, name: str, records: Sequence[Record]) -> None:
    client = TracingClient(tracking.uri())
    ranked = sorted(records, key=lambda record: (record.error is None, record.score))
    for record in ranked[:SAMPLE] + ranked[SAMPLE:][-SAMPLE:]:
        number = secrets.randbits(128)
        client.start_trace(
            TraceInfo(
                trace_id=f"tr-{number:032x}",
                trace_location=TraceLocation.from_experiment_id(experiment),
                request_time=int(record.started * 1000),
                execution_duration=round((record.seconds or 0) * 1000),
                state=TraceState.ERROR if record.error else TraceState.OK,
                request_preview=_json(record.row.inputs)[:1000],
                response_preview=(record.error or _json(record.outputs()))[:1000],
                trace_metadata={"mlflow.sourceRun": run_id, "mlflow.trace_schema.version": "3"},
                tags={"mlflow.traceName": name, "score": f"{record.score:.2f}", "row": record.row.origin},
            )
        )
        client.log_spans(experiment, _spans(number, name, record))


def _spans(trace: int, name: str, record: Record) -> list[Span]:
    whole = Event("stage", name, record.started, record.seconds or 0, record.row.inputs, record.prediction)
    spans: list[Span] = []
    enclosing: list[tuple[SpanContext, float]] = []
    for event in [
        whole,
        *sorted(
            (each for each in record.events if each.kind not in ("replay", "threshold", "private")),
            key=lambda e: e.started,
        ),
    ]:
        while len(enclosing) > 1 and enclosing[-1][1] <= event.started:
            enclosing.pop()
        outputs = event.outputs if event.kind == "lm" else outputs_of(event.outputs)
        attributes = {
            "mlflow.traceRequestId": f"tr-{trace:032x}",
            "mlflow.spanType": {"lm": "LLM", "stage": "CHAIN"}.get(event.kind, "TOOL"),
            "mlflow.spanInputs": event.inputs,
            "mlflow.spanOutputs": outputs,
        }
        if event.kind == "lm":
            usage = event.usage
            counts = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
            attributes["mlflow.chat.tokenUsage"] = {**counts, "total_tokens": usage.tokens}
        context = SpanContext(trace, secrets.randbits(64), is_remote=False)
        failed = event is whole and record.error
        span = ReadableSpan(
            name=event.name,
            context=context,
            parent=enclosing[-1][0] if enclosing else None,
            resource=Resource.get_empty(),
            attributes={key: _json(value) for key, value in attributes.items()},
            status=Status(StatusCode.ERROR, record.error) if failed else Status(StatusCode.OK),
            start_time=int(event.started * 1e9),
            end_time=int((event.started + event.seconds) * 1e9),
        )
        spans.append(Span(span))
        enclosing.append((context, event.started + event.seconds))
    return spans


def _json(value: Any) -> str:
    return json.dumps(jsonable(value), ensure_ascii=False)
