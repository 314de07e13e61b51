"""The blobs of sleeping channels. They are *parked* on a second list, which the sweep seldom reads."""

from collections.abc import Mapping
from contextlib import suppress

from tailrace_shared.blobs.objects import Objects
from tailrace_shared.blobs.opening import open_object
from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

from .census import asleep_of, states_of
from .sweep import FIELDS_A_CALL, Pace, scan_list

_MOVE = load_script("retention/move_blobs")


async def park(log: Log, objects: Objects, partition: int, listed: Mapping[bytes, bytes]) -> list[bytes]:
    """Park those of these listed blobs that their channels' objects refer to. Returns those that they do not.

    Such a blob's message was removed just before its channel went to sleep.
    """
    by_channel: dict[bytes, list[bytes]] = {}
    for blob, entry in listed.items():
        by_channel.setdefault(entry.partition(b" ")[2], []).append(blob)
    unused: list[bytes] = []
    moves: list[bytes] = []
    for channel, asleep in (await asleep_of(log, by_channel)).items():
        blobs = set(by_channel[channel])
        try:
            opened = await open_object(objects, channel, asleep)
            referred = await opened.blobs() if opened else None
        except Unreachable:
            if await objects.is_there(asleep.object):
                continue
            break
        # A damaged object may yet be restored.
        needed = blobs if referred is None else blobs & {blob.encode() for _, blob in referred}
        unused += blobs - needed
        moves += [
            each for blob in needed for each in (blob, b"%b %b" % (asleep.object.encode(), listed[blob]))
        ]
    if moves:
        await log.primary(partition).run(
            _MOVE, (log.keys.blobs(partition), log.keys.parked(partition)), moves
        )
    return unused


async def unpark(log: Log, objects: Objects, partition: int) -> None:
    """List the blobs again whose channels have left the object that they were parked for.

    If Redis has lost a channel's state, its blobs stay for as long as its object does, for a rebuild.
    """
    key, pace = log.keys.parked(partition), Pace()
    async for parked in scan_list(log, partition, key, FIELDS_A_CALL):
        rows = {blob: value.split(b" ", 2) for blob, value in parked.items() if value.count(b" ") >= 2}
        states = await states_of(log, {channel for *_, channel in rows.values()})
        await pace.rest()
        moves: list[bytes] = []
        for blob, (name, id, channel) in rows.items():
            with suppress(Unreachable):
                state = states[channel]
                stays = (
                    name in state if state else await objects.get(channel, name.decode(), 0, 1) is not None
                )
                moves += () if stays else (blob, b"%b %b" % (id, channel))
        pace = Pace()  # the store's time is not Redis's
        if moves:
            await log.primary(partition).run(_MOVE, (key, log.keys.blobs(partition)), moves)
