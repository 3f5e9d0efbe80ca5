"""Traces over OTLP/HTTP, in the terms of OpenTelemetry's conventions for generative AI."""

import logging
import os
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.trace import SpanKind

from honed.core.errors import HonedError
from honed.experiments.spans import Step, Trace, as_json, spans_of

_OPERATIONS = {"LLM": "chat", "TOOL": "execute_tool", "RETRIEVER": "retrieval"}


class Collector:
    """Headers, certificates and the time limit come from the standard `OTEL_EXPORTER_OTLP_*` variables."""

    def __init__(self, name: str, endpoint: str | None) -> None:
        if endpoint and not urlsplit(endpoint).path.strip("/"):
            endpoint = f"{endpoint.rstrip('/')}/v1/traces"
        self._exporter = OTLPSpanExporter(endpoint)
        named = "OTEL_SERVICE_NAME" in os.environ or "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
        self._resource = Resource.create({} if named else {"service.name": name})

    def __call__(self, traces: Sequence[Trace]) -> None:
        spans = [span for each in traces for span in spans_of(each, partial(_described, each), self._resource)]
        # It would otherwise complain of every attempt for as long as the collector is down.
        own, cause = logging.getLogger(OTLPSpanExporter.__module__), _Cause()
        own.addFilter(cause)
        try:
            result = self._exporter.export(spans)
        finally:
            own.removeFilter(cause)
        if result != SpanExportResult.SUCCESS:
            raise HonedError(f"The OTLP collector did not take them. {cause.first}")


class _Cause(logging.Filter):
    first = ""

    def filter(self, record: logging.LogRecord) -> bool:
        self.first = self.first or record.getMessage()[:300]
        return False


def _described(trace: Trace, step: Step) -> dict[str, Any]:
    event, whole = step.event, step.parent is None
    operation = "invoke_agent" if whole else _OPERATIONS.get(step.type)
    found: dict[str, Any] = {"gen_ai.operation.name": operation, "honed.span.type": step.type}
    texts = {"honed.inputs": event.inputs, "honed.outputs": event.outputs}
    if whole:
        found |= {"gen_ai.agent.name": event.name, **{f"honed.{key}": value for key, value in trace.tags.items()}}
    elif step.type == "LLM":
        found["gen_ai.provider.name"], _, found["gen_ai.request.model"] = event.name.partition("/")
        found["gen_ai.usage.input_tokens"] = event.usage.input_tokens
        found["gen_ai.usage.output_tokens"] = event.usage.output_tokens
        found["honed.usd"] = event.usage.usd
    elif step.type == "TOOL":
        found["gen_ai.tool.name"] = event.name
        texts = {"gen_ai.tool.call.arguments": event.inputs, "gen_ai.tool.call.result": event.outputs}
    elif step.type == "RETRIEVER" and event.outputs is not None:
        found["gen_ai.retrieval.query.text"] = event.inputs.get("query") if isinstance(event.inputs, dict) else None
        documents = [{"id": each["id"], "score": each["metadata"]["score"]} for each in event.outputs]
        texts["gen_ai.retrieval.documents"] = documents
    found |= {key: as_json(value) for key, value in texts.items() if value is not None}
    return {
        "name": f"{operation} {found.get('gen_ai.request.model') or event.name}" if operation else event.name,
        "kind": SpanKind.CLIENT if step.type == "LLM" else SpanKind.INTERNAL,
        "attributes": {key: value for key, value in found.items() if value is not None}
        | ({"error.type": "_OTHER"} if step.error else {}),
    }
