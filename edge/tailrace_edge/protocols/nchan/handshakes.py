"""What an idle pubsub socket keeps of its handshake. The whole request would double the socket's memory."""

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
    client: str

    @classmethod
    def of(cls, located: Located[NchanLocation]) -> "Handshake | None":
        """None where publishing needs the headers too."""
        location, request = located.location, located.request
        if location.publisher_upstream_url or b"content-type" in request.headers:
            return None
        parts = sum(location.publisher_channel_id or location.channel, location.channel_group)
        if any(isinstance(part, Variable) and part.source in _FROM_HEADERS for part in parts):
            return None
        uri = None if located.match.string.encode() == request.path else located.match.string
        return cls(request.target, uri, located.client) if len(request.target) <= _SHORT_BYTES else None

    def located(self, location: NchanLocation) -> Located[NchanLocation]:
        request = Request(b"GET", self.target, {}, self.client, websocket=True, takes_chunks=True)
        match = location.path.search(self.uri or request.path.decode())
        assert match is not None
        return Located(location, request, match, self.client)
