"""A header block that the fast lane takes as plain means the same to h11 and to Node's parser."""

from contextlib import suppress

import h11
import httptools
import pytest
from hypothesis import event, given
from hypothesis import strategies as st

from tailrace_shared.http.fast.parser import KNOWN_LINE_BYTES, KNOWN_LINES, RequestParser
from tailrace_shared.http.request import options
from tests.support.seeded import damaged, seeded

pytestmark = pytest.mark.interpreter

HANDSHAKE = [
    b"Upgrade: websocket",
    b"Connection: Upgrade",
    b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
    b"Sec-WebSocket-Version: 13",
]
FIELDS = [b"Content-Length: 12", b"authorization:Bearer x \t", b"Empty:", b"X-Name: \xc3\xa9 \t b"]
JUNK = st.one_of(
    st.sampled_from([b"", b" ", b"\t", b"\r", b"\n", b"\r\n", b":", b",", b"+", b"0", b"\x0b", b"\x85"]),
    st.binary(min_size=1, max_size=1),
)


def block_of(*fields, line=b"GET /v1/ws/a?b=c HTTP/1.1"):
    return b"\r\n".join([line, b"Host: x", *fields, b"", b""])


def first_block(data):
    return data[: (data + b"\r\n\r\n").index(b"\r\n\r\n")] + b"\r\n\r\n"


BLOCKS = damaged(
    st.builds(
        lambda fields, more: block_of(*fields, *more),
        st.lists(st.sampled_from(FIELDS), unique=True),
        st.sampled_from([[], HANDSHAKE]),
    ),
    JUNK,
).map(first_block)


def as_read(request):
    return request and (request.method, request.target, request.headers, request.websocket)


def by_h11(block):
    connection = h11.Connection(h11.SERVER)
    connection.receive_data(block)
    request = connection.next_event()
    return request.method, request.target, list(request.headers)


class ByLlhttp:
    def __init__(self, block):
        self.fields, self.ended = [], False
        with suppress(httptools.HttpParserUpgrade):
            httptools.HttpRequestParser(self).feed_data(block)

    def on_header(self, name, value):
        self.fields.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self):
        self.ended = True


SHARED = RequestParser()


@seeded(1500)
@given(BLOCKS)
def test_a_plain_header_block_has_one_reading(block):
    request = SHARED.parse(block, "")
    assert as_read(request) == as_read(RequestParser().parse(block, "")), "earlier blocks changed its reading"
    event(f"plain: {request is not None}")
    if request is not None and b" HTTP/1.1\r\n" in block:
        fields = list(request.headers.items())
        assert by_h11(block) == (request.method, request.target, fields)
        other = ByLlhttp(block)
        assert other.ended and other.fields == fields


def test_what_clients_send_is_plain():
    firefox = [HANDSHAKE[0], b"Connection: keep-alive, Upgrade", *HANDSHAKE[2:]]
    assert RequestParser().parse(block_of(*firefox), "").websocket
    request = RequestParser().parse(block_of(*FIELDS, line=b"POST /v1/publish/a HTTP/1.0"), "")
    assert (request.length, request.bearer(), request.headers[b"connection"]) == (12, b"x", b"close")


@pytest.mark.parametrize(
    "fields",
    [
        [b"Content-Length: 1", b"content-length: 1"],
        [b"Content-Length: 1", b"Content-Length: 1"],
        [b"Content-Length: +1"],
        [b"Content-Length: 1, 1"],
        [b"Content-Length : 1"],
        [b"Content-Length: " + b"1" * 20],
        [b"TRANSFER-ENCODING: chunked"],
        [b"Expect: 100-continue"],
        [b"A: b", b" folded"],
        [b"A: b\nContent-Length: 1"],
        [b"A: b\rContent-Length: 1"],
        [b"A: \0"],
        [b"Upgrade: h2c", *HANDSHAKE[1:]],
        [HANDSHAKE[0], b"Connection: no-upgrade", *HANDSHAKE[2:]],
    ],
    ids=repr,
)
def test_anything_else_is_left_to_h11_every_time(fields):
    parser = RequestParser()
    assert [parser.parse(block_of(*fields), "") for _ in range(2)] == [None, None]


def test_the_lines_remembered_are_bounded():
    parser = RequestParser()
    for number in range(3 * KNOWN_LINES):
        value = b"%d" % number + b"x" * (number % 2 * KNOWN_LINE_BYTES)
        assert parser.parse(block_of(b"A: " + value), "").headers[b"a"] == value
        assert 0 < len(parser.known) <= KNOWN_LINES
    assert max(map(len, parser.known)) <= KNOWN_LINE_BYTES


def test_connection_options_are_whole_words_in_any_case():
    assert options(b"Keep-Alive ,\tCLOSE") == {b"keep-alive", b"close"}
    assert b"close" not in options(b"x-closed")


def test_a_header_is_held_in_lower_case_without_its_padding():
    assert RequestParser().parse(block_of(b"X-Name: A b \t"), "").headers[b"x-name"] == b"A b"


def test_a_handshakes_key_is_read_and_not_remembered():
    parser = RequestParser()
    assert parser.parse(block_of(*HANDSHAKE), "").headers[b"sec-websocket-key"] == b"dGhlIHNhbXBsZSBub25jZQ=="
    assert HANDSHAKE[2] not in parser.known
