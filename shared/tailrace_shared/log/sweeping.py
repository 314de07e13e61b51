"""The steps of the background sweep. Each is one short call, and none is on a request's path."""

from collections.abc import AsyncIterator, Sequence

from msgspec import Struct

from ..rules import Rule
from .appending import retention
from .faults import Damaged
from .line import Script
from .store import Store

KEYS_A_CALL = 200
CHANNEL_KEYS_A_CALL = 40  # every message waits for a call that is under way
_TURN, _SWEEP, _ABSENT, _DOUBT = Script("turn"), Script("sweep"), Script("absent"), Script("doubt")


class Turn(Struct):
    """Times are Redis's, in ms. A chore that is not done, under the present rules, has 0."""

    now: int
    began: int  # when this Redis was first swept
    changed: int  # when the rules last changed
    retention: int
    orphans: int


class Listed(Struct):
    blob: str
    id: bytes
    channel: bytes


async def take_turn(store: Store, writer: bytes, rules: bytes, finished: str = "") -> Turn | bool:
    """True if it is another writer's turn, and False while the writers' rules differ."""
    answer = await store.line(0).run(_TURN, (store.keys.sweep(),), (writer, rules, finished))
    return Turn(*answer[1:]) if len(answer) > 1 else bool(answer)


async def scan_channels(store: Store) -> AsyncIterator[list[bytes]]:
    """Every stored channel, a few at a time. Some may come twice."""
    for group in store.group_of_each_primary():
        cursor, server = None, None
        while cursor != b"0":
            line = store.line(group)
            if (link := await line.link()).server != server:
                cursor, server = b"0", link.server  # a cursor means nothing to another Redis
            cursor, keys = await line.call(
                b"SCAN", cursor or 0, b"MATCH", store.keys.heads(), b"COUNT", CHANNEL_KEYS_A_CALL
            )
            yield [name for key in keys if (name := store.keys.channel_of(key))]


async def apply_rules(store: Store, channels: Sequence[tuple[bytes, Rule]]) -> list[tuple[bytes, Rule]]:
    """Returns those that need another call."""
    names, unfinished = store.keys, []
    groups: dict[int, list[tuple[bytes, Rule]]] = {}
    for each in channels:
        groups.setdefault(store.group(names.partition(each[0])), []).append(each)
    for group, some in groups.items():
        keys = [key for name, _ in some for key in names.channel(names.partition(name), name)]
        answers = await store.line(group).run(_SWEEP, keys, [n for _, rule in some for n in retention(rule)])
        for each, answer in zip(some, answers, strict=True):
            if isinstance(answer, bytes):
                store.complain(Damaged(f"cannot sweep {each[0].decode()!r}: {answer.decode()}"))
            elif not answer:
                unfinished.append(each)
    return unfinished


async def doubt_old_positions(store: Store) -> None:
    for partition, meta in enumerate(store.keys.metas):
        await store.line(partition).run(_DOUBT, (meta,), ())


async def scan_blobs(store: Store, partition: int) -> AsyncIterator[list[Listed]]:
    cursor = None
    while cursor != b"0":
        key = store.keys.blobs(partition)
        cursor, flat = await store.line(partition).call(b"HSCAN", key, cursor or 0, b"COUNT", KEYS_A_CALL)
        pairs = zip(flat[::2], (value.partition(b" ") for value in flat[1::2]), strict=True)
        if flat:
            yield [Listed(blob.decode(errors="replace"), at, channel) for blob, (at, _, channel) in pairs]


async def unused(store: Store, partition: int, listed: Sequence[Listed]) -> list[str]:
    """The blobs whose entries have left their streams."""
    streams = [store.keys.channel(partition, each.channel)[3] for each in listed]
    answers = await store.line(partition).run(_ABSENT, streams, [each.id for each in listed])
    return [each.blob for each, absent in zip(listed, answers, strict=True) if absent]


async def unlist(store: Store, partition: int, blobs: Sequence[str]) -> None:
    await store.line(partition).call(b"HDEL", store.keys.blobs(partition), *blobs)


async def unlisted(store: Store, partition: int, blobs: Sequence[str]) -> list[str]:
    found = await store.line(partition).call(b"HMGET", store.keys.blobs(partition), *blobs)
    return [blob for blob, value in zip(blobs, found, strict=True) if value is None]
