"""OpenTelemetry's SDK, set up from the standard OTEL_* variables. It is imported only if they ask for it."""

import os
import socket
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from ..problems import SetupError
from . import tracing
from .instruments import BOARD, Histogram, Instrument, of_role

if TYPE_CHECKING:
    from opentelemetry.metrics import CallbackOptions, Observation
    from opentelemetry.sdk.resources import Resource

_PROTOCOLS = {"http/protobuf": "http", "grpc": "grpc"}


def wanted(signal: str) -> bool:
    """`signal` is METRICS or TRACES. With no endpoint and no exporter named, nothing is sent anywhere."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return False
    exporter = os.environ.get(f"OTEL_{signal}_EXPORTER", "").strip().lower()
    if exporter not in ("", "otlp", "none"):
        raise SetupError(f"OTEL_{signal}_EXPORTER must be otlp or none; for Prometheus, use --metrics-bind")
    return exporter == "otlp" or (exporter == "" and bool(_setting(signal, "ENDPOINT")))


def start(role: str, cleanup: ExitStack) -> None:
    """In each worker, since the exporters' threads do not survive a fork."""
    if wanted("TRACES"):
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider = TracerProvider(resource=_resource(role), shutdown_on_exit=False)
        provider.add_span_processor(
            BatchSpanProcessor(_exporter("TRACES", "trace_exporter", "OTLPSpanExporter"))
        )
        cleanup.callback(provider.shutdown)
        tracing.use(provider.get_tracer("tailrace"))
    if wanted("METRICS"):
        _start_metrics(role, cleanup)


def _start_metrics(role: str, cleanup: ExitStack) -> None:
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    reader = PeriodicExportingMetricReader(_exporter("METRICS", "metric_exporter", "OTLPMetricExporter"))
    provider = MeterProvider([reader], _resource(role), shutdown_on_exit=False)
    cleanup.callback(provider.shutdown)
    meter = provider.get_meter("tailrace")
    for each in of_role(role):
        if isinstance(each, Histogram):
            each.also = meter.create_histogram(
                each.name, description=each.meaning, explicit_bucket_boundaries_advisory=each.bounds
            ).record
        else:
            create: Any = (
                meter.create_observable_counter if each.kind == "counter" else meter.create_observable_gauge
            )
            create(each.name, [_observer(each)], description=each.meaning)


def _observer(instrument: Instrument) -> "Callable[[CallbackOptions], Iterable[Observation]]":
    from opentelemetry.metrics import Observation

    return lambda _: [
        Observation(BOARD.own[slot], {instrument.label: value} if value else None)
        for value, slot in instrument.slots.items()
    ]


def _setting(signal: str, name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(
        f"OTEL_EXPORTER_OTLP_{name}", ""
    )


def _exporter(signal: str, module: str, name: str) -> Any:
    protocol = _setting(signal, "PROTOCOL").strip().lower() or "http/protobuf"
    if protocol not in _PROTOCOLS:
        raise SetupError(f"the OTLP protocol {protocol!r} must be http/protobuf or grpc")
    try:
        return getattr(
            import_module(f"opentelemetry.exporter.otlp.proto.{_PROTOCOLS[protocol]}.{module}"), name
        )()
    except ImportError:
        raise SetupError("OTLP over grpc needs: pip install opentelemetry-exporter-otlp-proto-grpc") from None


def _resource(role: str) -> "Resource":
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    ours = {
        "service.name": f"tailrace-{role}",
        "service.version": version("tailrace"),
        "service.instance.id": f"{socket.gethostname()}-{os.getpid()}",  # each worker reports for itself
    }
    return Resource.create(ours).merge(OTELResourceDetector().detect())
