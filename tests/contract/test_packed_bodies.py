"""A body with a Content-Encoding is unpacked or refused, and never stored as it came."""

import gzip
import json

import pytest

from tests.support import bearer, problem, route, token, unique

pytestmark = pytest.mark.anyio

MIB = 2**20


@pytest.fixture(params=["writer", "edge"])
def send(request, stack):
    server = getattr(stack, request.param)

    async def send(channel, body, coding="gzip", content_type="text/plain"):
        headers = {"Content-Encoding": coding, "Content-Type": content_type}
        return await server.request("POST", route("publish", channel), content=body, headers=headers)

    return send


async def test_gzip_is_unpacked(stack, send):
    channel = unique("guest")
    for body, coding, content_type in [
        (gzip.compress("héllo".encode()), "gzip", "text/plain"),
        (gzip.compress(b'{"n": 1}'), "X-Gzip", "application/json"),
        (gzip.compress(b"joined ") + gzip.compress(b"files"), "identity, gzip", "text/plain"),
        (b"plain", "identity", "text/plain"),
    ]:
        assert (await send(channel, body, coding, content_type)).status_code == 201
    assert await stack.stored(channel) == ["héllo", {"n": 1}, "joined files", "plain"]


async def test_other_encodings_and_broken_gzip_are_refused(stack, send):
    channel, packed = unique("guest"), gzip.compress(b"hello")
    for coding in ("br", "deflate", "zstd", "gzip, gzip", "utf-8"):
        response = await send(channel, packed, coding)
        assert problem(response) == (415, "unsupported_encoding")
        assert response.headers["accept-encoding"] == "gzip"
    for body in (b"", b"hello", packed[:-1], packed + b"more", packed[:-8] + bytes(8)):
        assert problem(await send(channel, body)) == (400, "bad_request"), body
    assert problem(await send(channel, packed * 65)) == (413, "too_large")
    assert await stack.stored(channel) == []


async def test_the_limit_is_on_what_is_unpacked(stack, send):
    channel = unique("guest")
    assert (await send(channel, gzip.compress(bytes(MIB)))).status_code == 201
    for body in (gzip.compress(bytes(MIB + 1)), gzip.compress(bytes(MIB)) * 2):
        assert problem(await send(channel, body)) == (413, "too_large")


async def test_packing_does_not_get_a_post_past_post_bytes(stack):
    headers, target = bearer(token(sub=unique())) | {"Content-Encoding": "gzip"}, route("publish", "usual:z")
    for size, status in [(65_536, 201), (65_537, 413)]:
        response = await stack.edge.request(
            "POST", target, content=gzip.compress(b"x" * size), headers=headers
        )
        assert response.status_code == status


async def test_a_batch_may_be_packed(stack, channel):
    async def send(body, coding="gzip"):
        headers = {"Content-Encoding": coding}
        return await stack.writer.request("POST", "/v1/publish", content=gzip.compress(body), headers=headers)

    lines = "".join(json.dumps({"channel": channel, "data": n}) + "\n" for n in range(3)).encode()
    assert (await send(lines + b" " * 2 * MIB)).status_code == 200
    assert problem(await send(lines, "br")) == (415, "unsupported_encoding")
    assert problem(await send(lines + b" " * 16 * MIB)) == (413, "too_large")
    assert await stack.stored(channel) == [0, 1, 2]
