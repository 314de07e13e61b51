"""The edge's wiring: which parts there are, and what runs beside the routes."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from msgspec import Struct
from quart import Blueprint

from tailrace_edge.auth.access import Access
from tailrace_edge.auth.jwks import KeySet
from tailrace_edge.auth.revocations import Revocations
from tailrace_edge.auth.tokens import Verifier
from tailrace_edge.browser.serving import client_blueprint
from tailrace_edge.follow.marking import Marking
from tailrace_edge.follow.pages import NewestPages
from tailrace_edge.follow.reader import Reader
from tailrace_edge.follow.writes import Writes
from tailrace_edge.posts.forwarder import Forwarder
from tailrace_edge.posts.locations import LocationPosts
from tailrace_edge.protocols.nchan import routes as nchan
from tailrace_edge.protocols.push_stream.routes import PushStream
from tailrace_edge.protocols.services import Services
from tailrace_edge.protocols.v1.routes import V1
from tailrace_edge.sessions.asides import Asides
from tailrace_edge.sessions.deflater import Deflater
from tailrace_edge.sessions.presence.sending import Sender
from tailrace_edge.sessions.presence.telling import Teller
from tailrace_edge.sessions.rechecking import Rechecker
from tailrace_edge.sessions.registry import Registry
from tailrace_edge.sessions.reporter import Reporter
from tailrace_edge.sessions.signals import Signals
from tailrace_shared.blobs.fetching import Fetcher
from tailrace_shared.blobs.part_cache import PartCache
from tailrace_shared.blobs.store import open_blobs
from tailrace_shared.config.locations.changes import Lineage
from tailrace_shared.config.settings import InForce, Options, Settings
from tailrace_shared.config.watching import Source
from tailrace_shared.http.admission import AdmissionQueue
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.counts import Counts
from tailrace_shared.http.history import History
from tailrace_shared.http.locations import Locations, Protocol
from tailrace_shared.http.origins import Origins
from tailrace_shared.http.proxies import Proxies
from tailrace_shared.http.routes import Route
from tailrace_shared.process.server import serve
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.presence.directory import Directory
from tailrace_shared.streams.signals.sender import SignalSender
from tailrace_shared.streams.subscriber_count import EDGE_TOPICS, answer_surveys

# Even with no clients, an edge gives retry hints for this long: a balancer's 502 would stop an EventSource.
UNREADY_SECONDS = 5


class EdgeOptions(Struct, frozen=True):
    writer: str | None
    heartbeat: float
    drain: float
    origins: Origins
    proxies: Proxies
    jwks: str | None
    token_audience: str | None
    token_issuer: str | None


def run_edge(options: Options, in_force: InForce, source: Source, own: EdgeOptions) -> int:
    return serve("edge", options, in_force, source, partial(Edge, options, in_force, own, Writes()))


class Edge:
    def __init__(
        self, options: Options, in_force: InForce, own: EdgeOptions, writes: Writes, log: Log
    ) -> None:
        limits = in_force.settings.limits
        keys = KeySet(own.jwks) if own.jwks else None
        verifier = Verifier(in_force, keys, own.token_audience, own.token_issuer)
        blobs = open_blobs(options.blobs, options.prefix)
        log.parts = self._parts = PartCache(blobs, limits.blob_bytes)
        fetcher = Fetcher(blobs, limits.blob_bytes, BUDGET.evict_stalled)
        reader = Reader(log, fetcher, limits.tail_bytes, lambda: in_force.settings.needs_watermarks)
        self._revocations = revocations = Revocations()
        forwarder = Forwarder(own.writer, in_force, writes.note)
        pages = NewestPages(reader, writes, in_force)
        lineage = Lineage(in_force.settings.locations)
        asides = Asides(reader.is_delivering)
        signals = Signals(reader.hub, asides, SignalSender(log, in_force))
        reader.signalled, reader.expects_signals = signals.heard, lambda: in_force.settings.has_signals
        self.origins = own.origins
        self._drain_seconds = own.drain
        self._services = services = Services(
            in_force=in_force,
            access=Access(in_force, verifier, revocations, own.proxies),
            proxies=own.proxies,
            origins=own.origins,
            registry=Registry(reader.hub, limits.connections, own.heartbeat, revocations),
            asides=asides,
            signals=signals,
            deflater=Deflater(in_force),
            watermarks=reader.watermarks,
            admission=AdmissionQueue(reader.is_behind),
            history=History(log, fetcher, in_force, pages),
            counts=Counts(log),
            directory=Directory(log, in_force),
            forwarder=forwarder,
            publisher=LocationPosts(in_force, forwarder, own.proxies, lineage),
        )
        self._keys, self._fetcher, self._reader = keys, fetcher, reader
        self._rechecker = Rechecker(
            in_force, services.registry, services.access, verifier, lineage, reader.give_rule
        )
        self._members = Sender(services.registry.seating, services.directory)
        reporter = Reporter(services.registry, in_force, options.bind[1])
        self._tasks: list[Callable[[], Awaitable[None]]] = [
            *(part.run for part in (reader, services.registry, fetcher, services.admission, keys) if part),
            log.parts.run,
            partial(revocations.run, log),
            pages.run,
            Marking(log, reader.hub, in_force).run,
            self._members.run,
            Teller(services.registry.seating, services.directory).run,
            partial(answer_surveys, log, reporter.report, EDGE_TOPICS, services.registry.subscribers_of),
        ]
        if keys:
            self._tasks.append(partial(self._rechecker.follow_keys, keys.withdrawal))

    def routes(self) -> list[Route]:
        return V1(self._services).routes

    def locations(self) -> Locations:
        services = self._services
        protocols: dict[str, Protocol] = {
            "nchan": partial(nchan.admit, services),
            "push-stream": PushStream(services).route,
        }
        return Locations(services.in_force, services.proxies, protocols, True)

    def blueprints(self) -> list[Blueprint]:
        return [client_blueprint()]

    def tasks(self) -> Sequence[Callable[[], Awaitable[None]]]:
        return self._tasks

    async def prepare(self) -> None:
        await self._revocations.tried.wait()  # not for success: open channels must outlast a shard's failure

    async def reloaded(self, before: Settings) -> None:
        registry, limits = self._services.registry, self._services.in_force.settings.limits
        registry.set_capacity(limits.connections)
        registry.hub.tails.room += limits.tail_bytes - before.limits.tail_bytes
        self._fetcher.most_bytes = self._parts.blob_bytes = limits.blob_bytes
        await asyncio.gather(self._rechecker.reloaded(before), self._reader.listen_for_signals())
        if self._keys:
            await self._keys.reload()

    async def drain(self) -> None:
        unready = asyncio.sleep(min(self._drain_seconds, UNREADY_SECONDS))
        await asyncio.gather(self._services.registry.drain(self._drain_seconds), unready)
        await self._members.part()

    def is_busy(self) -> bool:
        return bool(self._services.forwarder.tasks)
