"""One process's life: start the app, listen; on SIGTERM turn unready, drain, stop listening, finish."""

import asyncio
import gc
import os
import signal
import socket
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Protocol

import anyio
import structlog
import uvloop
from msgspec import Struct, field
from quart import Blueprint

from tailrace_shared.config.settings import InForce, Options, Settings
from tailrace_shared.config.watching import Source
from tailrace_shared.http.asgi.lane import AsgiLane
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.locations import Locations
from tailrace_shared.http.origins import Origins
from tailrace_shared.http.routes import Route, Service
from tailrace_shared.http.serving.poller import best_poller
from tailrace_shared.http.serving.server import HttpServer
from tailrace_shared.http.serving.sockets import Sockets
from tailrace_shared.model.problems import Problem, SetupError
from tailrace_shared.streams.log import Log
from tailrace_shared.telemetry import metrics, otlp
from tailrace_shared.telemetry.instruments import VALUES

from . import gauges
from .listener import Acceptor, listen, raise_file_limit, tune
from .memory import release_memory
from .probes import metrics_blueprint, probes_blueprint
from .reloading import Reloader
from .workers import SETUP_FAILED, Worker, run_workers

logger = structlog.get_logger()

GRACE_SECONDS = 8  # after the drain, for requests that were accepted: more than a publish can take
_TICK_SECONDS = 0.5
_FAST_ACCEPTS = 64  # in a turn of the loop
_ASGI_ACCEPTS = 32  # fewer, as each costs far more


class Role(Protocol):
    """What makes a process an edge or a writer."""

    @property
    def origins(self) -> Origins | None: ...

    def routes(self) -> Iterable[Route]: ...

    def locations(self) -> Locations: ...

    def blueprints(self) -> Iterable[Blueprint]:
        """What the role serves outside the route table."""

    def tasks(self) -> Sequence[Callable[[], Awaitable[None]]]:
        """What runs for as long as the process does."""

    async def prepare(self) -> None:
        """What must be done, once Redis has been reached, before the process is ready."""

    async def reloaded(self, before: Settings) -> None:
        """Bring whatever outlasts a request in line with the settings in force."""

    async def drain(self) -> None:
        """Send clients away. Requests are still served meanwhile."""

    def is_busy(self) -> bool:
        """Whether accepted work is still running, apart from open requests."""


def serve(
    name: str, options: Options, in_force: InForce, source: Source, make_role: Callable[[Log], Role]
) -> int:
    """Run until told to stop, and return the exit status."""
    raise_file_limit()
    reloader = Reloader(source, in_force, options.redis)
    stall_seconds = in_force.settings.limits.stall_seconds
    listeners = listen(options.bind, options.workers, stall_seconds)
    metrics_listener = listen(options.metrics_bind, 1, stall_seconds)[0] if options.metrics_bind else None
    VALUES.share(options.workers)
    host, port = options.bind
    logger.info(
        f"{name} listening", bind=f"{host}:{port}", workers=options.workers, fast_lane=options.fast_lane
    )
    # Connections are many, long-lived and free of cycles, so full collections can be rare.
    gc.freeze()
    gc.set_threshold(1000, 2, 500)

    def work(worker: Worker) -> int:
        status = 0
        try:
            VALUES.claim(worker.number)
            reloader.inherit()
            with ExitStack() as cleanup:
                otlp.start(name, cleanup)
                uvloop.run(
                    _Process(name, options, in_force, reloader, worker).run(make_role, metrics_listener)
                )
        except* SetupError as errors:
            logger.error(f"the {name} cannot run", cause=_first(errors))
            status = SETUP_FAILED
        return status

    try:
        return run_workers(listeners, work, reloader.watch)
    finally:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # or Python would put back the default as it exits


def _first(error: BaseException) -> str:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)


