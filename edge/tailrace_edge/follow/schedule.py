"""Which feeds are read next, and from where. No I/O."""

from collections import OrderedDict
from collections.abc import Iterable

from tailrace_edge.hub.feed import Feed
from tailrace_edge.hub.hub import Hub
from tailrace_shared.model.chain import ID_LAG_MS, Stretch, is_known
from tailrace_shared.model.positions import NOW, Position, Since, Start

_LEAST_REPLAYS = 20  # in each call, so that new messages cannot starve them
_NEAR_ENTRIES = 900  # under what one read brings
_NEAR_MS = 3600 * 1000
NOTICE_MS = 250


class ReadQueue:
    """The feeds that wait for a read. New messages go first, so that no crowd of newcomers holds them up."""

    def __init__(self) -> None:
        self.live: OrderedDict[Feed, None] = OrderedDict()
        self.replays: OrderedDict[Feed, None] = OrderedDict()  # first reads too

    def add(self, feed: Feed) -> None:
        if feed.stale and feed.position is not None:
            self.live[feed] = None
            self.replays.pop(feed, None)
        else:
            self.replays[feed] = None

    def take(self, most: int, only_live: bool) -> list[Feed]:
        taken = _first(self.live, most)
        if self.replays and not only_live:
            taken += _first(self.replays, max(_LEAST_REPLAYS, most - len(taken)))
        return taken


def _first(queue: OrderedDict[Feed, None], most: int) -> list[Feed]:
    return [queue.popitem(last=False)[0] for _ in range(min(most, len(queue)))]


def whole_until(feed: Feed, heard: int) -> int:
    """No entry up to this time lies beyond the feed's position. `heard` is `Hub.heard`."""
    if feed.stale or (feed.own_read and feed.reading is not None):
        return feed.whole_at
    return max(heard, feed.read_at - ID_LAG_MS)


def recheck(hub: Hub, channels: Iterable[bytes]) -> bool:
    """These channels may have changed. Returns whether the hub holds any."""
    held = False
    for channel in channels:
        if (feed := hub.feeds.get(channel)) is not None:
            if hub.heard:
                feed.whole_at = whole_until(feed, hub.heard)
            feed.stale = held = True
            if feed.reading is None:
                hub.need_read(feed)
    return held


def begin_read(hub: Hub, feed: Feed) -> Start | None:
    """Where to read from, if still needed. The feed's own reads and its subscribers' take turns."""
    if feed.reading is not None or hub.feeds.get(feed.key) is not feed:
        return None
    if feed.stale and feed.position is not None and not (feed.own_read and feed.wanted):
        feed.reading, feed.own_read, feed.stale = feed.position, True, False
    elif feed.wanted:
        feed.whole_at = whole_until(feed, hub.heard)  # the read may find that the feed is behind
        feed.reading, feed.own_read = _earliest_near(next(iter(feed.wanted)), feed.wanted), False
        feed.stale = feed.stale and feed.position is not None  # any first read brings the head
    return feed.reading


def _earliest_near(first: Start, others: Iterable[Start]) -> Start:
    """One read serves everyone whose position it passes, so start with those a little further back."""
    if isinstance(first, Since):
        return Since(min(at.ms for at in others if isinstance(at, Since) and first.ms - at.ms < _NEAR_MS))
    if not isinstance(first, Position):
        return first
    return min(at for at in others if isinstance(at, Position) and 0 <= first.n - at.n < _NEAR_ENTRIES)


def start_at_head(feed: Feed) -> Start:
    """A read that needs no entry, and serves all who wait at the head or for a time after it."""
    if feed.head is None or feed.stale or feed.rule.mode == "latest":  # there, any time reads the value
        return NOW
    times = [at.ms for at in feed.wanted if isinstance(at, Since) and at.ms > feed.head.ms]
    return Since(min(times)) if times else NOW


def abandon_read(hub: Hub, feed: Feed) -> None:
    """The read failed or was skipped, and is to be begun again."""
    feed.reading = None
    feed.stale = feed.stale or feed.own_read
    hub.need_read(feed)


def take_notice(hub: Hub, channel: bytes, notice: Stretch) -> bool:
    """Use a channel's newest entry if the feed lacks only that one. Returns False if a read is due."""
    if (feed := hub.feeds.get(channel)) is None:
        return False
    skew = hub.fan_out.skew
    # The entry of a notice that has waited, as in a paused edge, may have been retracted since.
    if not _lacks_only(feed, notice) or notice.now < hub.clock() * 1000 + skew - NOTICE_MS:
        # A read may have run ahead of this notice.
        return feed.reading is None and feed.position == notice.head
    feed.reading, feed.own_read = feed.position, True
    hub.finish_read(feed, notice)
    # A notice's time is from the append, however late we hear of it, so it must not set our estimate back.
    hub.fan_out.skew = max(hub.fan_out.skew, skew)
    return True


def _lacks_only(feed: Feed, notice: Stretch) -> bool:
    at, entry, keep_for = feed.position, notice.entries[0], feed.rule.keep_for
    if at is None or feed.stale or feed.wanted or feed.reading is not None:
        return False
    # A later read may have overtaken the notice on another connection, and found that Redis lost the entry.
    if notice.now <= feed.read_at or (keep_for is not None and entry.id.ms < notice.now - keep_for):
        return False
    return entry.prev == at if at.n else not entry.prev.n and is_known(at, notice, keep_for)
