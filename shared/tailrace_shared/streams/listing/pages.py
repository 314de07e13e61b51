"""A page of the stored channels. Redis keeps no list, so this scans for their states, primary by primary.

A channel that exists throughout a listing is on some page. It may be on two, as after a failover.
"""

import asyncio
import re
import time
from functools import partial
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct

from tailrace_shared.config.rules import NO_RULE, first_match
from tailrace_shared.config.settings import InForce
from tailrace_shared.connections.errors import Damaged
from tailrace_shared.model.digests import digest
from tailrace_shared.model.names import matches
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.describe import describe

from .pace import SharedPace

KEYS_A_CALL = 1000
CHANNELS_A_CALL = 50
PAGE_SECONDS = 1
_SPARE_BYTES = 256  # of names in a cursor, unless one bucket of Redis's table has more
_PIECE_BYTES = 16


class Place(Struct, array_like=True):
    """How far a listing has come."""

    done: bytes = b""  # a bit for each partition that has been scanned
    scanning: bytes = b""  # a digest of the Redis and the partitions that `scan` is valid for
    scan: Annotated[bytes, Meta(max_length=64)] = b"0"
    spare: list[bytes] = []  # channels that were found, and are on no page yet


class Listed(Struct):
    channel: str
    messages: int | None  # None if the channel's keys are damaged
    last_id: str | None


class _Page(Struct):
    pattern: str
    limit: int
    place: Place
    found: dict[bytes, Listed] = {}
    keys_a_call: int = KEYS_A_CALL

    @property
    def room(self) -> int:
        return self.limit - len(self.found)


class ChannelPages:
    def __init__(self, log: Log, in_force: InForce) -> None:
        self._log = log
        self._in_force = in_force
        self._pace = SharedPace(log)

    async def page(self, pattern: str, limit: int, place: Place | None) -> tuple[list[Listed], Place | None]:
        """Up to `limit` channels, or those found in `PAGE_SECONDS`; and the place to go on from, if any."""
        deadline, page = time.monotonic() + PAGE_SECONDS, _Page(pattern, limit, place or Place())
        if place is None and "*" not in pattern:
            page.place.spare = [pattern.encode()]
        while True:
            moved = await self._log.with_retries(partial(self._step, page))
            if not (page.place.spare or ("*" in pattern and self._unscanned(page.place))):
                return list(page.found.values()), None
            if not page.room or (moved and time.monotonic() > deadline):
                return list(page.found.values()), page.place

    def _unscanned(self, place: Place) -> list[int]:
        done = int.from_bytes(place.done)
        return [partition for partition in range(self._log.keys.partitions) if not done >> partition & 1]

    async def _step(self, page: _Page) -> bool:
        """One short call to Redis. Returns whether the place moved on."""
        async with self._pace.step():
            if not (spare := page.place.spare):
                return await self._scan(page)
            names = list(islice(spare, min(page.room, CHANNELS_A_CALL)))
            page.found |= await self._describe(names)
            del spare[: len(names)]
            return len(b"".join(spare)) <= _SPARE_BYTES or not page.room

    async def _scan(self, page: _Page) -> bool:
        log, place = self._log, page.place
        if not (unscanned := self._unscanned(place)):
            return True
        connection = await log.primary(unscanned[0]).connection()
        here = {each for each in unscanned if log.topology.primary(log.group(each)) == connection.node}
        # A SCAN cursor means nothing to another Redis, and has passed keys of a slot that has moved in.
        scanning = digest(connection.server, repr(sorted(here)).encode())[:8]
        start = place.scan if scanning == place.scanning else b"0"
        glob = log.keys.pattern(b"h", _glob(page.pattern))
        scan, keys = await connection.call(b"SCAN", start, b"MATCH", glob, b"COUNT", page.keys_a_call)
        names = [
            name
            for name in filter(None, map(log.keys.channel_of, keys))
            if log.keys.partition(name) in here and matches(page.pattern, name.decode(errors="replace"))
        ]
        # SCAN cannot resume within an answer, so the cursor carries what the page has no room for.
        if len(b"".join(names[page.room :])) > _SPARE_BYTES and page.keys_a_call > 1:
            page.keys_a_call = max(1, min(page.keys_a_call // 2, page.keys_a_call * page.room // len(names)))
            return False
        if scan == b"0":
            if log.topology.address.kind == "cluster":
                # For a missing key, a slot that is moving out answers ASK or MOVED, and the step is repeated.
                absent = (log.keys.channel(each, b"*")[2] for each in here)
                await asyncio.gather(*(connection.call(b"EXISTS", key) for key in absent))
            done = int.from_bytes(place.done) | sum(1 << each for each in here)
            place.done = done.to_bytes(done.bit_length() // 8 + 1)
        place.scanning, place.scan, place.spare = scanning, scan, names
        if 2 * len(names) < page.room:
            page.keys_a_call = min(KEYS_A_CALL, 2 * page.keys_a_call)
        return not names

    async def _describe(self, names: list[bytes]) -> dict[bytes, Listed]:
        """Leaves out channels that are erased or gone. A damaged one must not block the listing."""
        texts, rules = {name: name.decode(errors="replace") for name in names}, self._in_force.settings.rules
        ruled = {name: first_match(rules.all, text) or NO_RULE for name, text in texts.items()}
        try:
            found = await describe(self._log, ruled)
        except Damaged:
            if len(names) == 1:
                return {names[0]: Listed(texts[names[0]], None, None)}
            return {name: listed for name in names for listed in (await self._describe([name])).values()}
        return {
            name: Listed(texts[name], each.messages, each.last_id)
            for name, each in found.items()
            if each.last_id and not each.erased
        }


def _glob(pattern: str) -> bytes:
    """Fits at least what `pattern` fits. It has few `*` and a short middle, since Redis backtracks."""
    first, *rest = pattern.encode().split(b"*")
    pieces = first, max(rest, key=len, default=b"")[:_PIECE_BYTES]
    start, middle = (re.sub(rb"([?\[\]\\])", rb"\\\1", piece) for piece in pieces)
    return b"%b*%b*" % (start, middle) if middle else start + b"*"