class _Process(Struct):
    _name: str
    _options: Options
    _in_force: InForce
    _reloader: Reloader
    _worker: Worker
    _stopping: asyncio.Event = field(default_factory=asyncio.Event)

    async def run(self, make_role: Callable[[Log], Role], metrics_listener: socket.socket | None) -> None:
        options, limits = self._options, self._in_force.settings.limits
        BUDGET.most = limits.buffer_bytes
        metrics.BUDGET_LIMIT.set(BUDGET.most)
        role = make_role(log := Log(options.redis, options.prefix, options.partitions))
        service = Service(role.routes(), limits, role.origins)
        service.locate = role.locations().find
        blueprints = probes_blueprint(self._check_ready), *role.blueprints()
        asgi, sockets = AsgiLane(service, blueprints), Sockets(best_poller(), limits.stall_seconds)
        server = HttpServer(asgi, sockets, fast_lane=options.fast_lane)

        def held() -> int:
            """Roughly, in bytes: the budget, and the fixed cost of connections and of requests in Quart."""
            return BUDGET.used + 1024 * len(sockets.poller.watched) + 40 * 1024 * len(asgi.tasks)

        async def reloaded(before: Settings) -> None:
            limits = self._in_force.settings.limits
            service.set_limits(limits)
            BUDGET.most, sockets.stall_seconds = limits.buffer_bytes, limits.stall_seconds
            metrics.BUDGET_LIMIT.set(BUDGET.most)
            await role.reloaded(before)
            if not self._stopping.is_set():
                tune(self._worker.listener, limits.stall_seconds)

        self._handle_signals(graceful := anyio.CancelScope())
        await asgi.app.startup()
        async with anyio.create_task_group() as tasks:
            for task in (log.run, *role.tasks()):
                tasks.start_soon(task)  # type: ignore[arg-type]
            tasks.start_soon(self._become_ready, log, role)
            tasks.start_soon(self._reloader.follow, reloaded)
            tasks.start_soon(_expire, sockets)
            tasks.start_soon(release_memory, held, lambda: self._in_force.settings.rules.of.cache_clear())
            a_turn = _FAST_ACCEPTS if options.fast_lane else _ASGI_ACCEPTS
            # A writer's callers wait for each answer, so its connections are never gathered.
            acceptor = Acceptor(self._worker.listener, server.take, a_turn, gathers=self._name == "edge")
            if metrics_listener is not None:
                metrics_lane = AsgiLane(Service([], limits), [metrics_blueprint(self._name)])
                metrics_server = HttpServer(metrics_lane, sockets, fast_lane=False)
                metrics_server.keep_alive = False
                Acceptor(metrics_listener, metrics_server.take, _ASGI_ACCEPTS)
            if metrics_listener is not None or otlp.wanted("METRICS"):
                tasks.start_soon(gauges.watch, log)
            await self._stopping.wait()
            logger.info(f"{self._name} stopping")
            self._worker.set_ready(False)
            server.keep_alive = False
            with graceful:
                await role.drain()
                acceptor.close()
                await self._finish(lambda: bool(service.tasks) or role.is_busy(), server)
            sockets.abort_all()  # or a request could still be read, and then be cancelled half way
            tasks.cancel_scope.cancel()
        await asgi.app.shutdown()

    async def _become_ready(self, log: Log, role: Role) -> None:
        await log.opened.wait()
        await role.prepare()
        self._worker.set_ready(not self._stopping.is_set())

    def _check_ready(self) -> None:
        if self._stopping.is_set():
            raise Problem("unavailable", f"the {self._name} is draining")
        if not self._worker.all_ready:
            raise Problem("unavailable", f"the {self._name} has not reached Redis yet")

    def _handle_signals(self, graceful: anyio.CancelScope) -> None:
        loop = asyncio.get_running_loop()

        def signalled(number: int) -> None:
            # A second Ctrl-C means now. A second SIGTERM does not: it may be sent to us and to our parent.
            if self._stopping.is_set() and number == signal.SIGINT:
                graceful.cancel()
            self._stopping.set()

        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, signalled, number)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        if self._worker.parent is not None:
            loop.add_reader(self._worker.parent, os._exit, 1)

    async def _finish(self, has_work: Callable[[], bool], server: HttpServer) -> None:
        """Give accepted requests and unsent bytes a while to get out."""
        filters = [rule.filter_timeout for rule in self._in_force.settings.rules.all if rule.filter_url]
        deadline = time.monotonic() + GRACE_SECONDS + max(filters, default=0) / 1000
        while (has_work() or server.is_busy()) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        if has_work():
            logger.warning("stopping with requests unfinished")


async def _expire(sockets: Sockets) -> None:
    while True:
        await asyncio.sleep(_TICK_SECONDS)
        sockets.expire()
        metrics.BUDGET_USED.set(BUDGET.used)
