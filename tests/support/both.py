"""A channel in the model and in a real Redis, which are changed alike and compared."""

import asyncio
import re
import sys
from hashlib import sha1

from tailrace_shared.blobs.fetching import Fetcher
from tailrace_shared.config.limits import Limits
from tailrace_shared.config.rules import Rules
from tailrace_shared.config.settings import InForce, Secrets, Settings
from tailrace_shared.connections.connection import Script
from tailrace_shared.model import records
from tailrace_shared.model.chain import HEAD_GRACE_MS, follow
from tailrace_shared.model.positions import EVERYTHING, AfterEventId, Last, Oldest, Position, Since
from tailrace_shared.streams.append.appender import Appender
from tailrace_shared.streams.append.call import Append
from tailrace_shared.streams.firehose.reader import Firehose
from tailrace_shared.streams.moderation.bans import Bans
from tailrace_shared.streams.moderation.moderator import Moderator
from tailrace_shared.streams.moderation.writes import Writes
from tailrace_shared.streams.read import stretches
from tailrace_shared.streams.read.notices import parse_notice
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.room import Room

from .model import Channel, is_edit, is_message
from .model_firehose import FirehoseReader

START = 4_000_000_000_000  # so far ahead that Redis expires nothing by itself
EVENT_IDS = ["a", '"a']
KINDS = {"message", "edited", "retracted", "silent", "reset", "trimmed"}
SENDERS = [b"", b"", b"ann", b"bo"]  # the first two are the backend


def on_our_clock(script, monkeypatch):
    """The one change to a script: it reads the time from a key."""
    text = script.text.replace(b"redis.call('TIME')", b"redis.call('LRANGE', 'clock', 0, 1)")
    monkeypatch.setattr(script, "text", text)
    monkeypatch.setattr(script, "sha", sha1(text, usedforsecurity=False).hexdigest().encode())
    return script


def all_on_our_clock(monkeypatch):
    for module in [each for path, each in sys.modules.items() if path.startswith("tailrace_shared.streams.")]:
        for script in [each for each in vars(module).values() if isinstance(each, Script)]:
            on_our_clock(script, monkeypatch)


