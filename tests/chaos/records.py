"""What a run writes down. Times are milliseconds of the one clock that Redis and the clients share."""

import time
from typing import Literal

from msgspec import Struct

Id = tuple[int, int]  # milliseconds and number
NOTHING = (0, 0)  # what precedes a channel's first entry


def now():
    return time.time() * 1000


def parse_id(text):
    ms, n = text.split("-")
    return int(ms), int(n)


class Entry(Struct, array_like=True, gc=False):
    """An append that some Redis made, whether or not it lasted. `text` is unique to one publish."""

    id: Id
    prev: Id
    text: str


class Ack(Struct, array_like=True, gc=False):
    id: Id
    text: str


class Trim(Struct):
    """Entries up to number `n` were trimmed behind Tailrace's back."""

    start: float
    end: float
    n: int


class Channel(Struct):
    keep_messages: int | None = None
    keep_for: int | None = None
    entries: list[Entry] = []
    acks: list[Ack] = []
    trims: list[Trim] = []
    openings: list[int] = []  # when its partition's record was created, which dates an empty position


class Seen(Struct, array_like=True, gc=False):
    """An event, as a subscriber received it. `text` is a message's data or a gap's reason.

    The type "cursor" stands for a poll's first answer, where that had a position and no event.
    """

    at: float
    type: str
    id: Id
    text: str = ""
    missed: int | None = None


class Subscription(Struct):
    """All that one subscriber received of one channel, over all of its connections."""

    subscriber: str
    channel: str
    last: int | None = 0  # how many messages it asked for: 0 is "now", and None is `after=0`
    greeted: bool = True  # a poll with `after=0` gets no `subscribed`
    joined: float = 0
    left: float | None = None
    events: list[Seen] = []


class Fault(Struct):
    """`loses` is what Redis may have lost by it: nothing, its newest writes, or everything."""

    kind: str
    start: float
    end: float
    loses: Literal["nothing", "newest", "all"] = "nothing"


class Calm(Struct):
    """The end of a wait, with no faults and no new publishes, for everyone to catch up."""

    at: float
    heads: dict[str, Id]  # from Redis; NOTHING for an empty channel
    unanswered: int = 0  # publishers that were still retrying


class Records(Struct):
    keeps_acknowledged: bool  # whether the set-up promises that
    channels: dict[str, Channel]
    subscriptions: list[Subscription] = []
    faults: list[Fault] = []
    calms: list[Calm] = []  # the run ends with one
    surprises: list[str] = []  # answers that the protocol does not allow, and servers' tracebacks
