"""Who is in a channel: asking once as a call, and keeping the list up to date from a subscription."""

from tailrace.client.calls import Call, Servers
from tailrace.client.events import Member, Presence, decode_json


def presence(servers: Servers, channel: str) -> Call[Presence]:
    """Who is subscribed to a channel, on all edges. Its rule needs `presence`."""
    request = servers.either.request("GET", "presence", [("channel", channel)])
    return Call(request, lambda answer: Rosters().read(answer.body.decode()))


class Rosters:
    """Each channel's members, to which an edge sends differences."""

    def __init__(self) -> None:
        self._members: dict[str, tuple[Member, ...] | None] = {}

    def read(self, text: str) -> Presence:
        """The whole state after the event in `text`. ValueError if that is not about presence."""
        try:
            found = decode_json(text)
            channel, members = found["channel"], None
            added = found.get("members", found.get("joined"))
            earlier = () if "members" in found else self._members.get(channel)
            if added is not None and earlier is not None:
                left = set(found.get("left", ()))
                stayed = (each for each in earlier if each.sender not in left)
                members = (*stayed, *(Member(each["sender"], each.get("info")) for each in added))
            self._members[channel] = members
            return Presence(channel=channel, count=found["count"], members=members, json=text)
        except (KeyError, TypeError, RecursionError) as error:
            raise ValueError("not a presence event") from error
