"""Reading stretches of channels. What a stretch means to a reader is for `chain` to say."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from tailrace_shared.config.rules import Rule
from tailrace_shared.connections.connection import Argument, Connection
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.model.chain import Entry, Stretch
from tailrace_shared.model.positions import Position, Start
from tailrace_shared.model.records import REFERENCES
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.rule_sets import spelled
from tailrace_shared.streams.scripts import load_script

PAGE_BYTES = 256 * 1024
PAGE_ENTRIES = 1000
CALL_BYTES = 2 * 1024 * 1024  # bounds how long one call holds Redis, and then our loop
_READ = load_script("read/read")
_UNLINKED = Position(0, 0)


class Read(Struct, gc=False):
    channel: bytes
    rule: Rule
    start: Start


async def read(
    log: Log, reads: Sequence[Read], free: Connection | None = None
) -> list[Stretch | Unavailable | None]:
    """Read channels of one group for subscribers, in one call. Unlike history, a position reads a burst.

    None stands for a read that must simply be made again.
    """
    arguments: list[Argument] = [PAGE_BYTES, CALL_BYTES]
    channels = []
    for each in reads:
        channels.append(each.channel)
        start, rule = each.start, each.rule
        if isinstance(start, Position):
            arguments += (b"after", bytes(start.in_log()), PAGE_ENTRIES, spelled(rule, rule.burst))
        else:
            arguments += (b"last", b"+", start.count, spelled(rule))
    return await _call(log, channels, arguments, None, free)


async def read_again(log: Log, asked: Read) -> Stretch:
    while (result := (await read(log, [asked]))[0]) is None:
        pass
    if isinstance(result, Unavailable):
        log.report(result)
        raise result
    return result


async def read_one(log: Log, channel: bytes, rule: Rule, start: Start, count: int) -> Stretch:
    """Up to `count` entries from `start` on."""
    where: tuple[Argument, ...]
    if isinstance(start, Position):
        where = b"after", bytes(start.in_log()), count
    else:
        where = b"last", b"+", start.count
    return await _one(log, channel, [PAGE_BYTES, CALL_BYTES, *where, spelled(rule)])


async def read_back(
    log: Log, channel: bytes, rule: Rule, before: Position | None, count: int, size: int
) -> Stretch:
    """The newest `count` messages before a position, or as many of them as fit `size` bytes."""
    # Redis refuses a range that ends before 0-0.
    end = b"+" if before is None else bytes(max(before, Position(0, 1)))
    return await _one(log, channel, [size, CALL_BYTES, b"page", end, count, spelled(rule)])


async def _one(log: Log, channel: bytes, arguments: list[Argument]) -> Stretch:
    async def attempt() -> Stretch:
        async with log.history_primary(channel) as line:
            while (result := (await _call(log, [channel], arguments, line))[0]) is None:
                pass
        if isinstance(result, Unavailable):
            raise result
        return result

    return await log.with_retries(attempt)


async def _call(
    log: Log,
    channels: Sequence[bytes],
    arguments: Sequence[Argument],
    line: Primary | None,
    free: Connection | None = None,
) -> list[Stretch | Unavailable | None]:
    names = log.keys
    partitions: list[int] = []
    keys: list[bytes] = []
    for channel in channels:
        partitions.append(partition := names.partition(channel))
        keys += names.channel(partition, channel)
    now, *answers = await (line or log.primary(partitions[0])).run(_READ, keys, arguments, free)
    results: list[Stretch | Unavailable | None] = [None] * len(channels)
    opened: dict[int, Damaged | None] = {}
    for index, answer in enumerate(answers):
        if isinstance(answer, bytes):
            results[index] = Damaged(f"cannot read {channels[index].decode()!r}: {answer.decode()}")
            continue
        partition = partitions[index]
        # The partition's record may be missing, or not have heard of the latest evictions.
        if (not answer or answer[-1]) and partition not in opened:
            opened[partition] = await log.try_opening(partition)
        try:
            results[index] = stretch_of(now, answer) if answer else opened[partition]
        except (ValueError, TypeError):
            results[index] = Damaged(f"cannot read {channels[index].decode()!r}: its keys hold foreign data")
    return results


def stretch_of(now: int, answer: list[Any]) -> Stretch:
    head, born, since, start, older, flat, notes, _ = answer
    entries, refers = [], False
    last_text, last = None, _UNLINKED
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
    return Stretch(now, head, born, since, entries, position(start) if start else None, bool(older), refers)


def position(text: bytes) -> Position:
    ms, _, n = text.partition(b"-")
    try:
        return Position(int(ms), int(n))
    except ValueError:
        return _UNLINKED  # not written by us, so it links to nothing
