"""The model answers as the real scripts do, through random changes and reads on a real Redis."""

import asyncio
import sys
from hashlib import sha1
from random import Random

import pytest

from tailrace_shared.config.limits import Limits
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.config.rules import Rule, Rules
from tailrace_shared.config.settings import InForce, Secrets, Settings
from tailrace_shared.connections.connection import Script
from tailrace_shared.model.chain import HEAD_GRACE_MS, follow
from tailrace_shared.model.positions import EVERYTHING, AfterEventId, Last, Oldest, Position, Since
from tailrace_shared.streams.append.appender import Appender
from tailrace_shared.streams.append.call import Append
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.moderator import Moderator
from tailrace_shared.streams.read import stretches
from tailrace_shared.streams.read.doorbell import PEEK_CHANNELS, PEEK_RECORD_BYTES
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.room import Room
from tailrace_shared.streams.scripts import load_script
from tests.support import RedisServer
from tests.support.model import Channel, is_message

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]

START = 4_000_000_000_000  # so far ahead that Redis expires nothing by itself
STEPS = 200
EVENT_IDS = ["a", '"a']
KINDS = {"message", "retracted", "silent", "reset", "trimmed"}
RULES = {
    "all": {},
    "one": {"keep_messages": 1},
    "three": {"keep_messages": 3},
    "three and a burst": {"keep_messages": 3, "burst": 500},
    "bytes": {"keep_bytes": 150},
    "bytes and a burst": {"keep_bytes": 150, "burst": 500},
    "a second": {"keep_for": 1000},
    "every limit": {"keep_messages": 4, "keep_bytes": 200, "keep_for": 1000, "burst": 500},
}


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


def on_our_clock(script, monkeypatch):
    """The one change to a script: it reads the time from a key."""
    text = script.text.replace(b"redis.call('TIME')", b"redis.call('LRANGE', 'clock', 0, 1)")
    monkeypatch.setattr(script, "text", text)
    monkeypatch.setattr(script, "sha", sha1(text, usedforsecurity=False).hexdigest().encode())
    return script


