"""OpenTelemetry's SDK, set up from the standard OTEL_* variables. It is imported only if they ask for it."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import structlog

from tailrace_shared.model.problems import SetupError

from . import tracing
from .instruments import VALUES, Histogram, Instrument, of_role

if TYPE_CHECKING:
    from opentelemetry.metrics import CallbackOptions, Observation
    from opentelemetry.sdk.resources import Resource

logger = structlog.get_logger()

FLUSH_SECONDS = 2  # at exit; left to itself, the SDK gives a dead collector up to a minute
_PROTOCOLS = {"http/protobuf": "http", "grpc": "grpc"}


def wanted(signal: str) -> bool:
    """`signal` is METRICS or TRACES. With no endpoint and no exporter named, nothing is sent anywhere."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return False
    exporter = os.environ.get(f"OTEL_{signal}_EXPORTER", "").strip().lower()
    if exporter not in ("", "otlp", "none"):
        hint = "; for Prometheus, use --metrics-bind" * (signal == "METRICS")
        raise SetupError(f"OTEL_{signal}_EXPORTER must be otlp or none, not {exporter!r}{hint}")
    return exporter == "otlp" or (exporter == "" and bool(_setting(signal, "ENDPOINT")[1]))


def start(role: str, cleanup: ExitStack) -> None:
    """In each worker, since the exporters' threads do not survive a fork."""
    shutdowns: list[Callable[[], None]] = []
    cleanup.callback(_flush, shutdowns)
    for signal, begin in (("TRACES", _start_traces), ("METRICS", _start_metrics)):
        try:
            if wanted(signal):
                shutdowns.append(begin(role))
        except ValueError as error:
            raise SetupError(f"an OTEL_* variable for {signal.lower()} has a bad value: {error}") from None


def _flush(shutdowns: list[Callable[[], None]]) -> None:
    threads = [threading.Thread(target=shutdown, daemon=True) for shutdown in shutdowns]
    deadline = time.monotonic() + FLUSH_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    if any(thread.is_alive() for thread in threads):
        logger.warning("stopping with telemetry unsent")


def _start_traces(role: str) -> Callable[[], None]:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=_resource(role), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(_exporter("TRACES", "trace_exporter", "OTLPSpanExporter")))
    tracing.tracer = provider.get_tracer("tailrace")
    return provider.shutdown


def _start_metrics(role: str) -> Callable[[], None]:
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    reader = PeriodicExportingMetricReader(_exporter("METRICS", "metric_exporter", "OTLPMetricExporter"))
    provider = MeterProvider([reader], _resource(role), shutdown_on_exit=False)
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
    return provider.shutdown


def _observer(instrument: Instrument) -> "Callable[[CallbackOptions], Iterable[Observation]]":
    from opentelemetry.metrics import Observation

    # A worker reports under its own name, so it must not resend the counts of the worker that it replaced.
    return lambda _: [
        Observation(VALUES.own[slot] - VALUES.inherited[slot], {instrument.label: value} if value else None)
        for value, slot in instrument.slots.items()
    ]


def _setting(signal: str, name: str) -> tuple[str, str]:
    """The variable that decides, the signal's own or the general one, and its value."""
    own, general = f"OTEL_EXPORTER_OTLP_{signal}_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    variable = own if os.environ.get(own) else general
    return variable, os.environ.get(variable, "").strip()


def _exporter(signal: str, module: str, name: str) -> Any:
    variable, given = _setting(signal, "PROTOCOL")
    protocol = given.lower() or "http/protobuf"
    if protocol not in _PROTOCOLS:
        raise SetupError(f"{variable} must be http/protobuf or grpc, not {given!r}")
    where, endpoint = _setting(signal, "ENDPOINT")
    if endpoint and protocol != "grpc" and not _is_http_url(endpoint):
        raise SetupError(f"{where} must look like http://collector:4318")
    kind = _PROTOCOLS[protocol]
    try:
        return getattr(import_module(f"opentelemetry.exporter.otlp.proto.{kind}.{module}"), name)()
    except ImportError:
        raise SetupError(
            f"{variable}={protocol} needs: pip install opentelemetry-exporter-otlp-proto-{kind}"
        ) from None


def _is_http_url(text: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False


def _resource(role: str) -> "Resource":
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    ours: dict[str, str | int] = {
        "service.name": f"tailrace-{role}",
        "service.version": version("tailrace"),
        "service.instance.id": f"{socket.gethostname()}-{os.getpid()}",  # each worker reports for itself
        "process.pid": os.getpid(),  # tells workers apart even if the operator names the instance
    }
    return Resource.create(ours).merge(OTELResourceDetector().detect())
