"""An OTLP/HTTP receiver on loopback, which decodes what it is sent with OpenTelemetry's own schema."""

from typing import NamedTuple

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import Site


class Span(NamedTuple):
    name: str
    id: str
    parent: str
    failed: bool
    attributes: dict
    resource: dict


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Collector(Site):
    def __init__(self):
        super().__init__(lambda _: (200, b"", {"Content-Type": "application/x-protobuf"}))
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.url,
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "OTEL_METRIC_EXPORT_INTERVAL": "500",
            "no_proxy": "127.0.0.1",
        }

    def _bodies(self, path, schema):
        return [schema.FromString(call.body) for call in list(self.calls) if call.path == path]

    def spans(self, trace_id):
        return [
            Span(
                span.name,
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.status.code == span.status.STATUS_CODE_ERROR,
                _plain(span.attributes),
                _plain(group.resource.attributes),
            )
            for body in self._bodies("/v1/traces", ExportTraceServiceRequest)
            for group in body.resource_spans
            for scope in group.scope_spans
            for span in scope.spans
            if span.trace_id.hex() == trace_id
        ]

    def reports(self, service):
        """Each worker's latest metrics by name, by its process ID."""
        latest = {}
        for body in self._bodies("/v1/metrics", ExportMetricsServiceRequest):
            for group in body.resource_metrics:
                resource = _plain(group.resource.attributes)
                if resource["service.name"] == service:
                    metrics = {each.name: each for scope in group.scope_metrics for each in scope.metrics}
                    latest[resource["process.pid"]] = metrics
        return latest

    def total(self, service, name, **labels):
        """Over all workers, dead ones too, as a backend would add them up. Of a histogram, its count."""
        total = 0
        for metrics in self.reports(service).values():
            if metric := metrics.get(f"tailrace_{name}"):
                kind = metric.WhichOneof("data")
                for point in getattr(metric, kind).data_points:
                    if labels.items() <= _plain(point.attributes).items():
                        total += point.count if kind == "histogram" else point.as_double
        return total