class Both:
    """Does each thing to the model and to Redis."""

    def __init__(self, log, rule, peek, random):
        self.model, self.rule, self.random = Channel(rule, START), rule, random
        self.log, self.primary, self._peek = log, log.primary(0), peek
        settings = Settings(Rules([rule]), Limits(burst_seconds=rule.burst / 1000), Secrets())
        retention = Retention(log, InForce(settings))
        retention.adopt(settings, [])  # no earlier rule
        retention.asked.set()
        self.appender = Appender(log, retention, Room(log), 0)
        self.moderator = Moderator(log, retention, 0)
        self.keys = log.keys.channel(0, b"c")

    async def publish(self):
        model, done = self.model, asyncio.Event()
        paddings = self.random.choices([0, 0, 60], k=(count := self.random.randint(1, 4)))
        model.publish(*paddings, event_id=self.random.choice([None, None, *EVENT_IDS]))
        appends = [Append(b"c", self.rule, entry.record) for entry in model.past[-count:]]
        self.appender.submit(appends, done.set)
        await done.wait()
        assert [append.id for append in appends] == [bytes(at) for at in model.published[-count:]]

    async def retract(self):
        if stored := [entry for entry in self.model.entries if is_message(entry)]:
            self.model.retract(entry := self.random.choice(stored))
            assert await self.moderator.retract(b"c", entry.id)

    async def erase(self):
        self.model.erase()
        await self.moderator.erase(b"c", self.rule, None)

    async def wait(self, choices=(1, 1, 300, 600)):
        self.model.wait(self.random.choice(choices))
        await self.set_clock()
        for key in self.keys[2:]:
            if 0 < await self.primary.call(b"PEXPIRETIME", key) < self.model.now:
                await self.primary.call(b"DEL", key)

    async def wait_long(self):
        await self.wait((5000, HEAD_GRACE_MS, 2 * HEAD_GRACE_MS))

    async def flush(self):
        self.model.flush()
        await self.begin()

    async def begin(self):
        await self.primary.call(b"FLUSHALL")
        await self.set_clock()
        await self.log.try_opening(0)

    async def set_clock(self):
        await self.primary.call(b"DEL", b"clock")
        await self.primary.call(b"RPUSH", b"clock", self.model.now // 1000, self.model.now % 1000 * 1000)

    def position(self):
        """One that was handed out, or that another primary or a user's clock could have made."""
        model, random = self.model, self.random
        real = random.choice(model.past[-12:]).id if model.past else Position(START, 1)
        time = random.choice([START, real.ms - 1, real.ms, real.ms + 1, model.now, model.now + 10**6])
        later = Position(max(time, real.ms), real.n + 2)
        return random.choice([real, real, real, Position(time, 0), later, later.onward_to(real)])

    async def compare(self):
        """Returns the kinds of event that the reads brought."""
        model, log, rule, random = self.model, self.log, self.rule, self.random
        at, count = self.position(), random.choice([1, 2, 50])
        last, before = random.choice([Last(0), Last(1), Last(3), EVERYTHING]), random.choice([None, at])
        since = Since(random.choice([at.ms, at.ms, at.ms + 1, random.choice([-1, 0, 10**30])]))
        other = random.choice([Oldest(1), Oldest(2), Oldest(32), *map(AfterEventId, [*EVENT_IDS, "\ud800"])])
        live = await stretches.read(log, [stretches.Read(b"c", rule, s) for s in (at, last, since, other)])
        history = await stretches.read_history(log, b"c", rule, at, count)
        page = await stretches.read_history(log, b"c", rule, stretches.Before(before), count, 10**6)
        kinds = set()
        for what, start, real, modelled in [
            ("a subscriber's read", at, live[0], model.read(at, 1000)),
            ("a start", last, live[1], model.read(last, 1000)),
            ("a time", since, live[2], model.read(since, 1000)),
            ("another start", other, live[3], model.read(other, 1000)),
            ("history after", at, history, model.read(at, count, burst=False)),
            (f"history before {before}", EVERYTHING, page, model.read_back(before, count)),
        ]:
            told = self._meaning(start, real)
            assert told == self._meaning(start, modelled), f"{what}, from {start}, of {count}"
            kinds |= {kind for *_, text in told[-1] for kind in KINDS if kind in (text or "silent")}
        assert (await self.moderator.describe(b"c", rule))[0] == len(model.messages())
        return kinds

    async def compare_peek(self, ring):
        limits = PEEK_RECORD_BYTES, PEEK_RECORD_BYTES, PEEK_CHANNELS
        now, (_, answer) = await self.primary.run(self._peek, self.keys[1:2], (*limits, ring))
        real = stretches.stretch_of(now, answer)
        start = real.entries[0].prev if real.head.n > 1 else Position(real.born, 0)
        assert self._meaning(start, real) == self._meaning(start, self.model.peek())

    async def last_ring(self):
        return (await self.primary.call(b"XREVRANGE", self.keys[1], b"+", b"-", b"COUNT", 1))[0][0]

    def _meaning(self, start, stretch):
        page = follow(b'"c"', start, stretch, self.rule.keep_for)
        steps = [(str(event.prev), str(event.id), event.json.decode()) for event in page.events]
        return stretch.now, stretch.head, stretch.born, stretch.older, page.start, steps


@pytest.mark.parametrize("name", RULES)
async def test_the_model_answers_as_the_scripts_do(redis, monkeypatch, name):
    for module in [each for path, each in sys.modules.items() if path.startswith("tailrace_shared.streams.")]:
        for script in [each for each in vars(module).values() if isinstance(each, Script)]:
            on_our_clock(script, monkeypatch)
    redis.call("FLUSHALL")
    redis.call("RPUSH", "clock", START // 1000, 0)
    await (log := Log(parse_address(redis.url, None), "tailrace", 1)).open()
    random = Random(name)
    both = Both(log, Rule("*", **RULES[name]), on_our_clock(load_script("read/peek"), monkeypatch), random)
    weights = {
        both.publish: 16,
        both.retract: 8,
        both.wait: 12,
        both.erase: 1,
        both.wait_long: 2,
        both.flush: 1,
    }
    kinds = set()
    for change in random.choices(list(weights), list(weights.values()), k=STEPS):
        ring = await both.last_ring()
        await change()
        if change != both.flush and await both.last_ring() != ring:
            await both.compare_peek(ring)
        for _ in range(2):
            kinds |= await both.compare()
    assert kinds >= KINDS - ({"trimmed"} if name == "all" else set())
