"""Traces in MLflow. They are built from a run's events once it is over, so that tracing slows no measurement."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlflow.entities import Span, TraceInfo, TraceLocation, TraceState
from mlflow.tracing.client import TracingClient

from honed.core.run import Event
from honed.evaluation.records import Record, read_filtered_rows
from honed.experiments import tracking
from honed.experiments.spans import Step, Trace, as_json, is_raw, redacted, spans_of, trace_of

SAMPLE = 10
"""Of the lowest-scoring rows, and as many of the others."""


def log_traces(experiment: str, run_id: str, name: str, records: Sequence[Record]) -> None:
    client, spans = TracingClient(tracking.uri()), []
    ranked = sorted(records, key=lambda record: (record.error is None, record.score))
    for record in ranked[:SAMPLE] + ranked[SAMPLE:][-SAMPLE:]:
        whole = Event("stage", name, record.started, record.seconds or 0, record.row.inputs, record.outputs())
        tags = {"score": f"{record.score:.2f}", "row": record.row.origin}
        hide = None if read_filtered_rows(record.events) and not is_raw() else redacted
        trace = trace_of(whole, record.events, record.error, tags, hide)
        spans += _started(client, experiment, trace, {"mlflow.sourceRun": run_id})
    client.log_spans(experiment, spans)


def log_trace(client: TracingClient, experiment: str, trace: Trace, metadata: Mapping[str, str]) -> None:
    client.log_spans(experiment, _started(client, experiment, trace, metadata))


def _started(client: TracingClient, experiment: str, trace: Trace, metadata: Mapping[str, str]) -> list[Span]:
    """Its spans are left to the caller, since those of many traces are much quicker to write together."""
    identity, whole, error = f"tr-{trace.number:032x}", trace.steps[0].event, trace.steps[0].error

    def describe(step: Step) -> dict[str, Any]:
        attributes = {
            "mlflow.traceRequestId": identity,
            "mlflow.spanType": step.type,
            "mlflow.spanInputs": step.event.inputs,
            "mlflow.spanOutputs": step.event.outputs,
        }
        if step.type == "LLM":
            usage = step.event.usage
            counts = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
            attributes["mlflow.chat.tokenUsage"] = {**counts, "total_tokens": usage.tokens}
        return {"attributes": {key: as_json(value) for key, value in attributes.items()}}

    client.start_trace(
        TraceInfo(
            trace_id=identity,
            trace_location=TraceLocation.from_experiment_id(experiment),
            request_time=int(whole.started * 1000),
            execution_duration=round(whole.seconds * 1000),
            state=TraceState.ERROR if error else TraceState.OK,
            request_preview=as_json(whole.inputs)[:1000],
            response_preview=(error or as_json(whole.outputs))[:1000],
            trace_metadata={**metadata, "mlflow.trace_schema.version": "3"},
            tags={"mlflow.traceName": whole.name, **trace.tags},
        )
    )
    return [Span(each) for each in spans_of(trace, describe)]
