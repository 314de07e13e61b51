"""Reading stretches of channels. `chain.follow` turns a stretch into events and gaps."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec import Struct

from tailrace_shared.config.rules import Rule
from tailrace_shared.connections.connection import Argument, Connection, Refused
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.model.chain import Entry, Stretch
from tailrace_shared.model.positions import (
    NOW,
    UNLINKED,
    AfterEventId,
    Last,
    Oldest,
    Position,
    Since,
    Start,
    position,
)
from tailrace_shared.model.problems import Problem
from tailrace_shared.model.records import REFERENCES
from tailrace_shared.model.verbatim import event_id_label
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.rule_sets import spelled
from tailrace_shared.streams.scripts import load_script

from .sleeping import Lacking, Sleeping

PAGE_BYTES = 256 * 1024
PAGE_ENTRIES = 1000
CALL_BYTES = 2 * 1024 * 1024  # bounds how long one call blocks Redis, and then this process's loop
_READ = load_script("read/read")
_LATEST_MS = 2**50  # as in lua/channel.lua


class Read(Struct, gc=False):
    channel: bytes
    rule: Rule
    start: Start


class Before(Struct):
    """Asks for the newest messages before `end`, or for the newest of all."""

    end: Position | None


class _Ask(Struct, gc=False):
    """One channel's read, in the terms of read.lua."""

    channel: bytes
    rule: Rule
    mode: bytes
    at: bytes
    count: int
    burst: int = 0


Result = Stretch | Lacking | Unavailable | None  # None stands for a read that must be made again
Waiting = Callable[[Lacking], Awaitable[None]]  # how a reader waits for a sleeping channel's parts


async def read(log: Log, reads: Sequence[Read], free: Connection | None = None) -> list[Result]:
    """Read channels of one group in one call, for subscribers, who unlike history may be shown a burst.

    It never waits for the blob store. `free` is a connection that can take one command now.
    """
    asks = [_ask(each.channel, each.rule, each.start, PAGE_ENTRIES, each.rule.burst) for each in reads]
    return await _call(log, log.primary(log.keys.partition(asks[0].channel)), asks, PAGE_BYTES, free)


async def read_exactly(
    log: Log, primary: Primary, reads: Sequence[Read], counts: Sequence[int]
) -> list[Result]:
    """As `read`, for a caller that knows how many entries it needs of each channel."""
    asks = [
        _ask(each.channel, each.rule, each.start, count, each.rule.burst, skips=False)
        for each, count in zip(reads, counts, strict=True)
    ]
    return await _call(log, primary, asks, CALL_BYTES)


async def read_again(log: Log, asked: Read) -> Stretch:
    try:
        return await settled(lambda: read(log, [asked]))
    except Unavailable as error:
        log.report(error)
        raise


async def read_history(
    log: Log,
    channel: bytes,
    rule: Rule,
    start: Start | Before,
    count: int,
    size: int = PAGE_BYTES,
    waiting: Waiting = Lacking.fetch,
) -> Stretch:
    """Up to `count` entries, or as many of them as fit `size` bytes."""
    asks = [_ask(channel, rule, start, count, burst=0)]

    async def call() -> list[Result]:
        async with log.history_primary(channel) as primary:
            return await _call(log, primary, asks, size)

    return await log.with_retries(lambda: settled(call, waiting))


async def settled(call: Callable[[], Awaitable[list[Result]]], waiting: Waiting = Lacking.fetch) -> Stretch:
    """Repeat a call for one channel until it gives a stretch. Raises `Unreachable` if the store is away."""
    while not isinstance(result := (await call())[0], Stretch):  # the last `result` holds its parts meanwhile
        if isinstance(result, Unavailable):
            raise result
        if result is not None:
            await waiting(result)
    return result


