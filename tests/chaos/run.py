"""One run on one set-up: storms of faults under traffic, each followed by a calm in which all catch up."""

import asyncio
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count, product
from pathlib import Path
from random import Random

import uvloop

from tailrace_edge.hub import fan_out
from tests.support import LANES, Server, eventually
from tests.support.guards import HOOK_SECRET
from tests.support.proxy import Proxy

from . import listening, rooms, sleepers, threads
from .checker import SETTLED_MS
from .commenters import REFUSALS
from .faults import LINK_FAULTS, SERVER_FAULTS, WORKERS, OtherFaults, RedisFaults, kill_worker
from .journal import LARGE, PARTITIONS, transcribe
from .publishers import ON_WRITERS, Publisher
from .records import Calm, Channel, Records, now, same_place
from .setups import SETUPS
from .store import Store
from .subscribers import TRANSPORTS, Subscriber

# Name: share of the messages, keep_messages, keep_for in seconds. Quiet channels show what the next
# message would hide, such as a missed ring, and are often empty after a flush.
CHANNELS = {
    "whole": (300, None, None),
    "long": (300, 2000, None),
    "short": (250, 20, None),
    "brief": (150, None, 2),
    "crowded": (25, 50, None),
    "quiet": (3, None, None),
    "rare": (0.5, None, 2),
}
# Each server's role, lane and number of workers.
SERVERS = (
    ("writer", "fast", WORKERS),
    ("writer", "quart", 1),
    ("edge", "fast", WORKERS),
    ("edge", "quart", WORKERS),
    ("edge", "fast", 1),
)
SUBSCRIBERS = 72
LISTENERS = 32  # on the modules' protocols
CROWD = fan_out.CROWD * 3 // 2  # more on one channel of the last edge, so that they are served in bulk
BULK_PATHS = ("pages written to a crowd at once", "joins without a read")
BURST_SECONDS = 1  # short, so that those who fall behind still meet trimming
VISITS_A_SECOND = 5
STORM_FAULTS = 15
CALM_SECONDS = 40  # to catch up in; only a failing run waits this long
_STARTS = ({}, {"after": "0"}, {"last": 5})


def _rules():
    return f"[limits]\nburst_seconds = {BURST_SECONDS}\n" + "".join(
        f'[[channels]]\nmatch = "{name}"\nsubscribe = "anyone"\npublish = "anyone"\ndedupe_for = "1d"\n'
        'rate_limit = "none"\nclient_events = "any"\npost_bytes = "16MiB"\n'
        f"keep_messages = {messages or repr('all')}\nkeep_for = '{f'{seconds}s' if seconds else 'forever'}'\n"
        for name, (_, messages, seconds) in CHANNELS.items()
    )


