"""Giving subscribers their seats, by their tokens alone, and keeping track of who is owed the whole state."""

import time
from collections.abc import Callable, Iterable

from tailrace_edge.auth.access import Credential
from tailrace_edge.auth.revocations import Revocations
from tailrace_edge.auth.tokens import Grant
from tailrace_edge.hub.feed import Subscriber
from tailrace_shared.model.presence import ANONYMOUS, Values
from tailrace_shared.model.problems import Problem
from tailrace_shared.telemetry import metrics

from .roster import Room, Roster, Seat


class Seating:
    def __init__(self, revocations: Revocations) -> None:
        self.roster = Roster()
        self.rooms = self.roster.rooms
        self.owed: dict[Subscriber, int] = {}  # with the number of samples from which each is due
        self.samples = 0
        self.sampled_at = 0  # the second of the last sample, by Redis's clock
        self.read_at = 0  # likewise, of the rooms' states
        self._revocations = revocations
        self._early: dict[Subscriber, Grant] = {}  # seated before any token could be vouched for

    def seat(
        self, subscriber: Subscriber, credential: Credential, wake: Callable[[], bool] | None = None
    ) -> None:
        """It is told after the next sample, so that its first state has itself in it."""
        if subscriber in subscriber.feed.subscribers:
            self.roster.join(
                subscriber.feed.channel, subscriber, self._seat_for(subscriber, credential, wake)
            )
            self.owed[subscriber] = self.samples + 1
            metrics.PRESENCE_SUBSCRIBERS.add(1)

    def room_of(self, subscriber: Subscriber) -> Room | None:
        room = self.rooms.get(subscriber.feed.channel)
        return room if room is not None and subscriber in room.seats else None

    def release(self, subscribers: Iterable[Subscriber]) -> None:
        for subscriber in subscribers:
            if room := self.room_of(subscriber):
                self.roster.leave(room, subscriber, time.monotonic())
                self.owed.pop(subscriber, None)
                self._early.pop(subscriber, None)
                metrics.PRESENCE_SUBSCRIBERS.add(-1)

    def review(self, subscribers: Iterable[Subscriber], credential: Credential) -> None:
        """For a token that was renewed, or has lapsed."""
        for subscriber in subscribers:
            if room := self.room_of(subscriber):
                old = room.seats[subscriber]
                new = self._seat_for(subscriber, credential, old.wake)
                if (new.sender, new.covered, new.info) != (old.sender, old.covered, old.info):
                    self.release([subscriber])
                    self.seat(subscriber, credential, new.wake)

    def sample(self, second: int) -> Values:
        if self._revocations.is_read:
            for subscriber, grant in list(self._early.items()):
                self.review([subscriber], grant)
        self.samples, self.sampled_at = self.samples + 1, second
        return self.roster.sample(time.monotonic())

    def _seat_for(self, subscriber: Subscriber, grant: Credential, wake: Callable[[], bool] | None) -> Seat:
        self._early.pop(subscriber, None)
        if not isinstance(grant, Grant):
            return Seat(wake=wake)
        if not self._revocations.is_read:
            self._early[subscriber] = grant
        feed = subscriber.feed
        covered = feed.rule.presence == "members" and self.covers(grant, feed.channel)
        return Seat(grant.sender or ANONYMOUS, covered, grant.info if covered else None, wake)

    def covers(self, grant: Credential, channel: str) -> bool:
        if not isinstance(grant, Grant) or not grant.may_subscribe(channel):
            return False
        try:
            return self._revocations.vouch_for(grant).expires > time.time()
        except Problem:
            return False
