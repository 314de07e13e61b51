"""The transports that the contract suite runs on."""

from .iframes import Iframe
from .transports import Poll, Sse, WebSocket

STREAMS = [WebSocket, Sse, Iframe]  # those that hold a connection between events
TRANSPORTS = [*STREAMS, Poll]
