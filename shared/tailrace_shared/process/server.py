"""One process's life: start the app, listen; on SIGTERM turn unready, drain, stop listening, finish."""

import asyncio
import gc
import os
import signal
import socket
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Protocol

import anyio
import structlog
import uvloop

from tailrace_shared.config.settings import InForce, Options
from tailrace_shared.http.asgi.app import build_app
from tailrace_shared.http.asgi.server import Hypercorn
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.fast.lane import Lane, Requests
from tailrace_shared.http.fast.poller import best_poller
from tailrace_shared.http.fast.sockets import Socket, Sockets
from tailrace_shared.http.origins import Origins
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response
from tailrace_shared.http.routes import Route, Service
from tailrace_shared.model.problems import Problem, SetupError
from tailrace_shared.streams.log import Log
from tailrace_shared.telemetry import metrics, otlp, prometheus
from tailrace_shared.telemetry.instruments import BOARD

from . import gauges
from .listener import Acceptor, listen, raise_file_limit
from .memory import tidy
from .workers import SETUP_FAILED, Worker, run_workers

logger = structlog.get_logger()

GRACE_SECONDS = 8  # after the drain, for requests that were accepted: more than a publish can take
_TICK_SECONDS = 0.5
_QUART_ACCEPTS = 32  # in a turn of the loop: each costs far more than on the fast lane
_OK = b'{"status":"ok"}'


class Role(Protocol):
    """What makes a process an edge or a writer."""

    @property
    def origins(self) -> Origins | None: ...

    def routes(self) -> Iterable[Route]: ...

    def tasks(self) -> Sequence[Callable[[], Awaitable[None]]]:
        """What runs for as long as the process does."""

    async def drain(self) -> None:
        """Send clients away. Requests are still served meanwhile."""

    def is_busy(self) -> bool:
        """Whether it has accepted work that no open request stands for."""


def serve(name: str, options: Options, in_force: InForce, make_role: Callable[[Log], Role]) -> int:
    """Run until told to stop, and return the exit status."""
    raise_file_limit()
    listeners = listen(options.bind, options.workers, in_force.settings.limits.stall_seconds)
    scraped = (
        listen(options.metrics_bind, 1, in_force.settings.limits.stall_seconds)[0]
        if options.metrics_bind
        else None
    )
    BOARD.share(options.workers)
    host, port = options.bind
    logger.info(
        f"{name} listening", bind=f"{host}:{port}", workers=options.workers, fast_lane=options.fast_lane
    )
    # Connections are many, long-lived and free of cycles, so young objects are collected in small
    # steps, and all of them seldom.
    gc.freeze()
    gc.set_threshold(1000, 2, 500)

    def work(worker: Worker) -> int:
        status = 0
        try:
            BOARD.claim(worker.number)
            with ExitStack() as cleanup:
                otlp.start(name, cleanup)
                uvloop.run(_Process(name, options, in_force, worker, make_role).run(scraped))
        except* SetupError as errors:
            logger.error(f"the {name} cannot run", cause=_first(errors))
            status = SETUP_FAILED
        return status

    return run_workers(listeners, work)


def _first(error: BaseException) -> str:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)


