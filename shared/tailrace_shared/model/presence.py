"""A room's state, and the events that tell it."""

from msgspec import Struct

MOST_LISTED = 100

# What a worker holds, by channel and sender: the member's entry, UNLISTED or NOBODY.
# For the sender ANONYMOUS it is the number of connections that have none, or NOBODY.
Values = dict[tuple[str, str], str]
ANONYMOUS, UNLISTED, NOBODY = "", "-", ""

_SENDER, _INFO = b'{"sender":', b',"info":'


class State(Struct, frozen=True, gc=False):
    count: int
    entries: tuple[bytes, ...] = ()  # the JSON of those who have been listed longest, oldest first


def entry(sender: bytes, info: bytes | None) -> bytes:
    """Both are JSON, on one line."""
    return b"%b%b%b}" % (_SENDER, sender, _INFO + info if info else b"")


def fields(name: bytes, state: State, listed: bool) -> bytes:
    """`name` is the channel's name, as JSON."""
    members = b',"members":[%b]' % b",".join(state.entries) if listed else b""
    return b'"channel":%b,"count":%d%b' % (name, state.count, members)


def whole(name: bytes, state: State, listed: bool) -> bytes:
    return b'{"type":"presence",%b}' % fields(name, state, listed)


def change(name: bytes, old: State, new: State) -> bytes:
    """For a client that has the list of `old`: the difference, if applying it gives the new list."""
    before, after = set(old.entries), set(new.entries)
    joined = [each for each in new.entries if each not in before]
    left = [_sender_of(each) for each in old.entries if each not in after]
    in_order = (*(each for each in old.entries if each in after), *joined) == new.entries
    if not in_order or not set(left).isdisjoint(map(_sender_of, joined)):  # a member's info has changed
        return whole(name, new, True)
    lists = b',"joined":[%b],"left":[%b]' % (b",".join(joined), b",".join(left))
    return b'{"type":"presence",%b%b}' % (fields(name, new, False), lists)


def _sender_of(entry: bytes) -> bytes:
    return entry[len(_SENDER) : -1].partition(_INFO)[0]  # a string's own quotes are escaped