class Run:
    """The seed fixes each actor's choices. How they interleave is up to the machine."""

    def __init__(self, setup_name, folder, seed):
        self._folder, self._seed = folder, f"{seed} {setup_name}"
        channels = {
            name: Channel(keep, age and age * 1000, BURST_SECONDS * 1000)
            for name, (_, keep, age) in CHANNELS.items()
        }
        self._setup = SETUPS[setup_name](folder / "redis", self.random("set-up"), channels)
        self.records = Records(self._setup.keeps_acknowledged, channels)
        self.counts, self.deliveries = Counter(), Counter()
        self.stormy = asyncio.Event()
        self._cleanup, self._rooms = ExitStack(), rooms.Rooms(self, self._setup)
        self._servers = {"writer": {}, "edge": {}}  # each with its lane
        self._with_workers = {"writer": [], "edge": []}
        self._redis_links, self._writer_links, self._tasks, self._publishers = [], [], [], []

    def random(self, actor):
        return Random(f"{self._seed} {actor}")

    def pick_channel(self, random):
        return random.choices(list(CHANNELS), [share for share, _, _ in CHANNELS.values()])[0]

    def perform(self, faults, deliveries):
        """Go on until there have been at least so many of both. Returns the records."""
        with self._setup.redis, self._cleanup:
            self._store = self._cleanup.enter_context(Store(self._folder, self._setup.on_s3))
            site = threads.Threads(self, self._setup, self._folder, self._store.place)
            self._threads = self._cleanup.enter_context(site)
            config = _rules() + rooms.CONFIG + listening.LOCATIONS + self._threads.config
            (self._folder / "tailrace.toml").write_text(config)
            for server in SERVERS:
                self._cleanup.callback(self._launch(*server).kill)
            uvloop.run(self._perform(faults, deliveries))
        for server in [*self._servers["writer"], *self._servers["edge"]]:
            if "Traceback" in server.log:
                self.records.surprises.append(f"a traceback in {server.log_path}")
        for line in (self._folder / "bulk.log").read_text().splitlines():
            number, _, path = line.partition(" ")
            self.counts[path] += int(number)
        self.records.surprises += [f"no {path}" for path in BULK_PATHS if not self.counts[path]]
        self.records.surprises += listening.unserved(self.records)
        others = self.records.threads.channels | self.records.rooms.channels
        transcribe(self._folder / "redis", self.records.channels | others)
        slept, in_faults = sleepers.exercised(self.records.faults, self._folder / "redis")
        exercised = {**threads.exercised(self.records), **rooms.exercised(self.records), **slept}
        self.counts.update(exercised | in_faults)
        self.records.surprises += [f"no {what}" for what in [*exercised, *REFUSALS] if not self.counts[what]]
        return self.records

    def _link(self, server):
        """A proxy in front of `server`, for the rest of the run."""
        return self._cleanup.enter_context(Proxy(server))

    def _launch(self, role, lane, workers):
        url, peers = self._setup.redis.url, self._servers[role]
        if self._setup.can_be_proxied:
            self._redis_links.append(link := self._link(self._setup.redis))
            url = f"redis://127.0.0.1:{link.port}"
        flags = ["--config", self._folder / "tailrace.toml", "--redis", url, "--partitions", PARTITIONS]
        flags += self._store.place.options["flags"]
        env = self._store.environment()
        if role == "writer":
            flags += [*self._setup.writer_flags, "--blob-threshold", LARGE - 1]
            env["TAILRACE_HOOK_SECRET"] = HOOK_SECRET
        else:
            writer = list(self._servers["writer"])[len(peers) % 2]
            self._writer_links.append(link := self._link(writer))
            flags += ["--writer", f"http://127.0.0.1:{link.port}", "--heartbeat", 1, "--drain", 1]
            env["PYTHONPATH"] = str(Path(__file__).with_name("counting"))
            env["CHAOS_BULK_LOG"] = str(self._folder / "bulk.log")
        flags += ["--workers", workers, *LANES[lane]]
        server = Server(role, flags, log_path=self._folder / f"{role}{len(peers)}.log", env=env)
        peers[server] = lane
        if workers > 1:
            self._with_workers[role].append(server)
        return server.launch()

    async def _perform(self, faults, deliveries):
        edges, writers = self._servers["edge"], self._servers["writer"]
        links = self.client_links = {server: self._link(server) for server in [*edges, *writers]}
        servers = [(role, SERVER_FAULTS, list(members)) for role, members in self._servers.items()]
        servers += [(role, [kill_worker], members) for role, members in self._with_workers.items()]
        linked = {
            "client link": list(links.values()),
            "edge-to-writer link": self._writer_links,
            "Redis link": self._redis_links,
            "store link": self._store.links,
        }
        sources = [
            RedisFaults(self._setup, self.random("Redis")),
            OtherFaults(servers, self.random("servers")),
        ]
        for kind, members in linked.items():
            if members:
                sources.append(OtherFaults([(kind, LINK_FAULTS, members)], self.random(kind)))
        for server in links:
            await asyncio.to_thread(server.wait_ready)
        async with asyncio.TaskGroup() as self._group:
            self._edge_ports = {links[edge].port: lane for edge, lane in edges.items()}
            self._add_publishers(writer_ports := [links[writer].port for writer in writers])
            for actor in await self._threads.actors(writer_ports, self._edge_ports):
                self._spawn(actor)
            self._rooms.start(writers, edges, self._spawn)
            self._add_subscribers(range(SUBSCRIBERS // 2))
            self._add_listeners(range(LISTENERS // 2))
            self._add_crowd(links[list(edges)[-1]].port)
            await self._calm()  # so that these start on empty channels
            latecomers = range(SUBSCRIBERS // 2, SUBSCRIBERS)
            asyncio.get_running_loop().call_later(1, self._add_subscribers, latecomers)
            asyncio.get_running_loop().call_later(1, self._add_listeners, range(LISTENERS // 2, LISTENERS))
            self._spawn(self._add_visitors())
            settling = None  # threads and rooms have calms of their own, which go on during the last checks
            while len(self.records.faults) < faults or self.deliveries.total() < deliveries:
                if settling and not all(await asyncio.gather(*settling)):
                    break
                before, earlier = self.deliveries.total(), len(self.records.faults)
                await self._storm(sources)
                calms = (
                    self._threads.settle(self.records.faults[earlier:], CALM_SECONDS),
                    self._rooms.settle(),
                )
                settling = [self._group.create_task(each) for each in calms]
                if not await self._calm() or self.deliveries.total() == before:
                    break
            # On a log at rest each start has one right place, and what Redis should hold must be there.
            await asyncio.sleep(SETTLED_MS / 1000 + 0.1)
            for number, (transport, start) in enumerate(product(TRANSPORTS, _STARTS)):
                for subscriber in self._subscribers(f"final{number}", transport, list(CHANNELS), start):
                    self._spawn(subscriber.listen())
            await self._calm()
            for name, task in zip(("threads", "rooms"), settling, strict=True):
                ended = now()
                await task
                self.counts[f"seconds of waiting for the {name} alone"] = round((now() - ended) / 1000)
            for task in self._tasks:
                task.cancel()

    def _spawn(self, coroutine):
        self._tasks.append(self._group.create_task(coroutine))

    def _add_publishers(self, writer_ports):
        keyed, keyless = ["single", "post", "command"] * 2 + ["batch"] * 6, ["single", "post", "command"]
        for number, way in enumerate([*keyed, *keyless, "batch", "batch", "batch", *listening.WAYS]):
            ports = writer_ports if way in ON_WRITERS else list(self._edge_ports)
            self._publishers.append(Publisher(self, f"{way}{number}", way, ports, number < len(keyed)))
            self._spawn(self._publishers[-1].publish())

    def _add_subscribers(self, numbers):
        for number in numbers:
            transport, turn = TRANSPORTS[number % 4], number // 4
            name = f"{transport}{number}"
            random = self.random(f"channels of {name}")
            channels = random.sample(list(CHANNELS), random.randint(2, len(CHANNELS)) if turn % 2 else 1)
            for subscriber in self._subscribers(name, transport, channels, _STARTS[turn % 3]):
                self._spawn(subscriber.listen())

    def _add_listeners(self, numbers):
        for number in numbers:
            self._spawn(listening.listener(self, number, self._edge_ports).listen())

    def _add_crowd(self, home):
        for number in range(CROWD):
            name, transport = f"crowd{number}", ("ws", "sse")[number % 2]
            self._spawn(Subscriber(self, name, transport, ["crowded"], {}, self._edge_ports, home).listen())

    async def _add_visitors(self):
        """Subscriptions that begin in the middle of faults."""
        random = self.random("visitors")
        for number in count():
            await asyncio.sleep(random.expovariate(VISITS_A_SECOND))
            await self.stormy.wait()
            transport, start = random.choice(TRANSPORTS), random.choice(_STARTS)
            channels = random.sample(list(CHANNELS), random.randint(1, 2))
            for subscriber in self._subscribers(f"visitor{number}-{transport}", transport, channels, start):
                self._spawn(subscriber.visit())
            if number % 2:
                self._spawn(listening.listener(self, LISTENERS + number // 2, self._edge_ports).visit())

    def _subscribers(self, name, transport, channels, start):
        """One, unless it polls with `after=0`: only a one-channel cursor then says where it starts."""
        groups = [[each] for each in channels] if transport == "poll" and "after" in start else [channels]
        return [Subscriber(self, name, transport, group, start, self._edge_ports) for group in groups]

    async def _storm(self, sources):
        faults = self.records.faults
        enough = len(faults) + STORM_FAULTS

        async def inflict(source, least):
            while least > 0 or len(faults) < enough:
                faults.append(await source.inflict())
                least -= 1

        self.stormy.set()
        async with asyncio.TaskGroup() as group:
            for source in sources:
                group.create_task(inflict(source, least=3))
        self.stormy.clear()

    async def _calm(self):
        """Wait for everyone to catch up, and return whether they did. The checker judges for itself."""
        heads, stragglers = {}, None

        async def caught_up():
            nonlocal stragglers
            await asyncio.sleep(0.2)
            if any(publisher.waiting for publisher in self._publishers):
                return False
            await read_heads()
            if not all(
                each.events and same_place(each.events[-1].id, heads[each.channel])
                for each in self.records.subscriptions
                if each.left is None
            ):
                return False
            if stragglers is None or stragglers.heads != heads:
                stragglers = listening.Stragglers(self.records, self._folder / "redis", heads)
            return not stragglers.remain()

        async def read_heads():
            heads.update(await asyncio.to_thread(lambda: {name: self._setup.head(name) for name in CHANNELS}))

        done = False
        with suppress(TimeoutError):
            done = await eventually(caught_up, "everyone to catch up", CALM_SECONDS)
        if not done:
            await read_heads()
        self.records.calms.append(Calm(now(), heads, sum(bool(each.waiting) for each in self._publishers)))
        return done
