"""What an idle pubsub socket keeps of its handshake. The whole request would double the socket's memory."""

from functools import lru_cache

from msgspec import Struct

from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.config.locations.templates import Variable
from tailrace_shared.http.locations import Located
from tailrace_shared.http.request import Request

_SHORT_BYTES = 256
_FROM_HEADERS = ("header", "cookie", "host")


class Handshake(Struct, gc=False):
    target: bytes
    uri: str | None  # None where it is the target's own path

    @staticmethod
    def of(located: Located[NchanLocation]) -> "Handshake | None":
        """None where publishing needs the headers too."""
        location, request = located.location, located.request
        if location.publisher_upstream_url or b"content-type" in request.headers:
            return None
        parts = sum(location.publisher_channel_id or location.channel, location.channel_group)
        if any(isinstance(part, Variable) and part.source in _FROM_HEADERS for part in parts):
            return None
        uri = None if located.match.string.encode() == request.path else located.match.string
        return _shared(request.target, uri) if len(request.target) <= _SHORT_BYTES else None

    def located(self, location: NchanLocation, client: str) -> Located[NchanLocation]:
        request = Request(b"GET", self.target, {}, client, websocket=True, takes_chunks=True)
        match = location.path.search(self.uri or request.path.decode())
        assert match is not None
        return Located(location, request, match, client)


_shared = lru_cache(maxsize=1024)(Handshake)  # as a rule, a channel's clients have one URL