def _ask(
    channel: bytes, rule: Rule, start: Start | Before, count: int, burst: int, skips: bool = True
) -> _Ask:
    """With `skips`, a latest channel gives just its value."""
    if rule.mode == "latest" and skips and not isinstance(start, Before) and start != NOW:
        if isinstance(start, Position):
            return _Ask(channel, rule, b"latest", bytes(start.in_log()), count)
        return _Ask(channel, rule, b"latest", b"+" if isinstance(start, Last | Oldest) else b"0-1", count)
    if isinstance(start, Position):
        return _Ask(channel, rule, b"after", bytes(start.in_log()), count, burst)
    if isinstance(start, Before):
        # Redis refuses a range that ends before 0-0.
        end = b"+" if start.end is None else bytes(max(start.end, Position(0, 1)))
        return _Ask(channel, rule, b"page", end, count)
    if isinstance(start, Since):
        return _Ask(channel, rule, b"since", b"%d-0" % min(max(start.ms, 0), _LATEST_MS), count, burst)
    if isinstance(start, AfterEventId):
        label = event_id_label(start.event_id.encode(errors="replace").decode())  # a client's text
        return _Ask(channel, rule, b"label", label, count, burst)
    if isinstance(start, Oldest):
        return _Ask(channel, rule, b"oldest", b"+", max(start.nth, 1))
    return _Ask(channel, rule, b"last", b"+", start.count)


async def _call(
    log: Log, primary: Primary, asks: list[_Ask], size: int, free: Connection | None = None
) -> list[Result]:
    partitions: list[int] = []
    keys: list[bytes] = []
    arguments: list[Argument] = [size, CALL_BYTES]
    for ask in asks:
        partitions.append(partition := log.keys.partition(ask.channel))
        keys += log.keys.channel(partition, ask.channel)
        arguments += ask.mode, ask.at, ask.count, spelled(ask.rule, ask.burst)
    now, *answers = await _run(primary, keys, arguments, free)
    results: list[Result] = [None] * len(asks)
    opened: dict[int, Damaged | None] = {}
    left = CALL_BYTES  # for sleeping channels, whose entries the script cannot count
    for index, answer in enumerate(answers):
        ask, partition = asks[index], partitions[index]
        if isinstance(answer, bytes):
            results[index] = Damaged(f"cannot read {ask.channel.decode()!r}: {answer.decode()}")
            continue
        # The partition's `meta` may be missing, or may not count the latest evictions.
        if (not answer or answer[-1]) and partition not in opened:
            opened[partition] = await log.try_opening(partition)
        try:
            if not answer:
                results[index] = opened[partition]
            elif type(answer[0]) is not list:
                results[index] = stretch_of(now, answer, ask.mode == b"latest")
            elif left > 0:
                sleeping = Sleeping(log, ask.channel, answer[0], ask.rule, ask.burst)
                results[index] = found = sleeping.stretch(answer[1], ask.mode, ask.at, ask.count, size)
                left -= sum(100 + len(each.record) for each in found.entries) if type(found) is Stretch else 0
        except (ValueError, TypeError, Problem):
            results[index] = Damaged(f"cannot read {ask.channel.decode()!r}: its keys hold foreign data")
    return results


async def _run(
    primary: Primary, keys: list[bytes], arguments: Sequence[Argument], free: Connection | None
) -> Any:
    if free is not None and primary.is_primary(free):
        try:
            return await free.send(b"EVALSHA", _READ.sha, len(keys), *keys, *arguments)
        except Refused:
            pass  # `free` blocks again after one command, so the script cannot be loaded on it
    return await (await primary.connection()).run(_READ, keys, arguments)


def stretch_of(now: int, answer: list[Any], latest: bool = False) -> Stretch:
    head, born, since, start, older, flat, notes, _ = answer
    entries, refers = [], False
    last_text, last = None, UNLINKED
    for at in range(0, len(flat), 3):
        prev = last if flat[at + 1] == last_text else position(flat[at + 1])
        last_text, last = flat[at], position(flat[at])
        entries.append(Entry(last, prev, record := flat[at + 2]))
        refers = refers or record.startswith(REFERENCES)
    if notes:
        tombstones = (note.split() for note in notes if b" " in note)
        entries += [Entry(position(at), position(prev)) for at, prev in tombstones]
        entries.sort(key=lambda entry: entry.id)
    head = last if head == last_text else position(head) if head else Position(now, 0)
    start = position(start) if start else None
    return Stretch(now, head, born, since, entries, start, bool(older), refers, False, older, latest)