class _Process:
    def __init__(
        self, name: str, options: Options, in_force: InForce, worker: Worker, make_role: Callable[[Log], Role]
    ):
        self._name = name
        self._options = options
        self._in_force = in_force
        self._worker = worker
        self._log = Log(options.redis, options.prefix, options.partitions)
        self._role = make_role(self._log)
        self._stopping = asyncio.Event()
        self._hurry = asyncio.Event()

    async def run(self, scraped: socket.socket | None) -> None:
        options, in_force = self._options, self._in_force
        role, limits = self._role, self._in_force.settings.limits
        BUDGET.most = limits.buffer_bytes
        metrics.BUDGET_LIMIT.set(BUDGET.most)
        probes = [
            Route(b"GET", b"/healthz", lambda _: Response(200, _OK), channel=False, hot=False),
            Route(b"GET", b"/readyz", self._readiness, channel=False, hot=False),
        ]
        service = Service([*probes, *role.routes()], limits, role.origins)
        app = build_app(f"tailrace_{self._name}", service, close_connections=options.fast_lane)
        hypercorn = Hypercorn(app, service)
        sockets = Sockets(best_poller(), limits.stall_seconds)
        lane = Lane(service, sockets, hypercorn.take)

        self._hear_signals()
        await app.startup()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._log.run)
            tasks.start_soon(self._run_role)
            tasks.start_soon(_expire, sockets)
            tasks.start_soon(tidy, partial(_held, sockets, hypercorn), in_force.settings.rules.of.cache_clear)
            if options.fast_lane:
                acceptor = Acceptor(self._worker.listener, lane.take)
            else:
                acceptor = Acceptor(self._worker.listener, hypercorn.accept, _QUART_ACCEPTS)
            if scraped is not None:
                self._serve_metrics(scraped)
            if scraped is not None or otlp.wanted("METRICS"):
                tasks.start_soon(gauges.watch_loop)
                tasks.start_soon(gauges.watch_resources, self._log)
            await self._stopping.wait()
            logger.info(f"{self._name} stopping")
            self._worker.set_ready(False)
            lane.keep_alive = False
            await self._unless_hurried(role.drain)
            acceptor.close()
            await self._unless_hurried(lambda: self._finish(service, sockets, hypercorn))
            tasks.cancel_scope.cancel()
        await app.shutdown()

    def _serve_metrics(self, listener: socket.socket) -> None:
        def scrape(_: Request) -> Response:
            return Response(200, prometheus.exposition(self._name), prometheus.CONTENT_TYPE)

        service = Service([Route(b"GET", b"/metrics", scrape, channel=False)], self._in_force.settings.limits)
        app = build_app("tailrace_metrics", service, close_connections=True)
        Acceptor(listener, Hypercorn(app, service).accept)

    async def _run_role(self) -> None:
        async with anyio.create_task_group() as tasks:
            for task in self._role.tasks():
                tasks.start_soon(task)  # type: ignore[arg-type]
            await self._log.opened.wait()
            self._worker.set_ready(not self._stopping.is_set())

    def _readiness(self, _: Request) -> Response:
        if self._stopping.is_set():
            raise Problem("unavailable", f"the {self._name} is draining")
        if not self._worker.all_ready:
            raise Problem("unavailable", f"the {self._name} has not reached Redis yet")
        return Response(200, _OK)

    def _hear_signals(self) -> None:
        loop = asyncio.get_running_loop()

        def signalled(number: int) -> None:
            # A second Ctrl-C means now. SIGTERM comes twice when it is sent to us and our parent.
            if self._stopping.is_set() and number == signal.SIGINT:
                self._hurry.set()
            self._stopping.set()

        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, signalled, number)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        if self._worker.parent is not None:
            loop.add_reader(self._worker.parent, os._exit, 1)

    async def _unless_hurried(self, step: Callable[[], Awaitable[None]]) -> None:
        async with anyio.create_task_group() as race:

            async def finish() -> None:
                await step()
                race.cancel_scope.cancel()

            race.start_soon(finish)
            await self._hurry.wait()
            race.cancel_scope.cancel()

    async def _finish(self, service: Service, sockets: Sockets, hypercorn: Hypercorn) -> None:
        """Let accepted requests and last words get out, for a while."""
        filters = [
            rule.filter_timeout / 1000 for rule in self._in_force.settings.rules.all if rule.filter_url
        ]
        deadline = time.monotonic() + GRACE_SECONDS + max(filters, default=0)

        def busy() -> bool:
            return (
                bool(service.tasks)
                or self._role.is_busy()
                or any(
                    isinstance(each, Socket) and (not isinstance(each.owner, Requests) or each.owner.busy)
                    for each in sockets.poller.watched.values()
                )
            )

        while busy() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        await hypercorn.stop(max(0.0, deadline - time.monotonic()))
        if service.tasks or self._role.is_busy():
            logger.warning("stopping with requests unfinished")


def _held(sockets: Sockets, hypercorn: Hypercorn) -> int:
    """Roughly, in bytes: the budget, and the connections' fixed cost on each lane."""
    return BUDGET.used + 1024 * len(sockets.poller.watched) + 40 * 1024 * len(hypercorn)


async def _expire(sockets: Sockets) -> None:
    while True:
        await asyncio.sleep(_TICK_SECONDS)
        sockets.expire()
        metrics.BUDGET_USED.set(BUDGET.used)
