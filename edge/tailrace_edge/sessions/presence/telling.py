"""Once a second: read the rooms that have changed, and tell their subscribers."""

import asyncio
import time
from collections.abc import Sequence
from itertools import islice

from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.sessions.asides import PAUSE_SECONDS, SLICE, aside, write_aside
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model import presence
from tailrace_shared.model.events import Page
from tailrace_shared.model.presence import State
from tailrace_shared.streams.presence.directory import ROOMS_AT_ONCE, SETTLE_AT, Directory
from tailrace_shared.telemetry import metrics

from .roster import Room
from .seating import Seating

_SPACING_SECONDS = 1  # from the end of a round that told anyone to the start of the next
_SETTLING_SECONDS = 1  # of one round, after which the rest waits for the next


class Teller:
    def __init__(self, seating: Seating, directory: Directory) -> None:
        self._seating = seating
        self._directory = directory
        self._told_at = 0.0
        self._served = 0  # since the last pause
        self._before: dict[Room, State | None] = {}  # what each changed room's subscribers were last told

    async def run(self) -> None:
        directory = self._directory
        await directory.log.opened.wait()
        second = 0
        while True:
            if self._seating.rooms or directory.in_force.settings.has_presence:
                with directory.log.reporting(Unavailable):
                    await self._round(second)
            second = await directory.next_second(SETTLE_AT)

    async def _round(self, second: int) -> None:
        await asyncio.sleep(self._told_at + _SPACING_SECONDS - time.monotonic())
        seating = self._seating
        samples = seating.samples
        await self._learn_changes()
        if self._directory.mending or not await self._read():
            return
        seating.read_at = second
        changed, self._before = self._before, {}
        due: dict[Room, list[Subscriber]] = {}
        for subscriber, sample in seating.owed.items():
            if sample <= samples and (room := seating.room_of(subscriber)) and room not in changed:
                due.setdefault(room, []).append(subscriber)
        for room, before in changed.items():
            await self._tell(room, list(room.seats), before, samples)
        for room, subscribers in due.items():
            await self._tell(room, subscribers, None, samples)
        if changed or due:
            self._told_at = time.monotonic()

    async def _learn_changes(self) -> None:
        roster, deadline = self._seating.roster, time.monotonic() + _SETTLING_SECONDS
        while True:
            changes = await self._directory.settle(follow=True)
            names = roster.rooms if changes.channels is None else map(bytes.decode, changes.channels)
            roster.unread.update({room: None for name in names if (room := roster.rooms.get(name))})
            if not changes.more or time.monotonic() > deadline:
                return

    async def _read(self) -> bool:
        """Returns False if Redis has just lost the rooms."""
        unread = self._seating.roster.unread
        waiting = iter(list(unread))
        rooms: list[Room] = []
        while rooms := rooms + list(islice(waiting, ROOMS_AT_ONCE - len(rooms))):
            if not (states := await self._directory.read([room.channel.encode() for room in rooms])):
                return False
            for room, state in zip(rooms, states, strict=False):
                unread.pop(room, None)
                if state != room.state:
                    self._before.setdefault(room, room.state)
                    room.state, room.polled = state, None
            rooms = rooms[len(states) :]
        return True

    async def _tell(
        self, room: Room, subscribers: Sequence[Subscriber], before: State | None, samples: int
    ) -> None:
        """Seats are looked at slice by slice, so nobody gets a list after their token has lapsed."""
        pages: dict[tuple[bool, bool], Page] = {}
        for at in range(0, len(subscribers), SLICE):
            some = subscribers[at : at + SLICE]
            for (listed, whole), group in self._sort(room, some, before, samples).items():
                assert room.state is not None
                if (listed, whole) not in pages:
                    json = _event(group[0].feed.name, None if whole else before, room.state, listed)
                    pages[listed, whole] = aside(b"presence", json)
                behind = write_aside(group, pages[listed, whole])
                self._seating.owed.update({each: 0 for each in behind if each in room.seats})
                metrics.PRESENCE_EVENTS.add(len(group) - len(behind))
            self._served += len(some) + 2
            if self._served >= SLICE:
                self._served = 0
                await asyncio.sleep(PAUSE_SECONDS)

    def _sort(
        self, room: Room, subscribers: Sequence[Subscriber], before: State | None, samples: int
    ) -> dict[tuple[bool, bool], list[Subscriber]]:
        """Wake the polls. Group the rest by whether they see the list, and need the whole state."""
        groups: dict[tuple[bool, bool], list[Subscriber]] = {}
        owed, state = self._seating.owed, room.state
        for subscriber in subscribers:
            if (seat := room.seats.get(subscriber)) is None:
                continue
            if state is None or not state.count:  # Redis has yet to hear of even this subscriber
                owed.setdefault(subscriber, 0)
            elif seat.wake is not None:
                if (before is None and owed.get(subscriber, 0) > samples) or not seat.wake():
                    owed.setdefault(subscriber, 0)
                else:
                    owed.pop(subscriber, None)
            elif subscriber in owed:
                if owed[subscriber] <= samples:
                    del owed[subscriber]
                    groups.setdefault((seat.covered, True), []).append(subscriber)
            elif before != state and (seat.covered or before is None or before.count != state.count):
                groups.setdefault((seat.covered, False), []).append(subscriber)
        return groups


def _event(name: bytes, before: State | None, state: State, listed: bool) -> bytes:
    return presence.change(name, before, state) if listed and before else presence.whole(name, state, listed)
