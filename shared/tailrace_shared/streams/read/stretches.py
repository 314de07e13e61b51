"""Reading stretches of channels. `chain.follow` turns a stretch into events and gaps."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from tailrace_shared.config.rules import Rule
from tailrace_shared.connections.connection import Argument, Connection, Refused
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.model.chain import Entry, Stretch
from tailrace_shared.model.positions import NOW, AfterEventId, Last, Oldest, Position, Since, Start
from tailrace_shared.model.records import REFERENCES
from tailrace_shared.model.verbatim import event_id_label
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.rule_sets import spelled
from tailrace_shared.streams.scripts import load_script

PAGE_BYTES = 256 * 1024
PAGE_ENTRIES = 1000
CALL_BYTES = 2 * 1024 * 1024  # bounds how long one call blocks Redis, and then this process's loop
_READ = load_script("read/read")
_VALUE = b"latest"
_UNLINKED = Position(0, 0)
_LATEST_MS = 2**50  # as in lua/channel.lua


class Read(Struct, gc=False):
    channel: bytes
    rule: Rule
    start: Start


class Before(Struct):
    """Asks for the newest messages before `end`, or for the newest of all."""

    end: Position | None


async def read(
    log: Log, reads: Sequence[Read], free: Connection | None = None
) -> list[Stretch | Unavailable | None]:
    """Read channels of one group in one call, for subscribers, who unlike history may be shown a burst.

    None stands for a read that must be made again. `free` is a connection that can take one command now.
    """
    arguments: list[Argument] = [PAGE_BYTES, CALL_BYTES]
    channels = []
    for each in reads:
        channels.append(each.channel)
        arguments += _arguments(each.rule, each.start, PAGE_ENTRIES, each.rule.burst)
    return await _call(log, log.primary(log.keys.partition(channels[0])), channels, arguments, free)


async def read_exactly(
    log: Log, primary: Primary, reads: Sequence[Read], counts: Sequence[int]
) -> list[Stretch | Unavailable | None]:
    """As `read`, for a caller that knows how many entries it needs of each channel."""
    arguments: list[Argument] = [CALL_BYTES, CALL_BYTES]
    for each, count in zip(reads, counts, strict=True):
        arguments += _arguments(each.rule, each.start, count, each.rule.burst, skips=False)
    return await _call(log, primary, [each.channel for each in reads], arguments, None)


async def read_again(log: Log, asked: Read) -> Stretch:
    while (result := (await read(log, [asked]))[0]) is None:
        pass
    if isinstance(result, Unavailable):
        log.report(result)
        raise result
    return result


async def read_history(
    log: Log, channel: bytes, rule: Rule, start: Start | Before, count: int, size: int = PAGE_BYTES
) -> Stretch:
    """Up to `count` entries, or as many of them as fit `size` bytes."""
    arguments = (size, CALL_BYTES, *_arguments(rule, start, count, burst=0))

    async def attempt() -> Stretch:
        async with log.history_primary(channel) as primary:
            while (result := (await _call(log, primary, [channel], arguments, None))[0]) is None:
                pass
        if isinstance(result, Unavailable):
            raise result
        return result

    return await log.with_retries(attempt)


def _arguments(
    rule: Rule, start: Start | Before, count: int, burst: int, skips: bool = True
) -> tuple[Argument, ...]:
    """One channel's arguments for read.lua. With `skips`, a latest channel gives just its value."""
    if rule.mode == "latest" and skips and not isinstance(start, Before) and start != NOW:
        if isinstance(start, Position):
            return _VALUE, bytes(start.in_log()), count, spelled(rule)
        return _VALUE, b"+" if isinstance(start, Last | Oldest) else b"0-1", count, spelled(rule)
    if isinstance(start, Position):
        return b"after", bytes(start.in_log()), count, spelled(rule, burst)
    if isinstance(start, Before):
        # Redis refuses a range that ends before 0-0.
        end = b"+" if start.end is None else bytes(max(start.end, Position(0, 1)))
        return b"page", end, count, spelled(rule)
    if isinstance(start, Since):
        return b"since", b"%d-0" % min(max(start.ms, 0), _LATEST_MS), count, spelled(rule, burst)
    if isinstance(start, AfterEventId):
        label = event_id_label(start.event_id.encode(errors="replace").decode())  # a client's text
        return b"label", label, count, spelled(rule, burst)
    if isinstance(start, Oldest):
        return b"oldest", b"+", max(start.nth, 1), spelled(rule)
    return b"last", b"+", start.count, spelled(rule)


async def _call(
    log: Log, primary: Primary, channels: list[bytes], arguments: Sequence[Argument], free: Connection | None
) -> list[Stretch | Unavailable | None]:
    partitions: list[int] = []
    keys: list[bytes] = []
    for channel in channels:
        partitions.append(partition := log.keys.partition(channel))
        keys += log.keys.channel(partition, channel)
    now, *answers = await _run(primary, keys, arguments, free)
    results: list[Stretch | Unavailable | None] = [None] * len(channels)
    opened: dict[int, Damaged | None] = {}
    for index, answer in enumerate(answers):
        if isinstance(answer, bytes):
            results[index] = Damaged(f"cannot read {channels[index].decode()!r}: {answer.decode()}")
            continue
        partition = partitions[index]
        # The partition's `meta` may be missing, or may not count the latest evictions.
        if (not answer or answer[-1]) and partition not in opened:
            opened[partition] = await log.try_opening(partition)
        try:
            results[index] = (
                stretch_of(now, answer, arguments[2 + 4 * index] is _VALUE) if answer else opened[partition]
            )
        except (ValueError, TypeError):
            results[index] = Damaged(f"cannot read {channels[index].decode()!r}: its keys hold foreign data")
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
    start = position(start) if start else None
    return Stretch(now, head, born, since, entries, start, bool(older), refers, False, older, latest)


def position(text: bytes) -> Position:
    ms, _, n = text.partition(b"-")
    try:
        return Position(int(ms), int(n))
    except ValueError:
        return _UNLINKED  # not written by us, so it links to nothing
