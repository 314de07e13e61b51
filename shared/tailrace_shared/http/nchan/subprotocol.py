"""Nchan's WebSocket subprotocol, in which each message comes with its ID and content type."""

from tailrace_shared.http.request import Request

_META = b"ws+meta.nchan"
META_LINE = b"sec-websocket-protocol: %b\r\n" % _META


def offers_meta(request: Request) -> bool:
    """As in Nchan, only the first subprotocol that is offered counts."""
    return request.headers.get(b"sec-websocket-protocol", b"").partition(b",")[0].strip() == _META
