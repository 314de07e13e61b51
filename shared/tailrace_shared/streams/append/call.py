"""One call of append.lua: its keys and arguments, its retries, and its answer."""

import secrets
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

from msgspec import Struct

from tailrace_shared.config.rules import Rule
from tailrace_shared.connections.connection import Argument, Connection
from tailrace_shared.connections.errors import Damaged, Full, Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.model import records
from tailrace_shared.model.bans import barred
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.streams.keys import FORMAT_VERSION
from tailrace_shared.streams.log import Log, Patience
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.retention.sweep import free_surplus
from tailrace_shared.streams.room import Room, cost_of
from tailrace_shared.streams.scripts import load_script
from tailrace_shared.telemetry import metrics

WAIT_MS = 1000
_APPEND = load_script("append/append")
_APPEND_FULL = load_script("append/append_full")
_RECORD, _KEY, _BLOB, _FROM_CLIENT = map(attrgetter, ("record", "key", "blob", "from_client"))
_COUNTED, _EDITS = attrgetter("counted"), attrgetter("edits")
_NOBODY, _BACKENDS, _EVERYONE = range(3)  # whose messages Redis has room for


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


ByChannel = dict[bytes, list[Append]]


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


class Caller:
    """Makes one group's calls, one at a time. The calls are numbered, which makes a retry safe."""

    def __init__(self, log: Log, retention: Retention, room: Room, wait_replicas: int, group: int) -> None:
        self._log = log
        self._retention = retention
        self._room = room
        self._wait_replicas = wait_replicas
        self._group = group
        self._primary = Primary(log.topology, group)  # not the shared one, because WAIT blocks a connection
        self._record = log.keys.call(group, secrets.token_hex(8).encode())
        self._calls = 0

    async def send(self, by_channel: ByChannel, size: int) -> None:
        """Give each message its outcome. `size` is the bytes of their records."""
        await self._retention.asked.wait()
        self._calls += 1
        appends = list(chain(*by_channel.values()))
        answer = await self._ask(by_channel, cost_of(size, len(appends), len(by_channel)))
        stored, lines = len(appends), answer.split(b"\n")
        if len(lines) > stored:
            _take_counts(by_channel, lines[stored:])
        for append, line in zip(appends, lines, strict=False):
            if line[0] not in b"=?#!":
                append.id = line
            else:
                self._not_stored(append, line)
                stored -= 1
        metrics.PUBLISHES.add(stored, "stored")

    def _not_stored(self, append: Append, line: bytes) -> None:
        if line.startswith(b"="):
            append.id, append.repeated = line[1:], True
            metrics.PUBLISHES.add(1, "repeated")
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
            self._log.report(fault)
            fail([append], fault)

    async def require_room(self, post: Append) -> None:
        connection = await self._log.primary(self._group).connection()
        if await self._make_room(connection, cost_of(len(post.record)), posts=True) != _EVERYONE:
            raise Full

    async def _ask(self, by_channel: ByChannel, cost: int) -> bytes:
        patience = Patience(self._log)
        while True:
            try:
                for _ in range(3):
                    connection = await self._primary.connection()
                    if (answer := await self._run_with_room(connection, by_channel, cost)) is not None:
                        await replicated(connection, self._wait_replicas)
                        return answer
                    for partition in set(map(self._log.keys.partition, by_channel)):
                        await self._log.try_opening(partition)
                raise Unavailable("a partition's record cannot be created")
            except Unavailable as error:
                await patience.wait(error)

    async def _run_with_room(self, connection: Connection, by_channel: ByChannel, cost: int) -> bytes | None:
        posts = any(map(_FROM_CLIENT, chain(*by_channel.values())))
        while True:
            try:
                room_for = await self._make_room(connection, cost, posts)
                return await self._run(connection, by_channel, room_for, posts)
            except Full:
                if not await self._free_surplus(connection):
                    return await self._run(connection, by_channel, _NOBODY, posts)

    async def _make_room(self, connection: Connection, cost: int, posts: bool) -> int:
        """Returns whose messages fit. The surplus of bursts is deleted before any message is refused."""
        while not (gauge := await self._room.gauge(connection, cost)).admits(cost, from_client=posts):
            if not await self._free_surplus(connection):
                return _BACKENDS if gauge.admits(cost, from_client=False) else _NOBODY
        return _EVERYONE

    async def _free_surplus(self, connection: Connection) -> bool:
        return await free_surplus(self._log, self._retention, self._room.partitions_on(connection))

    async def _run(
        self, connection: Connection, by_channel: ByChannel, room_for: int, posts: bool
    ) -> bytes | None:
        """A message with no room is sent without its record, so that a repeat still gets its first answer."""
        names, keys = self._log.keys, [self._record]
        arguments: list[Argument] = [self._calls, connection.server, FORMAT_VERSION, int(room_for == _NOBODY)]
        if posts:
            arguments[-1] = b"%d%b" % (room_for == _NOBODY, _senders(by_channel))
        for channel, some in by_channel.items():
            keys += names.channel(partition := names.partition(channel), channel)
            rule, keyed = some[0].rule, any(map(_KEY, some))
            limited = rule.keep_messages or rule.keep_for or rule.keep_bytes
            if retention := self._retention.of(channel) if limited else b"":
                keys.append(names.surplus(partition))
            if listed := any(map(_BLOB, some)):
                keys.append(names.blobs(partition))
            dedupe_for = rule.dedupe_for if keyed else b""
            unstored = _last_unstored(some) if any(map(_COUNTED, some)) else b""
            arguments += (channel, retention, dedupe_for, listed + 2 * rule.firehose, unstored, len(some))
            if room_for == _EVERYONE:
                arguments += map(_RECORD, some)
            else:
                arguments += [b"" if room_for == _NOBODY or one.from_client else one.record for one in some]
            if keyed:
                arguments += [append.content for append in some]
                keys += [names.dedupe(partition, append.key) for append in some if append.key]
        keys += self._further_keys(by_channel, posts)
        script = _APPEND_FULL if room_for == _NOBODY else _APPEND
        answer: bytes | None = await connection.run(script, keys, arguments)
        return answer

    def _further_keys(self, by_channel: ByChannel, posts: bool) -> set[bytes]:
        """The script works these names out itself, but some services refuse a key that is not declared."""
        names, keys = self._log.keys, set[bytes]()
        for channel, some in by_channel.items():
            if some[0].rule.firehose:
                keys.update(names.for_firehose(self._group))
            if posts:
                keys.update((names.bans(partition := names.partition(channel)), names.locks(partition)))
            if any(map(_EDITS, some)):
                keys.update(names.for_removal(names.partition(channel), channel))
        return keys
