"""A WebSocket's opening handshake (RFC 6455, section 4), for both lanes."""

import re
from binascii import b2a_base64
from hashlib import sha1

import structlog

from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response, refusal
from tailrace_shared.model.problems import Problem

logger = structlog.get_logger()

SUBPROTOCOL = "tailrace"
KEY = rb"[+/0-9A-Za-z]{22}=="  # 16 bytes in base64
is_key = re.compile(KEY).fullmatch
_SALT = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_SHA1 = sha1(usedforsecurity=False)
_SWITCHING = b"HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: Upgrade\r\n"
_SHOWN_NAME_CHARACTERS = 15  # some clients offer a credential as a subprotocol, and no key is this short
_SHOWN_NAMES = 5


def objection(request: Request) -> Response | None:
    """The answer to a handshake that cannot succeed. The fast lane leaves these to the ASGI lane."""
    version = request.headers.get(b"sec-websocket-version")
    if not request.takes_chunks:  # it is HTTP/1.0
        return refusal(Problem("bad_request", "a WebSocket handshake needs HTTP/1.1"))
    if version != b"13":
        code = "bad_request" if version is None else "upgrade_required"
        response = refusal(Problem(code, "Sec-WebSocket-Version must be 13"))
        response.headers += b"sec-websocket-version: 13\r\n"
        response.headers += b"upgrade: websocket\r\nconnection: upgrade\r\n"
        return response
    if not is_key(request.headers.get(b"sec-websocket-key", b"")):
        return refusal(Problem("bad_request", "Sec-WebSocket-Key must be 16 bytes in base64"))
    return None


def _subprotocol_line(offered: bytes) -> bytes:
    """Choose ours, if it is offered. A client that offers only others decides itself whether to go on."""
    names = [name.strip() for name in offered.decode("latin-1").split(",")]
    if SUBPROTOCOL in names:
        return b"sec-websocket-protocol: %b\r\n" % SUBPROTOCOL.encode()
    logger.warning(
        "a WebSocket client offered only unknown subprotocols, so a browser will close with 1006; "
        f"offer {SUBPROTOCOL!r} or none",
        offered=[name if len(name) <= _SHOWN_NAME_CHARACTERS else "..." for name in names[:_SHOWN_NAMES]],
        every=60,
    )
    return b""


def switching(request: Request, own: bytes = b"") -> bytes:
    """The answer to a good handshake. A location's stream has its `own` header lines."""
    headers, block = request.headers, _SWITCHING + request.extension
    if request.cors is not None:
        block += request.cors + own
    elif offered := headers.get(b"sec-websocket-protocol"):
        block += _subprotocol_line(offered)
    hasher = _SHA1.copy()  # making a new hasher is slower: OpenSSL looks the algorithm up
    hasher.update(headers[b"sec-websocket-key"] + _SALT)
    return b"%bsec-websocket-accept: %b\r\n\r\n" % (block, b2a_base64(hasher.digest(), newline=False))
