"""An edge and a client for tests of the core, which do nothing until they are told."""

import json

from tailrace_edge.follow.schedule import abandon_read, begin_read, recheck, take_notice
from tailrace_edge.follow.watermarks import given_until
from tailrace_edge.hub.hub import Hub
from tailrace_edge.sessions.registry import Registry
from tailrace_edge.sessions.stream import StreamSession
from tailrace_shared.model.chain import ID_LAG_MS
from tailrace_shared.model.positions import NOW, AfterEventId, Since, parse_position

from .model import is_edit, is_message


class Lines(StreamSession):
    def farewell(self, code, reason):
        return b""


class Edge:
    """A hub whose reads are made, and whose results arrive, only when the test says."""

    def __init__(self, log):
        self.log = log
        self.due, self.answers, self.heard, self.on_its_way = {}, [], None, None
        self.hub = Hub(lambda: log.now / 1000, self.due_for_read, lambda: None, 2**22)
        self.registry = Registry(self.hub, 1000, 25)

    def due_for_read(self, feed):
        self.due.setdefault(feed)

    def move(self, log):
        """Lose the connection, and find another primary. Answers that were on their way still arrive."""
        self.hear()
        self.log, self.heard = log, None
        for feed in list(self.hub.tails.kept):
            self.hub.tails.drop(feed)
        self.ring()

    def _changed(self):
        """A ring comes only when the log has changed, so that one which the hub drops is not made up for."""
        self.hear()
        before, self.heard = self.heard, (self.log.head, self.log.since, len(self.log.past))
        return self.heard != before

    def ring(self):
        if self._changed():
            self.recheck()
        self.hub.heard = self.log.now - ID_LAG_MS

    def notice(self):
        """A notice leaves Redis. Reads may overtake it."""
        if self._changed():
            self.on_its_way = self.log.notice()

    def hear(self):
        newest, self.on_its_way = self.on_its_way, None
        taken = bool(newest) and self.offer(newest)
        if newest is not None and not taken:
            self.recheck()
        return taken

    def read(self, count, ready=None):
        due, self.due = self.due, {}
        for feed in due:
            if (start := begin_read(self.hub, feed)) is not None:
                self.answers.append((feed, self.log.read(start, count, ready)))

    def read_without_the_store(self, count):
        """As `Reader` does when a sleeping channel's parts are late: it serves those who need none."""
        due, self.due = self.due, {}
        for feed in due:
            if (start := begin_read(self.hub, feed)) is None:
                continue
            if self.log.is_asleep() and self.log.read(start, count).entries:
                if feed.own_read:
                    abandon_read(self.hub, feed)
                    continue
                start = feed.reading = NOW
            self.answers.append((feed, self.log.read(start, count)))

    def answer(self, fails=False):
        answers, self.answers = self.answers, []
        for feed, stretch in answers:
            abandon_read(self.hub, feed) if fails else self.hub.finish_read(feed, stretch)

    def recheck(self):
        recheck(self.hub, [b"c"])

    def offer(self, notice):
        return take_notice(self.hub, b"c", notice)

    def step(self, budget):
        return self.hub.fan_out.step(budget)

    def tick(self):
        self.hub.expire()
        self.registry.openings.expire()

    def settle(self):
        for _ in range(500):
            self.read(50)
            self.answer()
            if not self.step(512) and not self.due:
                return
        raise AssertionError("the hub never comes to rest")


