"""The routes that tell an operator how a process is: /healthz, /readyz and /metrics."""

from collections.abc import Callable

import quart

from tailrace_shared.http.asgi.app import as_quart
from tailrace_shared.http.response import Response
from tailrace_shared.telemetry import prometheus

_OK = Response(200, b'{"status":"ok"}')


def probes_blueprint(check_ready: Callable[[], None]) -> quart.Blueprint:
    """`check_ready` raises the problem to answer with."""
    blueprint = quart.Blueprint("probes", __name__)

    @blueprint.get("/healthz")
    async def liveness() -> quart.Response:
        return as_quart(_OK)

    @blueprint.get("/readyz")
    async def readiness() -> quart.Response:
        check_ready()
        return as_quart(_OK)

    return blueprint


def metrics_blueprint(role: str) -> quart.Blueprint:
    blueprint = quart.Blueprint("metrics", __name__)

    @blueprint.get("/metrics")
    async def scrape() -> quart.Response:
        return quart.Response(prometheus.exposition(role), content_type=prometheus.CONTENT_TYPE)

    return blueprint
