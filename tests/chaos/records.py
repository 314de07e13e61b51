"""What a run writes down. Times are milliseconds of the one clock that Redis and the clients share."""

import time
from functools import lru_cache
from typing import Literal

from msgspec import Struct, field

Id = tuple[int, int]  # milliseconds and number
NOTHING = (0, 0)  # what precedes a channel's first entry
LISTED, COUNTED, LATEST = "lobby", "tally", "score"  # two rooms, and a latest channel


def now():
    return time.time() * 1000


@lru_cache(maxsize=200_000)  # so that millions of deliveries share their IDs
def parse_id(text):
    ms, n = text.split("-")
    return int(ms), int(n)


def is_stand_in(position):
    """Whether a reset handed out this position in place of an entry's ID, so that positions keep rising."""
    return position[1] >= 10**18


def stand_in(ms, id):
    return ms, int(f"1{id[1]:012}{id[0] % 10**6:06}")


def same_place(position, id):
    """Whether a reader at `position` has had everything up to `id`, and nothing after it."""
    if is_stand_in(position) and not is_stand_in(id):
        return id[0] <= position[0] and position == stand_in(position[0], id)
    return position == id or position[1] == id[1] == 0


class Entry(Struct, array_like=True, gc=False):
    """An append that some Redis made, whether or not it lasted. `text` is unique to one publish."""

    id: Id
    prev: Id
    text: str
    type: str = "message"  # as its event has; only a thread has the others
    target: Id | None = None
    blob: str = ""


class Ack(Struct, array_like=True, gc=False):
    id: Id | None  # None if the answer names no ID
    text: str


class Trim(Struct):
    """Entries up to number `n` were trimmed behind Tailrace's back."""

    start: float
    end: float
    n: int


class Channel(Struct):
    keep_messages: int | None = None
    keep_for: int | None = None
    burst: int = 0  # ms for which a subscriber can read what keep_messages no longer keeps
    sleeps: bool = False  # whether its rule has hibernate_after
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


class Heard(Struct, array_like=True, gc=False):
    """What a listener received: a "message" or a "gap". "resumed" is its own return, by a time."""

    at: float
    type: str
    text: str = ""
    channel: str | None = None  # if the message names it
    number: int | None = None  # the message's, or how many the gap missed, or the time in ms
    among: int = 0  # for a gap in a poll's header: how many of the next messages it may come after
    crossed: bool = False  # for a return: no tag has shown that Redis's servers are still the same


class Listener(Struct):
    """All that a client of Nchan or of the push stream module received, over all of its connections."""

    subscriber: str
    channels: list[str]
    last: int | None = 0  # as a subscription's
    joined: float = 0
    placed: float | None = None  # when it first had a position to echo
    left: float | None = None
    by_time: bool = False  # its one position for several channels is a time
    repeats: bool = False  # messages from that time on may come again
    hears_gaps: bool = True  # its transport has room for them
    events: list[Heard] = []


class Fault(Struct):
    """`loses` is what Redis may have lost by it: nothing, its newest writes, or everything."""

    kind: str
    start: float
    end: float
    loses: Literal["nothing", "newest", "all"] = "nothing"
    two_primaries: bool = False  # whether the old one still answered when the new one began to


class Calm(Struct):
    """The end of a wait, with no faults and no new publishes, for everyone to catch up."""

    at: float
    heads: dict[str, Id]  # from Redis; NOTHING for an empty channel
    unanswered: int = 0  # publishers that were still retrying


class Told(Struct, array_like=True, gc=False):
    """An event of a thread, as a reader received it. A gap in the whole firehose has no channel and no ID."""

    at: float
    asked: float  # it must not hold a text that was removed before this time
    type: str
    channel: str | None
    id: Id | None
    target: Id | None = None
    edited: Id | None = None
    text: str = ""


class Reader(Struct):
    """All that one reader was told of the threads. `kind` is subscriber, firehose, webhook or history."""

    kind: str
    name: str
    joined: float = 0
    left: float | None = None
    whole: bool = True  # whether it began at the start, and so must have whole threads at each calm
    channels: list[str] | None = None  # if it reads only some of the threads
    events: list[Told] = []
    passed_over: list[Told] = []  # what a webhook's receiver refused, or had had already

    def reads(self, channel):
        return self.channels is None or channel in self.channels


class Ban(Struct):
    sender: str
    sent: float
    answered: float


class Inspection(Struct):
    """What was found outside the servers, after the calm at `at`."""

    place: Literal["export", "snapshot", "blobs"]
    at: float
    found: set[str]  # texts, or the names of blobs


class Threads(Struct):
    """The channels of comments, which are edited and moderated, and in the firehose."""

    channels: dict[str, Channel] = {}
    senders: dict[str, str] = {}  # by text, the client that wrote it
    bans: list[Ban] = []
    readers: list[Reader] = []
    calms: list[Calm] = []
    inspections: list[Inspection] = []


class Presence(Struct, array_like=True):
    """A presence event as it arrived. An empty one stands for a new connection, which knows nothing."""

    at: float
    room: str
    event: dict = {}


class Attendance(Struct):
    """All that one member was told of its rooms, and of the latest channel."""

    name: str
    channels: list[str]
    sender: str | None = None
    info: dict | None = None
    connects: list[float] = []
    left: float | None = None
    presence: list[Presence] = []
    values: list[Seen] = []

    @property
    def rooms(self):
        return [name for name in self.channels if name != LATEST]


class RollCall(Struct):
    """The end of a wait for all members to know the truth. `newest` is the value that Redis holds."""

    calm_from: float
    at: float
    newest: str | None = None


class Rooms(Struct):
    channels: dict[str, Channel] = {}
    members: list[Attendance] = []
    roll_calls: list[RollCall] = []


class Records(Struct):
    keeps_acknowledged: bool  # whether the set-up promises that
    channels: dict[str, Channel]
    subscriptions: list[Subscription] = []
    faults: list[Fault] = []
    calms: list[Calm] = []  # the run ends with one
    surprises: list[str] = []  # answers that the protocol does not allow, and servers' tracebacks
    listeners: list[Listener] = []
    threads: Threads = field(default_factory=Threads)
    rooms: Rooms = field(default_factory=Rooms)
