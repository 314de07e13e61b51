"""One call of append.lua: its keys and arguments, and its answer."""

from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter

from msgspec import Struct

from tailrace_shared.config.rules import Rule
from tailrace_shared.connections.connection import Argument, Connection
from tailrace_shared.connections.errors import Damaged, Full, Unavailable
from tailrace_shared.model import records
from tailrace_shared.model.bans import barred
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.streams.keys import FORMAT_VERSION
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.telemetry import metrics

WAIT_MS = 1000
NOTICE_CHANNELS = 8  # a call for more sends no notices, as those channels share the cost of an edge's read
NOBODY, BACKENDS, EVERYONE = range(3)  # whose messages Redis has room for
_FORMAT = b"%d" % FORMAT_VERSION
_DIGITS = b"0", b"1", b"2", b"3"  # hiredis packs bytes far faster than numbers
_COUNTED = attrgetter("counted")


class Append(Struct, gc=False):
    """A message to store. Afterwards it has either an `id` or a `problem`."""

    channel: bytes
    rule: Rule
    record: bytes
    key: bytes = b""  # a digest of the idempotency key, under which a repeat stores nothing
    content: bytes = b""  # a digest that tells a repeat from another message under the same key
    blob: str = ""  # the blob that `record` refers to
    edits: bool = False  # `record` is an edit
    from_client: bool = False
    counted: bool = False  # it is to learn `retained`
    unstored: bool = False  # only a subscriber with a position gets it, or what precedes it; needs `counted`
    retained: int = 0  # how many messages a new subscriber can get
    id: bytes = b""
    repeated: bool = False
    problem: Problem | None = None
    sender: bytes = b""  # of a client's post or edit, which a ban may stop


class Bundle(Struct):
    """Messages of one channel that follow each other in one request. They go in one call."""

    appends: Sequence[Append]
    size: int
    done: Callable[[], None]


ByChannel = dict[bytes, list[Append]]
ASLEEP = Problem("unavailable", "the channel is asleep")  # a message's problem while it waits for the wake


class AsleepError(Exception):
    """A call has its answer, in which some messages got `ASLEEP`."""


def fail(appends: Sequence[Append], problem: Problem) -> None:
    metrics.PUBLISHES.add(len(appends), "failed")
    for append in appends:
        append.problem = problem


async def replicated(connection: Connection, replicas: int) -> None:
    """Wait for replicas to have all that was written on this connection."""
    if replicas and (have := await connection.call(b"WAIT", replicas, WAIT_MS)) < replicas:
        raise Unavailable(f"{have} of the {replicas} replicas needed have confirmed a write")


def _last_unstored(appends: list[Append]) -> int:
    return max([number if append.unstored else 0 for number, append in enumerate(appends, 1)])


def _senders(by_channel: ByChannel) -> bytes:
    """The clients' messages, as bars.lua takes them."""
    places = enumerate(chain(*by_channel.values()), 1)
    return b"".join([b"\n%d %b" % (place, each.sender) for place, each in places if each.from_client])


def _take_counts(by_channel: ByChannel, lines: list[bytes]) -> None:
    counted = [some for some in by_channel.values() if any(map(_COUNTED, some))]
    for some, line in zip(counted, lines, strict=True):
        for append in some:
            append.retained = int(line)


class Call(Struct):
    """A repeat has the same `number`, which makes it safe."""

    log: Log
    retention: Retention
    group: int
    record: bytes  # the key of the caller's call record
    number: int
    by_channel: ByChannel
    count: int  # of messages
    posts: bool  # whether any is a client's

    def packed(self, server: bytes, room_for: int) -> tuple[list[bytes], list[Argument]]:
        """KEYS and ARGV. A message with no room has no record, so that a repeat still gets its answer."""
        log, by_channel = self.log, self.by_channel
        names, keys, full = log.keys, [self.record], _DIGITS[room_for == NOBODY]
        arguments: list[Argument] = [b"%d" % self.number, server, _FORMAT, full]
        if self.posts:
            arguments[-1] = full + _senders(by_channel)
        few = len(by_channel) <= NOTICE_CHANNELS
        further: list[bytes] = []  # the script derives these, but some services refuse undeclared keys
        for channel, some in by_channel.items():
            keys += names.channel(partition := names.partition(channel), channel)
            rule, keyed, listed, counted = some[0].rule, False, False, False
            for append in some:
                if append.key or append.blob or append.counted:
                    keyed |= bool(append.key)
                    listed |= bool(append.blob)
                    counted |= append.counted
                if append.edits:
                    further += names.for_removal(partition, channel)
            if rule.firehose:
                further += names.for_firehose(self.group)
            if self.posts:
                further += names.bans(partition), names.locks(partition)
            if retention := self.retention.for_append(channel, rule):
                keys.append(names.surplus(partition))
            if listed:
                keys.append(names.blobs(partition))
            arguments += (
                channel,
                retention,
                rule.dedupe_for if keyed else b"",
                _DIGITS[listed + 2 * rule.firehose],
                _last_unstored(some) if counted else b"",
                log.topic_of(channel) if few else b"",
                b"%d" % len(some),
            )
            for append in some:
                fits = room_for == EVERYONE or (room_for == BACKENDS and not append.from_client)
                arguments.append(append.record if fits else b"")
            if keyed:
                arguments += [append.content for append in some]
                keys += [names.dedupe(partition, append.key) for append in some if append.key]
        if further:
            keys += set(further)
        return keys, arguments

    def take_answer(self, answer: bytes) -> None:
        """Give each message its outcome."""
        stored, lines, at = self.count, answer.split(b"\n"), 0
        if len(lines) > stored:
            _take_counts(self.by_channel, lines[stored:])
        for some in self.by_channel.values():
            for append in some:
                line, at = lines[at], at + 1
                if line[0] not in b"=?#!":
                    append.id = line
                else:
                    self._not_stored(append, line)
                    stored -= 1
        metrics.PUBLISHES.add(stored, "stored")
        if stored < self.count and b"!asleep" in lines:
            raise AsleepError

    def _not_stored(self, append: Append, line: bytes) -> None:
        if line.startswith(b"="):
            append.id, append.repeated = line[1:], True
            metrics.PUBLISHES.add(1, "repeated")
        elif line == b"!asleep":
            append.problem = ASLEEP
        elif line == b"#":
            fail([append], Full())
        elif line == b"!gone":
            channel, target = quoted(append.channel.decode()), records.target(append.record)
            fail([append], Problem("not_found", f"{channel} holds no message {target}"))
        elif line.startswith((b"!banned ", b"!locked")):
            append.problem = barred(append.channel, line[1:])
        elif line == b"?":
            fail([append], Problem("key_reused", "this idempotency key was used for another message"))
        else:
            fault = Damaged(f"cannot append to {append.channel.decode()!r}: {line[1:].decode()}")
            self.log.report(fault)
            fail([append], fault)