class Client:
    """A sink that checks each event as it comes against all that any primary ever stored."""

    ending = False

    def __init__(self, log, primaries=None):
        self.log = log
        self.primaries = primaries or [log]
        self.session = self.cursor = self.greeting = self.start = None
        self.slow = self.timed = False
        self.seen = set()
        self.thread = {}  # since the last gap: by a message's ID, the entry whose body it shows
        self.known = None  # how far its edge had read when it connected
        self.gaps = 0
        self.after_gap = False

    def attach(self, registry, wants):
        self.start = wants[0][2]
        self.timed |= isinstance(self.start, Since)
        self.known = _known(registry.hub, self.log)
        self.session = Lines(registry, wants, None, lambda event: event.json + b"\n")
        self.session.attach(self, chunked=False)

    def detach(self):
        if self.session is not None:
            self.session.closed()
            self.session = None

    def pace(self, slow):
        self.slow = slow
        if self.session is not None and self.session.full:
            self.session.writable()

    def write(self, data):
        for line in data.splitlines():
            self.take(json.loads(line))
        return not self.slow

    def close(self):
        self.session = None

    def take(self, event):
        at = parse_position(event["id"])
        if event["type"] == "subscribed":
            assert self.cursor in (None, at)
            self.greeting = event
            if isinstance(self.start, Since) and len(self.primaries) == 1:
                self.check_time(self.start.ms, at)
        elif isinstance(self.start, AfterEventId) and at == self.cursor:
            assert event["type"] == "gap"  # the ID was not found
            self.start = None
        else:
            assert at > self.cursor, "repeated, out of order, or a position that goes back"
            getattr(self, f"on_{event['type']}")(event, at)
        self.cursor = at

    def check_time(self, ms, at):
        """It starts after nothing that it asked for, unless an erasure follows, or at the time itself."""
        if at.n and ms > 0:
            passed = {each for each in self.log.published if ms <= each.ms and each <= at}
            assert not passed - self.log.withdrawn, "it starts too late"

    def check_watermark(self):
        """Whatever is stored up to the watermark is behind the client's cursor."""
        for subscriber in self.session.subscribers if self.session and self.cursor else ():
            time = given_until(subscriber, self.session.registry.hub.heard)
            owed = [each.id for each in self.log.messages() if each.id > self.cursor]
            assert subscriber.locating or all(at.ms > time for at in owed), "the watermark is too high"

    def on_message(self, event, at):
        self.show(at, parse_position(event.get("edited", event["id"])), event)
        assert at not in self.seen, "an ID twice"
        self.seen.add(at)
        self.after_gap = False
        self.check_link(at)

    def on_edited(self, event, at):
        self.show(parse_position(event["target"]), at, event)
        self.check_link(at)

    def on_retracted(self, event, at):
        self.thread.pop(parse_position(event["target"]), None)
        self.check_link(at)

    def on_deleted(self, *_):
        """An erasure accounts for everything before it."""
        self.thread.clear()

    def show(self, message, body, event):
        assert self.log.published[event["data"]] == body
        if self.known and len(self.primaries) == 1 and body in self.log.removers:
            assert self.log.removers[body] > self.known, "its edge knew that this body was removed"
        self.thread[message] = body

    def check_link(self, at):
        past, index = self.log.places[at]
        assert not self.missing(past[:index], at.n - 1), "a silent loss"

    def check_thread(self):
        """At rest it shows each message as history does. A lost edit or retraction may leave no trace."""
        log = self.primaries[-1]
        kept = {entry.id for entry in log.past}
        for message, body in self.thread.items():
            remover = log.removers.get(body)
            assert remover not in kept or body not in kept, "it shows a body that was removed"
            assert body == log.newest(message) or len(self.primaries) > 1 or message not in kept

    def on_gap(self, event, at):
        self.gaps, self.after_gap = self.gaps + 1, True
        self.thread.clear()
        if event["reason"] == "reset":
            doubted = self.timed and not self.cursor.n  # a time may be from before the log began
            assert doubted or any(log.may_have_forgotten for log in self.primaries), "a needless reset"
            return
        uncounted = self.timed and not self.cursor.n and event["missed"] is None
        assert uncounted or event["missed"] == at.n - self.cursor.number or self.log.withdrawn
        holders = [log for log in self.primaries if any(entry.id == at for entry in log.past)]
        assert not all(at in [each.id for each in log.messages()] for log in holders), (
            "it skipped a kept message"
        )

    def missing(self, past, alive):
        """What it has not had of a primary's `past`, whose last `alive` entries are of the present life.

        A gap excuses only what is before the place that it leads to.
        """
        at = self.cursor
        if at.n:
            places = [i for i, entry in enumerate(past) if at == entry.id or at.stands_for(entry.id)]
            assert places, "its position is lost, and it has not been told"
            later = past[places[-1] + 1 :]
        else:
            # Such a position is only a time. What one primary lost while it read another leaves no trace.
            ended, alone = len(past) - alive, len(self.primaries) == 1
            later = [entry for i, entry in enumerate(past) if i >= ended or (alone and entry.id >= at)]
        return {entry.id for entry in later if is_message(entry) or is_edit(entry)} - self.log.withdrawn


def _known(hub, log):
    """An edge with no feed has yet to read, and so will know all that is stored now."""
    return hub.feeds[b"c"].position if b"c" in hub.feeds else log.head
