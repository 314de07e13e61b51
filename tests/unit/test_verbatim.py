"""A body and its labels come back byte for byte, from a record and from an export."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace.transfer.export_file import Reader, chunk_lines, end_line, header_line
from tailrace_shared.config.limits import Limits
from tailrace_shared.http.bodies import to_record
from tailrace_shared.model import events, records
from tailrace_shared.model.positions import Position
from tailrace_shared.model.problems import Problem
from tailrace_shared.model.transfer import ORIGIN, Channel, Chunk, Step
from tailrace_shared.model.verbatim import Verbatim, from_record

AT = Position(5, 1)
JSON = b"application/json"
PIECES = [
    b" ",
    b"\r\n",
    b"\t",
    b'{"a": 1}',
    b'"',
    b"1",
    b"\xef\xbb\xbf",
    b"\xff",
    b"\\ud83d",
    b"\xe2\x80\xa8",
]
TYPES = [b"", JSON, b"Text/HTML;  Charset=UTF-8", b"text/plain; charset=latin-1", b'image/png; n="\x85\xe9"']


def shown(record):
    return json.loads(events.stored(b'"c"', ORIGIN, AT, record).json)


def moved(record):
    chunk = Chunk(Channel("c", 5, 0, 0), [Step(AT, ORIGIN, record)], AT, AT)
    text = b"".join([header_line([]), *chunk_lines(chunk), end_line(1, [0])]).decode()
    [chunk] = Reader(io.StringIO(text)).chunks()
    return chunk.steps[0].record


@given(
    st.builds(
        Verbatim,
        st.sampled_from(TYPES),
        st.lists(st.sampled_from(PIECES), max_size=4).map(b"".join),
        st.sampled_from([None, "comment", "error"]),
        st.sampled_from([None, 'é"1']),
    )
)
def test_any_message_comes_back_unchanged(message):
    record = to_record(message, Limits(), "u1", b'{"a":1}')
    assert from_record(record) == message
    assert moved(record) == record
    assert shown(record).get("event") != "error"


@pytest.mark.parametrize(
    ("content_type", "body", "data"),
    [
        (JSON, b' {"a":\n1}\r\n', {"a": 1}),
        (None, b"[1]\n", [1]),
        (b"text/plain", b"[1]", "[1]"),
        (JSON, b"{oops", "{oops"),
        (JSON, b"", ""),
        (JSON, b"\xef\xbb\xbf1", "\ufeff1"),
        (JSON, b'"\\ud83d"', '"\\ud83d"'),
        pytest.param(JSON, b"[" * 9999 + b"]" * 9999, "[" * 9999 + "]" * 9999, id="deep"),
        (JSON + b"; charset=iso-8859-1", b"[1]", [1]),
        (b"text/plain; charset=iso-8859-1", b"\xc3\xa9", "w6k="),
    ],
)
def test_v1_is_shown_json_wherever_the_bytes_allow(content_type, body, data):
    record = to_record(Verbatim(content_type, body), Limits())
    assert (shown(record)["data"], from_record(record).body) == (data, body)
    assert moved(record) == record


def test_a_message_without_a_type_gets_the_usual_one_for_its_kind():
    types = [from_record(records.pack(kind, b"1")).content_type for kind in (b"j", b"t", b"b")]
    assert types == [JSON, b"text/plain; charset=utf-8", b"application/octet-stream"]


@pytest.mark.parametrize(
    "message",
    [
        Verbatim(b"text/plain\r\nSet-Cookie: a=b", b""),
        Verbatim(b"x" * 1025, b""),
        Verbatim(None, b"", "a\nb"),
        Verbatim(None, b"", None, "1\ndata: forged"),
        Verbatim(None, b"", None, "x" * 256),
    ],
)
def test_a_label_that_could_leave_its_line_or_is_too_long_is_refused(message):
    with pytest.raises(Problem):
        to_record(message, Limits())
