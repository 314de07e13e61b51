"""Over real sockets, both lanes answer the same bytes alike, however the bytes are split."""

import time

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from websockets.frames import Opcode

from tests.support import LANES, RawHttp
from tests.support.frames import STREAMS, client_frame
from tests.support.raw_streams import RawStream
from tests.support.seeded import CUTS, damaged, pieces, seeded

pytestmark = pytest.mark.interpreter

JUNK = st.sampled_from(
    [b"", b" ", b"\t", b"%", b"%ff", b"/", b"?", b"#", b":", b"\0", b"\x7f", b"\xc3\xa9", b"A"]
)
LINES = st.builds(
    lambda method, target, version: b"%b %b %b" % (method, target, version),
    st.sampled_from([b"GET", b"GET", b"GET", b"POST", b"HEAD", b"OPTIONS", b"DELETE", b"PURGE"]),
    st.sampled_from(
        [
            b"/v1/history/open:fuzz?after=1-x",
            b"/v1/history?channel=private:fuzz",
            b"/v1/publish/open:fuzz",
            b"/v1/client.js",
            b"/v1/poll/open:fuzz?timeout=0&last=1",
            b"/v1/ws",
            b"/healthz",
            b"http://x/v1/client.js",
            b"*",
        ]
    ),
    st.sampled_from([b"HTTP/1.1", b"HTTP/1.1", b"HTTP/1.0"]),
)
FIELDS = st.sampled_from(
    [
        b"Origin: https://example.com",
        b"Authorization: Bearer x",
        b"Last-Event-ID: nonsense",
        b"Connection: keep-alive",
        b"Connection: close",
        b"Content-Length: 0",
        b"Content-Length: " + b"0" * 5000,
        b"Content-Length: 99999999999",
        b"Content-Length: -1",
        b"Transfer-Encoding: gzip",
        b"Upgrade: websocket",
        b"Host: y",
        b"Empty:",
        b" folded",
    ]
)
HEADS = st.builds(
    lambda line, fields, newline, last: newline.join([line, b"Host: x", *fields, b""]) + last,
    damaged(LINES, JUNK).filter(bytes.strip),
    st.lists(damaged(FIELDS, JUNK).filter(bytes.strip), max_size=3),
    st.sampled_from([b"\r\n", b"\r\n", b"\r\n", b"\n"]),
    st.sampled_from([b"\r\n", b"\r\n", b"\r\n", b"\n"]),
)


@pytest.fixture
def edges(watch, shared_stack):
    return [watch(shared_stack(lane=lane, edges=2)).edge for lane in LANES]


def send(connection, chunks):
    for chunk in chunks:
        connection.send(chunk)
        time.sleep(0.001)  # so that the pieces are likely to be read apart; the result must not depend on it


def answer(edge, chunks):
    with RawHttp(edge) as http:
        send(http, chunks)
        status, *lines = http.read_until(b"\r\n\r\n").decode("latin-1").strip().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        is_problem = "problem" in headers.get("content-type", "") and not b"".join(chunks).startswith(b"HEAD")
        document = http.read_until(b'"status":') if is_problem else None
    compared = ("content-type", "cache-control", "allow", "access-control-allow-origin")
    return status.split()[1], [headers.get(name) for name in compared], document


@seeded(250)
@given(HEADS, CUTS)
@example(b"GET /v1/client.js HTTP/1.1\nHost: x\n\r\n", [])
@example(b"PUT /v1/client.js HTTP/1.1\r\nHost: x\r\nContent-Length: %b\r\n\r\n" % (b"0" * 5000), [])
def test_requests(edges, head, cuts):
    first, *others = [answer(edge, chunks) for edge in edges for chunks in ([head], pieces(head, cuts))]
    assert others == [first] * 3
    assert first[0] < "500"


# Enough to finish any frame that damage has lengthened, and then to break the protocol.
END = client_frame(Opcode.CLOSE, b"\x03\xe8") + bytes(2**16 + 2)


def conversation(edge, chunks):
    with RawStream(edge, "ws") as ws:
        send(ws, chunks)
        ws.send(END)
        return [(frame.opcode, bytes(frame.data)) for frame in ws.frames()]


@seeded(50)
@given(STREAMS, CUTS)
def test_frames(edges, data, cuts):
    first, *others = [conversation(edge, chunks) for edge in edges for chunks in ([data], pieces(data, cuts))]
    assert others == [first] * 3
