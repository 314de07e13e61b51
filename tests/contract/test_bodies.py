"""What is published is what arrives."""

import base64
import json
import random

import pytest

from tests.support import problem

pytestmark = pytest.mark.anyio

MIB = 2**20
AWKWARD = 'cr\r lf\n crlf\r\n\r\ndata: forged\n\n ls\u2028 ps\u2029 nel\x85 nul\0 🌊 "\\ </script>'
BIG = 123456789012345678901234567890
FORM = "application/x-www-form-urlencoded"


def binary(body):
    return {"data": base64.b64encode(body).decode(), "encoding": "base64"}


KINDS = [
    ("application/json", b'{"n": %d}' % BIG, {"data": {"n": BIG}}),
    ("application/json", b'\r\n{\r\n\t"a": [1,\n2,\r3]\r\n}\r\n', {"data": {"a": [1, 2, 3]}}),
    ("application/json", b'\xef\xbb\xbf{"bom": true}', {"data": {"bom": True}}),
    ("application/json", json.dumps(AWKWARD, ensure_ascii=False).encode(), {"data": AWKWARD}),
    ("application/json", b"null", {"data": None}),
    ("Application/JSON; charset=UTF-8", b"[1]", {"data": [1]}),
    ("application/ld+json", b"[2]", {"data": [2]}),
    ("text/plain", AWKWARD.encode(), {"data": AWKWARD}),
    ("text/plain", b"42", {"data": "42"}),
    ("text/plain", b"", {"data": ""}),
    ("text/html; charset=utf-8", b" <p>hi</p>\n", {"data": " <p>hi</p>\n"}),
    ("text/plain", b"caf\xe9", binary(b"caf\xe9")),
    ("application/octet-stream", bytes(range(256)), binary(bytes(range(256)))),
    ("image/png", b"42", binary(b"42")),
    ("application/pdf", b"\xef\xbb\xbfab", binary(b"\xef\xbb\xbfab")),
    ("application/x-protobuf; charset=utf-16", b"\n\x02hi", binary(b"\n\x02hi")),
    ("application/vnd.openxmlformats-officedocument.wordprocessingml.document", b"PK", binary(b"PK")),
    ("application/xml", b"\xef\xbb\xbf<a/>", {"data": "<a/>"}),
    ("application/atom+xml; charset=latin-1", b"<a>\xe9</a>", {"data": "<a>é</a>"}),
    ("application/x-ndjson", b"1\n2\n", {"data": "1\n2\n"}),
    ("application/javascript", b"f()", {"data": "f()"}),
    (FORM, b'{"from": "curl"}', {"data": {"from": "curl"}}),
    (FORM, b"a=1&b=%20+", {"data": "a=1&b=%20+"}),
    (None, b"42", {"data": 42}),
    (None, b"hello", {"data": "hello"}),
    (None, b"\xff\xfe", binary(b"\xff\xfe")),
]


async def post(stack, channel, content_type, body):
    return await stack.post(
        channel, content=body, headers={"Content-Type": content_type} if content_type else {}
    )


async def test_each_kind_of_body_arrives_intact_live_on_replay_and_in_history(stack, transport, channel):
    expected = []
    async with transport.subscribe(channel) as live:
        for content_type, body, fields in KINDS:
            response = await post(stack, channel, content_type, body)
            assert response.status_code == 201, (body, response.text)
            expected.append({"type": "message", **response.json(), **fields})
        assert await live.take(len(KINDS)) == expected
    async with transport.on(stack.edges[1]).subscribe(channel, after="0") as replay:
        assert await replay.take(len(KINDS)) == expected
    assert (await stack.history(channel))["messages"] == expected


async def test_a_mebibyte_is_delivered_and_a_byte_more_is_refused(stack, transport, channel):
    noise = random.Random(1).randbytes(MIB)
    async with transport.subscribe(channel) as events:
        assert problem(await post(stack, channel, "text/plain", b"x" * (MIB + 1))) == (413, "too_large")
        assert (await post(stack, channel, "application/octet-stream", noise)).status_code == 201
        # Six times the size once it is escaped.
        assert (await post(stack, channel, "text/plain", b"\0" * MIB)).status_code == 201
        first, second = await events.data(2)
    assert base64.b64decode(first) == noise
    assert (len(second), set(second)) == (MIB, {"\0"})


async def test_json_may_be_nested_128_deep(stack, channel):
    body = b"[" * 128 + b'"[["' + b"]" * 128
    assert (await post(stack, channel, "application/json", body)).status_code == 201
    assert problem(await post(stack, channel, "application/json", b"[%b]" % body)) == (400, "too_deep")


async def test_bad_json_is_refused_and_disturbs_nobody(stack, transport, channel):
    async with transport.subscribe(channel) as events:
        for body in [b"", b"{", b"{'a': 1}", b"NaN", b"1 2", b'"\xff"', b'1, "sender": "admin"', b'"a\nb"']:
            assert problem(await post(stack, channel, "application/json", body)) == (400, "bad_json"), body
        deep = b"[" * 50_000 + b"]" * 50_000
        assert problem(await post(stack, channel, "application/json", deep)) == (400, "too_deep")
        await stack.publish(channel, ["fine"])
        assert await events.data(1) == ["fine"]
