"""The writer's parts, wired together."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct
from quart import Blueprint

from tailrace_shared.blobs.fetching import Fetcher
from tailrace_shared.blobs.part_cache import PartCache
from tailrace_shared.blobs.store import open_blobs
from tailrace_shared.config.settings import InForce, Options, Settings
from tailrace_shared.config.watching import Source
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.history import History
from tailrace_shared.http.locations import Locations, Protocol
from tailrace_shared.http.proxies import Proxies
from tailrace_shared.http.routes import Route
from tailrace_shared.process.server import serve
from tailrace_shared.streams.append.appender import Appender
from tailrace_shared.streams.firehose.reader import Firehose
from tailrace_shared.streams.hibernation.waker import Waker
from tailrace_shared.streams.listing.pages import ChannelPages
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.bans import Bans
from tailrace_shared.streams.moderation.locks import Locks
from tailrace_shared.streams.moderation.moderator import Moderator
from tailrace_shared.streams.presence.directory import Directory
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.room import Room
from tailrace_shared.streams.signals.sender import SignalSender
from tailrace_shared.streams.surveys import Surveyor

from .admin.bars import Bars, bar_routes
from .admin.inside.processes import Processes
from .admin.inside.routes import Inside, inside_routes
from .admin.routes import Admin, admin_routes
from .admin.senders import Senders, sender_routes
from .console.serving import console_blueprint
from .edits.routes import Editing, edit_routes
from .firehose.routes import FirehosePolls, firehose_routes
from .jobs.hibernation import Hibernation
from .jobs.sweep import Sweep
from .locations.channels import Channels
from .locations.listing import Lister
from .locations.nchan import Nchan
from .locations.push_stream import PushStream
from .locations.relay import Relay
from .posts.checks import Posts
from .publish.large import Offloader
from .publish.routes import Publishing, Storing, publish_routes
from .publish.signals import Signalling, signal_routes
from .webhooks.routes import webhook_routes
from .webhooks.service import Webhooks


class WriterOptions(Struct, frozen=True):
    wait_replicas: int
    blob_threshold: int  # bytes
    blob_grace: float  # seconds
    proxies: Proxies
    console: bool
    dev_ticket: bytes | None  # what the console may exchange for the API key


def run_writer(options: Options, in_force: InForce, source: Source, own: WriterOptions) -> int:
    return serve("writer", options, in_force, source, lambda log: Writer(options, in_force, own, log))


class Writer:
    origins = None  # its key belongs in no page but its own console

    def __init__(self, options: Options, in_force: InForce, own: WriterOptions, log: Log) -> None:
        blobs, room = open_blobs(options.blobs, options.prefix), Room(log)
        retention = Retention(log, in_force)
        waker = Waker(log, retention, room, blobs, own.blob_grace)
        appender = Appender(log, retention, room, own.wait_replicas, waker)
        log.parts = self._parts = PartCache(blobs, in_force.settings.limits.blob_bytes)
        fetcher = Fetcher(blobs, in_force.settings.limits.blob_bytes, BUDGET.evict_stalled)
        moderator = Moderator(log, retention, own.wait_replicas, waker)
        self._large = Offloader(log, appender, blobs, own.blob_threshold) if blobs else None
        storing, surveyor = Storing(appender, self._large), Surveyor(log, in_force)
        self._channels = channels = Channels(in_force, log, storing, moderator, surveyor)
        posts = Posts(in_force, log, appender)
        self._publishing = Publishing(in_force, storing, posts, Relay(channels).answer)
        self._signalling = Signalling(in_force, SignalSender(log, in_force))
        self._editing = Editing(in_force, log, storing, posts, moderator)
        directory = Directory(log, in_force)
        self._admin = Admin(in_force, log, moderator, History(log, fetcher, in_force), directory)
        bans = Bans(log, moderator.writes)
        self._bars = Bars(in_force, log, moderator, bans, Locks(log, moderator.writes))
        self._senders = Senders(log, moderator, blobs)
        processes = Processes(log, in_force, surveyor, bans, options.bind[1])
        self._inside = Inside(in_force, log, self._admin, retention, ChannelPages(log, in_force), processes)
        firehose = Firehose(log, fetcher, in_force)
        self._polls = FirehosePolls(firehose, self._admin.admit)
        self._webhooks = Webhooks(log, firehose, in_force, directory)
        self._nchan = Nchan(channels, own.proxies)
        push_stream = PushStream(channels, Lister(log, in_force, surveyor), own.proxies)
        protocols: dict[str, Protocol] = {"nchan": self._nchan.admit, "push-stream": push_stream.admit}
        self._locations = Locations(in_force, own.proxies, protocols, False)
        self._blueprints = [console_blueprint(in_force, own.dev_ticket)] if own.console else []
        sweep = Sweep(log, in_force, retention, room, bans, blobs, own.blob_grace, waker)
        self._in_force, self._retention, self._fetcher = in_force, retention, fetcher
        self._tasks = [
            processes.run,
            retention.run,
            sweep.run,
            fetcher.run,
            surveyor.run,
            directory.run,
            self._webhooks.run,
        ]
        if waker.sleeper is not None:
            self._tasks += log.parts.run, Hibernation(log, in_force, retention, waker.sleeper).run

    def routes(self) -> list[Route]:
        return [
            *publish_routes(self._publishing),
            *signal_routes(self._signalling),
            *admin_routes(self._admin),
            *inside_routes(self._inside, self._admin.admit),
            *firehose_routes(self._polls),
            *webhook_routes(self._webhooks, self._admin.admit),
            *edit_routes(self._editing),
            *bar_routes(self._bars, self._admin.admit),
            *sender_routes(self._senders, self._admin.admit),
        ]

    def locations(self) -> Locations:
        return self._locations

    def blueprints(self) -> list[Blueprint]:
        return self._blueprints

    def tasks(self) -> Sequence[Callable[[], Awaitable[None]]]:
        return self._tasks

    async def prepare(self) -> None:
        await self._webhooks.started()

    async def reloaded(self, before: Settings) -> None:
        self._fetcher.most_bytes = self._parts.blob_bytes = self._in_force.settings.limits.blob_bytes
        self._retention.hurry()
        self._nchan.recheck()
        await self._webhooks.reloaded()

    async def drain(self) -> None:
        self._webhooks.stop()
        self._nchan.drain()
        self._polls.drain()

    def is_busy(self) -> bool:
        working = self._channels.tasks or self._senders.tasks or (self._large and self._large.tasks)
        return bool(working) or self._webhooks.is_busy()
