"""A worker's share of all rooms, which Redis keeps for as long as the worker renews one lease."""

import secrets
from itertools import islice

import msgspec

from tailrace_shared.model.presence import Values
from tailrace_shared.streams.room import CLIENT_SHARE, Room, cost_of
from tailrace_shared.streams.scripts import load_script

from .directory import Directory

LEASE_SECONDS = 15
_BATCH, _BATCH_BYTES = 500, 256 * 1024
_ANONYMOUS_SHARE = 0.80  # of `maxmemory`: rooms that anyone can open must leave space for clients' posts
_COPIES = 3  # of a member's name or entry, in state.lua's keys
_SEND = load_script("presence/send")


class Lost(Exception):
    """Redis no longer has all that it confirmed. The worker must send everything, as a new share."""


class Share:
    def __init__(self, directory: Directory, memory: Room, replaces: "Share | None" = None) -> None:
        self._directory = directory
        self._memory = memory
        self._lease = secrets.randbelow(2**48) + 1  # it is also a score, which is a float
        self._ending: list[int] = [*replaces._ending[-10:], replaces._lease] if replaces else []
        self._sent = 0
        self.confirmed = 0

    async def send(self, unsent: Values, refused: Values, seconds: float = LEASE_SECONDS) -> None:
        """Renew the lease, and empty `unsent` a batch at a time. `refused` gets what there is no room for."""
        while True:
            batch, size = [], 0
            for (channel, sender), value in islice(unsent.items(), _BATCH):
                batch.append((channel, sender, value))
                if (size := size + len(channel) + len(sender) + len(value)) > _BATCH_BYTES:
                    break
            places = await self._call(batch, size, seconds, self._ending if len(batch) == len(unsent) else [])
            refused |= {batch[place][:2]: batch[place][2] for place in places}
            for channel, sender, _ in batch:
                del unsent[channel, sender]
            if not unsent:
                self._ending = []
                return

    async def _call(
        self, batch: list[tuple[str, str, str]], size: int, seconds: float, ending: list[int]
    ) -> list[int]:
        growth = await self._growth(cost_of(_COPIES * size, len(batch), 0)) if batch else 0
        self._sent += bool(batch) or not self._sent
        lease = self._lease, self.confirmed, self._sent, int(seconds * 1000)
        _, places = await self._directory.call(_SEND, *lease, growth, msgspec.msgpack.encode(batch), *ending)
        if places is None:
            raise Lost
        self.confirmed = self._sent
        return list(places)

    async def _growth(self, cost: int) -> int:
        gauge = await self._memory.gauge(await self._directory.log.primary(0).connection(), cost)
        used = (gauge.used + cost) / gauge.most if gauge.most else 0
        return (used <= CLIENT_SHARE) + (used <= _ANONYMOUS_SHARE)
