"""Who this worker holds in each room, and what Redis has yet to hear of that. It does no I/O."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import takewhile

from msgspec import Struct

from tailrace_edge.hub.feed import Subscriber
from tailrace_shared.model import jsontext, presence
from tailrace_shared.model.events import Event
from tailrace_shared.model.presence import ANONYMOUS, NOBODY, UNLISTED, State, Values

LINGER_SECONDS = 6  # five for a client to come back, and one for its new worker to report it


class Seat(Struct, eq=False, gc=False):
    """One subscriber's part in a room, as its token decides."""

    sender: str = ANONYMOUS
    covered: bool = False  # it is listed, if it has a sender, and it sees the list
    info: bytes | None = None
    wake: Callable[[], bool] | None = None  # for a poll: answer if there is news, and say if it is up to date


class Room(Struct, eq=False):
    channel: str
    seats: dict[Subscriber, Seat] = {}
    members: dict[str, Seat | dict[Seat, None]] = {}  # most senders have one seat, and need no dict
    anonymous: int = 0
    visitors: int = 0  # anonymous polls that the next sample must add, or leave out
    sampled: int = 0  # the anonymous, at the last sample
    lingering: int = 0
    state: State | None = None  # of the whole room, as last read
    polled: dict[bool, tuple[Event, str]] | None = None  # that state for polls, with or without the list


class Roster:
    def __init__(self) -> None:
        self.rooms: dict[str, Room] = {}
        self.unread: dict[Room, None] = {}  # whose state in Redis may differ from `Room.state`
        self._lingering: OrderedDict[tuple[Room, str, bool], tuple[float, Seat]] = OrderedDict()
        self._changed: dict[tuple[Room, str], None] = {}

    def join(self, channel: str, subscriber: Subscriber, seat: Seat) -> Room:
        if (room := self.rooms.get(channel)) is None:
            room = self.rooms[channel] = Room(channel)
            self.unread[room] = None
        room.seats[subscriber], before = seat, self._shown(room, seat.sender)
        if seat.sender == ANONYMOUS:
            room.anonymous += 1
        elif isinstance(held := room.members.setdefault(seat.sender, seat), dict):
            held[seat] = None
        elif held is not seat:
            room.members[seat.sender] = {held: None, seat: None}
        self._note(room, seat.sender, before)
        return room

    def leave(self, room: Room, subscriber: Subscriber, now: float) -> None:
        """A sender lingers here. The anonymous do so in Redis, where any who arrive can take their place."""
        seat = room.seats.pop(subscriber)
        before, seat.wake = self._shown(room, seat.sender), None
        if seat.sender == ANONYMOUS:
            room.anonymous -= 1
        elif isinstance(held := room.members[seat.sender], dict) and len(held) > 1:
            del held[seat]
        else:
            del room.members[seat.sender]
        key = room, seat.sender, seat.covered
        room.lingering += self._lingering.pop(key, None) is None
        self._lingering[key] = now + LINGER_SECONDS, seat
        self._note(room, seat.sender, before)

    def visit(self, room: Room, count: int) -> None:
        room.visitors += count
        self._changed[room, ANONYMOUS] = None

    def sample(self, now: float) -> Values:
        """What has changed since the last sample."""
        for key in list(takewhile(lambda key: self._lingering[key][0] <= now, self._lingering)):
            room, sender, _ = key
            before = self._shown(room, sender)
            del self._lingering[key]
            room.lingering -= 1
            self._note(room, sender, before)
        changed, self._changed, values = self._changed, {}, {}
        for room, sender in changed:
            if sender != ANONYMOUS:
                values[room.channel, sender] = _value(sender, self._shown(room, sender))
                continue
            if (count := max(room.anonymous + room.visitors, 0)) != room.sampled:
                room.sampled, values[room.channel, sender] = count, str(count or NOBODY)
            if room.visitors:
                self.visit(room, -room.visitors)
        for room, _ in changed:
            if not (room.seats or room.lingering or room.sampled) and self.rooms.get(room.channel) is room:
                del self.rooms[room.channel]
                self.unread.pop(room, None)
        return values

    def everything(self) -> Values:
        """All that Redis should hold."""
        values = {
            (room.channel, ANONYMOUS): str(room.sampled) for room in self.rooms.values() if room.sampled
        }
        for room in self.rooms.values():
            for sender in room.members:
                values[room.channel, sender] = _value(sender, self._shown(room, sender))
        return values | {key: value for _, key, value in self.lingerers()}

    def lingerers(self) -> Iterator[tuple[float, tuple[str, str], str]]:
        """Each with when it goes, soonest first."""
        for (room, sender, _), (until, _) in self._lingering.items():
            if sender != ANONYMOUS:
                yield until, (room.channel, sender), _value(sender, self._shown(room, sender))

    def _shown(self, room: Room, sender: str) -> tuple[bool, bytes | None] | None:
        """Whether the sender is listed, and its info; or None if it is not here."""
        held = room.members.get(sender)
        for seat in reversed(held) if isinstance(held, dict) else [held] if held else ():
            if seat.covered:
                return True, seat.info
        if lingering := self._lingering.get((room, sender, True)):
            return True, lingering[1].info
        return (False, None) if held or (room, sender, False) in self._lingering else None

    def _note(self, room: Room, sender: str, before: object) -> None:
        if sender == ANONYMOUS or self._shown(room, sender) != before:
            self._changed[room, sender] = None


def _value(sender: str, shown: tuple[bool, bytes | None] | None) -> str:
    if shown is None or not shown[0]:
        return NOBODY if shown is None else UNLISTED
    info = jsontext.one_line(shown[1]) if shown[1] and shown[1] != b"null" else None
    return presence.entry(jsontext.encode(sender), info).decode(errors="replace")
