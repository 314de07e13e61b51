"""What Nchan and the push stream module tell a publisher about a channel."""

from msgspec import Struct

from .positions import Position


class ChannelInfo(Struct, gc=False):
    channel: str
    messages: int = 0  # that a new subscriber can get
    head: Position | None = None
    in_use: bool = False  # it has messages, or a very recent one
    subscribers: int = 0
    requested: int = -1  # seconds since a subscriber was last seen, if one was
    held: bool = False  # the filter held the post that this answers

    @property
    def exists(self) -> bool:
        return self.in_use or self.subscribers > 0

    @property
    def published(self) -> int:
        return self.head.n if self.head else 0
