"""A writer's questions to the edges: an operator's, and subscriber counts for publishers at locations.

A publisher is told a count with every message, so all that is asked while one round is out shares the next.
An edge that has missed a round is not waited for until it answers again, and a busy publisher gets counts
that are up to `SHARED_SECONDS` old.
"""

import asyncio
import secrets
import time
from collections import Counter, OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context

import msgspec
from msgspec import Struct, field

from tailrace_shared.config.settings import InForce
from tailrace_shared.connections.errors import Unavailable

from .log import Log
from .subscriber_count import SURVEY, TOPIC, Report, Survey

PATIENCE_SECONDS = 0.5
SHARED_SECONDS = 0.1
_FRESH_FOR_A_CHANNEL = 20  # counts a second, after which they are shared
_FRESH_IN_A_ROW = 100  # counts with no pause, after which edges are asked for all their channels at once
_PAUSE_SECONDS = 0.02
_TABLE_CHANNELS = 2000  # an edge that holds more is still asked channel by channel
_SEEN_CHANNELS = 10_000
_REPORT = msgspec.msgpack.Decoder(Report)


class Round(Struct, eq=False):
    survey: Survey
    reports: dict[bytes, Report] = {}  # by worker
    counts: Counter[str] = field(default_factory=Counter)  # of the channels that some edge holds
    listeners: int | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    stale_at: float = 0
    patient: bool = False  # it waits for every worker, and its timeout marks none as slow

    @property
    def unanimous(self) -> bool:
        return len(self.reports) == self.listeners

    @property
    def whole(self) -> bool:
        """Whether it has every channel that fits the survey's patterns."""
        return all(report.whole for report in self.reports.values())


class Surveyor:
    def __init__(self, log: Log, in_force: InForce) -> None:
        self._log = log
        self._in_force = in_force
        self._name = secrets.token_hex(8).encode()
        self._wanted = asyncio.Event()
        self._tried = asyncio.Event()  # to listen
        self._listening = False
        self._rounds = 0
        self._out: dict[int, Round] = {}
        self._next: Round | None = None
        self._asking: asyncio.Task[None] | None = None
        self._prompt: set[bytes] = set()  # the workers that are waited for
        self._listeners: int | None = None  # how many there were when one last missed a round
        self._seen: OrderedDict[str, float] = OrderedDict()
        self._in_a_row = 0
        self._counted_at = 0.0
        self._begin_second(0)

    def _begin_second(self, now: float) -> None:
        self._second_ends = now + 1
        self._asked: Counter[str] = Counter()
        self._latest: dict[str, Round] = {}
        self._table: Round | None = None

    async def run(self) -> None:
        """Listen for reports, on a connection that a site without locations never opens."""
        if not self._in_force.settings.locations:
            await self._wanted.wait()
        await self._log.opened.wait()
        while True:
            with suppress(Unavailable):  # publishes report it
                async with self._log.bus.subscribe(self._log.bus.topic(TOPIC) + b":" + self._name) as answers:
                    self._listening = True
                    self._tried.set()
                    async for answer in answers:
                        self._take(answer)
            self._listening = False
            self._tried.set()
            await asyncio.sleep(PATIENCE_SECONDS)

    async def count(self, channels: Sequence[str], exact: bool) -> Round:
        """A round that covers `channels`. With `exact`, it began after this call."""
        if (now := time.monotonic()) > self._second_ends:
            self._begin_second(now)
        paused = now > self._counted_at + _PAUSE_SECONDS and (self._asking is None or self._asking.done())
        self._in_a_row = 1 if paused else self._in_a_row + 1
        if exact or (found := self._shared(channels, now)) is None:
            found = self._next = self._next or Round(Survey())
            found.survey.channels.update(channels)
            if self._asking is None or self._asking.done():
                self._asking = asyncio.create_task(self._ask_in_turn(), context=Context())
            await found.ended.wait()
        self._counted_at = time.monotonic()
        for channel in channels:
            if channel in found.counts:
                self._seen[channel] = now
                self._seen.move_to_end(channel)
                if len(self._seen) > _SEEN_CHANNELS:
                    self._seen.popitem(last=False)
        return found

    def seconds_since_seen(self, channel: str) -> int:
        """Since a count of ours last found that an edge held the channel, or -1."""
        return int(time.monotonic() - self._seen[channel]) if channel in self._seen else -1

    async def survey(self, patterns: Sequence[str], most: int) -> Round:
        """The channels that fit `patterns`, up to `most` from each worker."""
        await self._ask(found := Round(Survey(patterns=list(patterns), most=most)))
        return found

    async def ask(self, survey: Survey, seconds: float, topic: str = TOPIC) -> Round:
        """For an operator, who would rather wait than miss a slow worker."""
        await self._ask(found := Round(survey, patient=True), seconds, topic)
        return found

    def _shared(self, channels: Sequence[str], now: float) -> Round | None:
        if (
            self._in_a_row > _FRESH_IN_A_ROW
            and (table := self._table)
            and now < table.stale_at
            and table.whole
        ):
            return table
        self._asked[first := channels[0]] += 1
        if self._asked[first] > _FRESH_FOR_A_CHANNEL and (latest := self._latest.get(first)):
            return latest if now < latest.stale_at and latest.survey.channels.issuperset(channels) else None
        return None

    async def _ask_in_turn(self) -> None:
        while (current := self._next) is not None:
            self._next, survey = None, current.survey
            if self._in_a_row > _FRESH_IN_A_ROW and (not self._table or self._table.whole):
                survey.patterns, survey.most = ["*"], _TABLE_CHANNELS
            await self._ask(current)
            self._latest.update(dict.fromkeys(survey.channels, current))
            if survey.patterns:
                self._table = current

    async def _ask(self, current: Round, seconds: float = PATIENCE_SECONDS, topic: str = TOPIC) -> None:
        self._wanted.set()
        current.survey.number = self._rounds = self._rounds + 1
        question = b"%b %b%b" % (self._name, SURVEY, msgspec.msgpack.encode(current.survey))
        self._out[current.survey.number] = current
        try:
            async with asyncio.timeout(seconds):
                await self._tried.wait()
                if self._listening:
                    current.listeners = await self._log.bus.publish(self._log.bus.topic(topic), question)
                    self._end_if_answered(current)
                    await current.ended.wait()
        except TimeoutError:
            if not current.patient:
                self._prompt, self._listeners = set(current.reports), current.listeners
        except Unavailable:
            pass  # a count is not worth failing a publish for
        finally:
            del self._out[current.survey.number]
            current.stale_at = time.monotonic() + SHARED_SECONDS
            current.ended.set()

    def _take(self, answer: bytes) -> None:
        try:
            report = _REPORT.decode(answer)
        except msgspec.DecodeError:
            return  # an edge of an earlier release answers 0
        if self._listeners is not None and report.status is None:  # a status may be a writer's
            self._prompt.add(report.worker)
        if (current := self._out.get(report.number)) is not None:
            current.reports[report.worker] = report
            current.counts.update(report.counts)
            self._end_if_answered(current)

    def _end_if_answered(self, current: Round) -> None:
        if current.patient:
            if current.unanimous:
                current.ended.set()
        elif current.unanimous:
            self._listeners = None
            current.ended.set()
        elif (
            self._listeners
            and current.listeners == self._listeners
            and self._prompt <= current.reports.keys()
        ):
            current.ended.set()
