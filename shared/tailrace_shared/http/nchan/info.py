"""Nchan's channel info, in the format that a publisher's Accept header asks for."""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from tailrace_shared.model import nchan_ids
from tailrace_shared.model.channel_info import ChannelInfo

_ASKED = re.compile(rb"(?:text|application)/(?:(plain|xml)|(?:x-)?(json|yaml))")
_TEXTS = {
    b"plain": b"queued messages: %d\r\nlast requested: %d sec. ago\r\n"
    b"active subscribers: %d\r\nlast message id: %b",
    b"json": b'{"messages": %d, "requested": %d, "subscribers": %d, "last_message_id": "%b" }',
    b"yaml": b'---\r\nmessages: %d\r\nrequested: %d\r\nsubscribers: %d\r\nlast_message_id: "%b"\r\n\r\n',
    b"xml": b'<?xml version="1.0" encoding="UTF-8" ?>\r\n<channel>\r\n  <messages>%d</messages>\r\n'
    b"  <requested>%d</requested>\r\n  <subscribers>%d</subscribers>\r\n"
    b"  <last_message_id>%b</last_message_id>\r\n</channel>",
}


class Format(Struct, frozen=True):
    headers: bytes
    _text: bytes

    def of(self, infos: Sequence[ChannelInfo]) -> bytes:
        """Several channels are told as one, which has no last message."""
        first = infos[0]
        if len(infos) == 1:
            last = nchan_ids.spelled(first.head) if first.head and first.in_use else nchan_ids.NO_MESSAGE
            return self._text % (first.messages, first.requested, first.subscribers, last)
        return self._text % (
            max(each.messages for each in infos),
            min((each.requested for each in infos if each.requested >= 0), default=-1),
            sum(each.subscribers for each in infos),
            b"0",
        )


@lru_cache(maxsize=32)
def format_for(accept: bytes) -> Format:
    """The first type that is known wins, whatever its q-value."""
    name = b"plain" if (asked := _ASKED.search(accept.lower())) is None else asked[1] or asked[2]
    return Format(b"content-type: text/%b\r\n" % name, _TEXTS[name])
