"""Export by the standard OTEL_* variables, and what happens when they or the collector are wrong."""

import os
import signal
import socket
from importlib.util import find_spec

import pytest

from tailrace_shared.telemetry.instruments import of_role
from tests.support import WebSocket, eventually, free_port

from .collector import Collector

pytestmark = pytest.mark.anyio


async def test_each_worker_exports_every_metric_and_a_replacement_counts_nothing_twice(build_stack, channel):
    with Collector() as collector:
        env = collector.env | {"OTEL_SERVICE_NAME": "front", "OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=blue"}
        stack = build_stack(edges=0)
        edge = stack.add_edge("--workers", 2, env=env)
        async with WebSocket(edge).subscribe(channel) as events:
            await stack.publish(channel, [1, 2, 3])
            await events.take(3)
            await eventually(lambda: collector.total("front", "delivery_latency_seconds") == 3, "the export")
            await eventually(lambda: collector.total("front", "deliveries") == 3, "the deliveries")
            assert collector.total("front", "connections", transport="ws") == 1
        reports = collector.reports("front")
        [busy] = [pid for pid, metrics in reports.items() if "tailrace_delivery_latency_seconds" in metrics]
        assert reports[busy].keys() == {instrument.name for instrument in of_role("edge")}
        assert reports[busy]["tailrace_deliveries"].sum.is_monotonic
        assert {call.headers["x-tenant"] for call in collector.calls} == {"blue"}

        os.kill(busy, signal.SIGKILL)
        await eventually(lambda: collector.total("front", "worker_restarts") == 1, "the replacement's report")
        assert collector.total("front", "deliveries") == 3


@pytest.mark.slow
async def test_what_is_waiting_is_sent_at_exit_and_only_the_signal_that_was_asked_for(build_stack, channel):
    with Collector() as collector:
        env = {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{collector.url}/v1/traces",
            "OTEL_BSP_SCHEDULE_DELAY": "3600000",
            "no_proxy": "127.0.0.1",
        }
        stack = build_stack(edges=0, env=env)
        await stack.post(channel, json=1, headers={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"})
        assert collector.calls == []
        assert stack.writer.terminate() == 0
        await eventually(lambda: len(collector.spans("ab" * 16)) == 2, "the spans")
        assert {call.path for call in collector.calls} == {"/v1/traces"}


@pytest.mark.parametrize("hangs", [False, True], ids=["refusing", "hanging"])
@pytest.mark.slow
async def test_a_dead_collector_disturbs_nothing_and_does_not_hold_up_exit(build_stack, channel, hangs):
    with socket.socket() as collector:
        collector.bind(("127.0.0.1", free_port()))
        if hangs:
            collector.listen()
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "3600",  # so an exit that waited for it would never come
            "OTEL_BSP_SCHEDULE_DELAY": "10",
            "OTEL_BSP_MAX_QUEUE_SIZE": "8",
            "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "4",
            "no_proxy": "127.0.0.1",
        }
        stack = build_stack(env=env, edge_flags=["--workers", 2])
        async with WebSocket(stack.edge).subscribe(channel) as events:
            for number in range(30):
                assert (await stack.post(channel, json=number)).status_code == 201
            assert await events.data(30) == list(range(30))
        for server in (stack.edge, stack.writer):
            server.send_signal(signal.SIGTERM)
        for server in (stack.edge, stack.writer):
            assert server.wait() == 0
            assert "stopping with telemetry unsent" in [record["event"] for record in server.records()]
            assert "Traceback" not in server.log


MISTAKES = [
    (
        "OTEL_EXPORTER_OTLP_PROTOCOL",
        "http/json",
        "OTLP_PROTOCOL must be http/protobuf or grpc, not 'http/json'",
    ),
    ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", "127.0.0.1:1", "METRICS_ENDPOINT must look like http://"),
    ("OTEL_METRICS_EXPORTER", "prometheus", "for Prometheus, use --metrics-bind"),
    ("OTEL_BSP_MAX_QUEUE_SIZE", "0", "an OTEL_* variable for traces has a bad value: max_queue_size"),
]
if not find_spec("grpc"):
    MISTAKES.append(
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "GRPC", "pip install opentelemetry-exporter-otlp-proto-grpc")
    )


@pytest.mark.slow
def test_a_bad_variable_stops_start_up_and_is_named(build_stack, collector):
    stack = build_stack(edges=0, writers=0, env=collector.env)
    for number, (variable, value, complaint) in enumerate(MISTAKES):
        edge = stack.add_edge("--workers", 1 + (number == 0), env={variable: value}, wait=False)
        assert edge.wait() == 78
        assert complaint in edge.log and "Traceback" not in edge.log
