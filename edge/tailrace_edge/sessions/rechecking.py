"""After a reload: give feeds their new rules, and end what the new settings no longer allow."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from tailrace_edge.auth.access import Access
from tailrace_edge.auth.tokens import Grant, Verifier, withdrawn
from tailrace_edge.hub.feed import Feed, Subscriber
from tailrace_shared.config.locations.changes import Lineage, allows_all
from tailrace_shared.config.locations.location import Location
from tailrace_shared.config.rules import Rule
from tailrace_shared.config.settings import InForce, Settings
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model import events
from tailrace_shared.model.problems import Problem

from .registry import Registry
from .session import NEW_CONFIG, Session, Want, position_of
from .stream import StreamSession

SLICE_SECONDS = 0.003  # of checking, between which everything else has its turn
_RETRY_SECONDS = 0.5
_LATE_SECONDS = 120  # beyond a location's own timeout, from a request's checks to its session's start

T = TypeVar("T")


class Rechecker:
    def __init__(
        self,
        in_force: InForce,
        registry: Registry,
        access: Access,
        verifier: Verifier,
        lineage: Lineage,
        give_rule: Callable[[Feed, Rule], None],
    ) -> None:
        self._in_force = in_force
        self._registry = registry
        self._access = access
        self._verifier = verifier
        self._give_rule = give_rule
        self._lineage = lineage
        self._late_until = 0.0

    async def reloaded(self, before: Settings) -> None:
        after = self._in_force.settings
        new_rules, new_locations = after.rules.all != before.rules.all, after.locations != before.locations
        self._lineage.follow(after.locations)
        if new_rules or new_locations or set(before.secrets.token_secrets) - set(after.secrets.token_secrets):
            waits = [getattr(each, "upstream_timeout", 0) / 1000 for each in before.locations]
            await self.check_all(max(waits, default=0))

    async def follow_keys(self, withdrawal: asyncio.Event) -> None:
        while await withdrawal.wait():
            withdrawal.clear()
            await self.check_all()

    async def check_all(self, wait: float = 0) -> None:
        registry = self._registry
        self._late_until = max(self._late_until, time.monotonic() + _LATE_SECONDS + wait)
        registry.screen = self._screen
        await _in_slices(self._renew, list(registry.hub.feeds.values()))
        await _in_slices(self._check, registry.everyone())

    def _screen(self, session: Session, wants: Sequence[Want]) -> Sequence[Want] | None:
        """For a session that begins now, and may have passed its checks before the reload."""
        if time.monotonic() > self._late_until:
            self._registry.screen = None
        self._check_signer(session)
        try:
            if (location := session.admitted_by()) is not None:
                self._check_location(location, session)
            wants = [(channel, self._rule_for(session, channel), start) for channel, _, start in wants]
        except Problem:
            return None
        for channel, _, _ in wants:
            if feed := self._registry.hub.feeds.get(channel.encode()):
                self._renew(feed)
        return wants

    def _renew(self, feed: Feed) -> None:
        try:
            rule = self._in_force.settings.rules.of(feed.channel)
        except Problem:
            return  # its subscribers are about to end
        if rule != feed.rule:
            self._give_rule(feed, rule)

    def _check(self, session: Session) -> None:
        if not self._registry.holds(session):
            return
        if (location := session.admitted_by()) is None:
            self._check_signer(session)
            self._check_subscribers(session)
            return
        try:
            self._check_location(location, session)
            for subscriber in session.subscribers:
                self._rule_for(session, subscriber.feed.channel)
        except Problem:  # the protocol's refusal comes when the client returns
            session.dismiss(Closing.DRAINING, NEW_CONFIG)

    def _check_location(self, location: Location, session: Session) -> None:
        heir = self._lineage.heirs.get(location)
        if heir is None or not (allows_all(heir, location) or heir.covers(session.addresses)):
            raise Problem("forbidden", NEW_CONFIG)

    def _check_signer(self, session: Session) -> None:
        if isinstance(grant := session.credential, Grant) and not self._verifier.still_trusts(grant):
            session.distrust(withdrawn())

    def _rule_for(self, session: Session, channel: str) -> Rule:
        """Raises unless the session may have the channel. A location's checks stand in for the rule's."""
        if session.admitted_by() is not None:
            return self._in_force.settings.rules.of(channel)
        return self._access.to_subscribe(channel, session.credential)

    def _check_subscribers(self, session: Session) -> None:
        ended, opening = {}, None
        for subscriber in session.subscribers:
            try:
                self._rule_for(session, subscriber.feed.channel)
            except Problem as problem:
                if not subscriber.live:
                    opening = [each for each in session.subscribers if not each.live]
                elif problem.status == 503:  # the revocations have not been read yet
                    asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._check, session)
                    return
                else:
                    name, code = subscriber.feed.name, problem.code.encode()
                    ended[subscriber] = events.unsubscribed(name, position_of(subscriber), code)
        for subscriber in ended:
            session.unsubscribe(subscriber)
        if ended:
            session.revoked(ended)
        if opening:  # it is told to try again, and is refused then
            self._registry.openings.discard(session)
            session.not_opened(opening)
        if session.takes_asides:
            self._reseat(session)

    def _reseat(self, session: Session) -> None:
        seating = self._registry.seating
        moved: list[Subscriber] = [
            each
            for each in session.subscribers
            if each.live and (each.feed.rule.presence == "none") == bool(seating.room_of(each))
        ]
        if moved and not isinstance(session, StreamSession):
            session.revoked({})  # a poll answers, and the next one has the new rule
            return
        for subscriber in moved:
            if subscriber.feed.rule.presence == "none":
                seating.release([subscriber])
            else:
                seating.seat(subscriber, session.credential)
        if seating.rooms:
            seating.review(session.subscribers, session.credential)


async def _in_slices(work: Callable[[T], None], items: Iterable[T]) -> None:
    pause_at = time.monotonic() + SLICE_SECONDS
    for item in items:
        work(item)
        if time.monotonic() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.monotonic() + SLICE_SECONDS
