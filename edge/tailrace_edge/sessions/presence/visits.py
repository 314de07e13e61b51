"""Presence for one long poll. The mark at the end of its cursor says what the client has been told.

A mark is `<since>.<counted>.<told>`, then `.<tag><digest>` for each room. The times are seconds of Redis's
clock: of the client's first poll, the last sample that counts it, and the last state that it was given.
Presence ends a poll only in the worker's next round, so no cursor can make a client poll without a pause.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from hashlib import blake2b

from tailrace_edge.auth.access import Credential
from tailrace_edge.hub.feed import Subscriber
from tailrace_shared.model import cursors, presence
from tailrace_shared.model.events import Event
from tailrace_shared.model.positions import MARK, NOWHERE
from tailrace_shared.telemetry import metrics

from .roster import Room
from .seating import Seating

UNMARKED_SECONDS = 3  # until a poll with no mark is told, since its client may never return one
_PROBING_SECONDS = 2  # a new client's polls that do not wait may come just before its real connection
_TAG = 8
_MARK = re.compile(r"([0-9]{1,12})\.([0-9]{1,12})\.([0-9]{1,12})((?:\.[A-Za-z0-9_-]{18})*)")


class Visit:
    def __init__(
        self, seating: Seating, subscribers: Sequence[Subscriber], mark: str, newcomers: Collection[str]
    ) -> None:
        """A mark that cannot be read counts as none, which only costs its client a repeat."""
        self._seating = seating
        self._tags = {each: cursors.tag(each.feed.channel)[:_TAG].decode() for each in subscribers}
        found = _MARK.fullmatch(mark.strip())
        times = [int(time) for time in found.groups()[:3]] if found else []
        if not times or max(times) > seating.sampled_at + 2:  # Redis's clock may have gone back
            times = [seating.sampled_at, 0, 0]
        self._since, self._counted, self._told = times
        digests = {part[:_TAG]: part[_TAG:] for part in found[4].split(".")} if found else {}
        self._digests = {
            tag: digests[tag]
            for each, tag in self._tags.items()
            if tag in digests and each.feed.channel not in newcomers
        }
        self._marked = self._may_tell = found is not None
        self._visits = False
        self._began = seating.samples
        self._anonymous_in: list[Room] = []

    def begin(self, credential: Credential, answer: Callable[[], None], waits: bool) -> None:
        def wake() -> bool:
            self._may_tell = True
            if self._has_news():
                answer()
            return not any(self._differences())

        seating = self._seating
        self._visits = self._marked and (waits or seating.sampled_at >= self._since + _PROBING_SECONDS)
        for subscriber in self._tags:
            seating.seat(subscriber, credential, wake)
            seating.owed[subscriber] = 0 if self._marked else seating.samples + UNMARKED_SECONDS
            if (room := seating.room_of(subscriber)) and not room.seats[subscriber].sender:
                self._anonymous_in.append(room)
        if (
            self._visits and self._counted > seating.sampled_at
        ):  # its last poll's worker counts it in the next sample
            self._count(-1)

    def _has_news(self) -> bool:
        """A worker whose states are no newer than the client's waits, so two never answer it by turns."""
        return self._may_tell and self._seating.read_at > self._told and any(self._differences())

    def take_news(self) -> list[Event]:
        if not self._has_news():
            return []
        news = list(self._differences())
        self._digests |= {tag: digest for tag, _, digest in news}
        self._told = self._seating.read_at
        metrics.PRESENCE_EVENTS.add(len(news))
        return [event for _, event, _ in news]

    def end(self) -> str:
        """Returns the end of the cursor. A poll too short to be sampled is counted in the next sample."""
        seating = self._seating
        if self._visits and seating.samples == self._began:
            self._count(1)
            self._counted = max(self._counted, seating.sampled_at + 1)
        parts = "".join(f".{tag}{digest}" for tag, digest in self._digests.items())
        return f"{MARK}{self._since}.{self._counted}.{self._told}{parts}"

    def _count(self, visitors: int) -> None:
        for room in self._anonymous_in:
            self._seating.roster.visit(room, visitors)

    def _differences(self) -> Iterator[tuple[str, Event, str]]:
        for subscriber, tag in self._tags.items():
            if (room := self._seating.room_of(subscriber)) and room.state and room.state.count:
                listed, room.polled = room.seats[subscriber].covered, room.polled or {}
                if listed not in room.polled:
                    json = presence.whole(subscriber.feed.name, room.state, listed)
                    digest = blake2b(json, digest_size=5).hexdigest()
                    room.polled[listed] = Event(NOWHERE, NOWHERE, b"presence", json), digest
                if room.polled[listed][1] != self._digests.get(tag):
                    yield tag, *room.polled[listed]