class Both:
    """Does each thing to the model and to Redis."""

    def __init__(self, log, rule, purge, random):
        self.model, self.rule, self.random = Channel(rule, START), rule, random
        self.log, self.primary, self._purge = log, log.primary(0), purge
        settings = Settings(Rules([rule]), Limits(burst_seconds=rule.burst / 1000), Secrets())
        self.retention = retention = Retention(log, InForce(settings))
        retention.adopt(settings, [])  # no earlier rule
        retention.asked.set()
        self.appender = Appender(log, retention, Room(log), 0)
        self.moderator = Moderator(log, retention, 0)
        self.keys = log.keys.channel(0, b"c")
        self.bans, self.banned = Bans(log, Writes(log, 0)), {}  # by sender, until when
        self.reader = FirehoseReader(self.model, Firehose(log, Fetcher(None, 2**20, None), InForce(settings)))
        self.reached = set()  # the cases that have come up

    async def publish(self):
        await self.append([None] * self.random.randint(1, 4))

    async def edit(self):
        """Edits share a call with each other, and with messages."""
        await self.append(
            [self.target(), *self.random.choices([None, self.target()], k=self.random.randint(0, 3))]
        )

    async def edit_all_day(self):
        await self.append([self.target()] * 110, [b""])

    def target(self):
        """Mostly a recent message, whatever has become of it. Or an entry that is no message."""
        past = self.model.past[-40:]
        some = [entry for entry in past if is_message(entry)] if self.random.random() < 0.9 else past
        return self.random.choice(some[-self.random.choice([2, 6, 40]) :]).id if some else Position(START, 1)

    async def append(self, targets, senders=SENDERS):
        """One call, with an edit of each target and a message for each None."""
        model, random, appends, expected = self.model, self.random, [], []
        for target in targets:
            padding, sender = random.choice([1, 1, 60]), random.choice(senders)
            record = model.next_record(padding, None if target else random.choice([None, None, *EVENT_IDS]))
            edit = target and records.as_edit(record, target)
            appends.append(Append(b"c", self.rule, edit or record, from_client=bool(sender), sender=sender))
            if self.banned.get(sender, 0) > model.now:
                expected.append("banned")
            elif target:
                self.reached |= {"an edit of an edited message"} if target in model.edits else set()
                expected.append(model.edit(target, padding) or "not_found")
            else:
                model.published.append(model.append(record))
                expected.append(model.published[-1])
        if any(isinstance(each, Position) for each in expected):
            model.trim()
        self.appender.submit(appends, (done := asyncio.Event()).set)
        await done.wait()
        assert [each.id.decode() or each.problem.code for each in appends] == list(map(str, expected))
        self.reached |= {each for each in expected if isinstance(each, str)}

    async def ban(self):
        sender, duration = self.random.choice(SENDERS[2:]), self.random.choice([None, 300, 300, 0])
        if duration == 0:
            self.banned.pop(sender, None)
            await self.bans.lift(sender.decode())
        else:
            self.banned[sender] = self.model.now + (duration or 10**15)
            await self.bans.put(sender.decode(), "c*", duration, None)

    async def outlive(self):
        """An edit stays when trimming takes its message, and must go when that message is retracted."""
        await self.append([None], [b""])
        await self.append([target := self.model.head, *[None] * (self.rule.keep_messages or 3)], [b""])
        await self.retract(target)

    async def retract(self, target=None):
        model, target = self.model, target or self.target()
        is_stored = target in [entry.id for entry in model.entries]
        if self._is_message(target) and model.retract(target):
            self.reached.add("a retraction" if is_stored else "a retraction of a trimmed message's edit")
            assert await self.moderator.retract(b"c", target)
        elif target not in model.withdrawn:  # a repeat is told that the message is retracted
            assert not await self.moderator.retract(b"c", target)

    def _is_message(self, at):
        return any(entry.id == at and is_message(entry) for entry in self.model.past)

    async def purge_a_little(self):
        """Other changes come between the steps of a long purge."""
        keys, stream = (*self.keys, self.log.keys.copy(0, b"c")), self.keys[3]
        expiry = await self.primary.call(b"PEXPIRETIME", stream)
        left = await self.primary.run(self._purge, keys, (self.random.choice([2, 20]), 10**6))
        if expiry > 0:  # the script goes by Redis's own clock here
            await self.primary.call(b"PEXPIREAT", stream, expiry)
        return left

    async def sweep(self):
        """Afterwards the stream's bytes hold no removed body. A purge that was under way needs another."""
        for _ in range(2):
            while await self.purge_a_little():
                pass
        model, dump = self.model, await self.primary.call(b"DUMP", self.keys[3]) or b""
        found = {model.published[int(number)] for number in re.findall(rb"\n\n(\d+) ", dump)}
        assert not found & model.removers.keys()
        held = {entry.id for entry in model.entries if is_message(entry) or is_edit(entry)}
        assert found >= held - model.removers.keys()

    async def read_the_firehose(self):
        await self.reader.read(self.random.choice([1, 3, 100]))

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
        self.banned.clear()
        self.reader.lose_all()
        await self.begin()

    async def begin(self):
        await self.primary.call(b"FLUSHALL")
        await self.set_clock()
        await self.log.open_partition(0, version=2)

    async def now(self):
        return self.model.now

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

    async def read(self, reads):
        return await stretches.read(self.log, reads)

    async def compare(self):
        """Returns the kinds of event that the reads brought."""
        model, log, rule, random = self.model, self.log, self.rule, self.random
        at, count = self.position(), random.choice([1, 2, 50])
        last, before = random.choice([Last(0), Last(1), Last(3), EVERYTHING]), random.choice([None, at])
        since = Since(random.choice([at.ms, at.ms, at.ms + 1, random.choice([-1, 0, 10**30])]))
        other = random.choice([Oldest(1), Oldest(2), Oldest(32), *map(AfterEventId, [*EVENT_IDS, "\ud800"])])
        live = await self.read([stretches.Read(b"c", rule, s) for s in (at, last, since, other)])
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
            told = self._meaning(start, real, real is page)
            assert told == self._meaning(start, modelled, real is page), f"{what}, from {start}, of {count}"
            kinds |= {kind for *_, text in told[-1] for kind in KINDS if kind in (text or "silent")}
        assert (await self.moderator.describe(b"c", rule))[0] == len(model.messages())
        return kinds

    def compare_notice(self, notice):
        """Returns whether the notice had an entry."""
        if real := parse_notice(notice)[-1]:
            start = real.entries[0].prev if real.head.n > 1 else Position(real.born, 0)
            assert self._meaning(start, real) == self._meaning(start, self.model.notice())
        return bool(real)

    def _meaning(self, start, stretch, only_messages=False):
        """A run of silent steps means the same as one."""
        page, steps = follow(b'"c"', start, stretch, self.rule.keep_for), []
        for event in page.events:
            text = event.json.decode() if event.type in (b"message", b"gap") or not only_messages else ""
            prev = steps.pop()[0] if steps and not (text or steps[-1][2]) else str(event.prev)
            steps.append((prev, str(event.id), text))
        if only_messages and steps and not steps[-1][2]:
            steps.pop()
        return stretch.now, stretch.head, stretch.born, stretch.older, page.start, steps
