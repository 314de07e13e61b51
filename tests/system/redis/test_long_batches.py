"""However a batch is cut into calls, its entries are linked and counted as single publishes would be."""

from itertools import accumulate

import pytest

from tailrace_shared.streams.append.appender import CALL_BYTES, CALL_MESSAGES
from tests.support import unique
from tests.support.witnesses import key

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]

SHAPES = {
    "many": [{"data": f"{n} ".ljust(n % 97)} for n in range(2 * CALL_MESSAGES + 1)],
    "large": [{"data": f"{n} ".ljust(CALL_BYTES // 5 + n % 7)} for n in range(12)],
    "some keyed": [{"data": f"{n} ", "key": f"k{n}" if n % 3 == 1 else None} for n in range(30)],
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_entries_are_linked_and_counted(stack, redis, shape):
    channel, other = unique("all"), unique("all")
    items = [{"channel": channel, **item} for item in SHAPES[shape]]
    between = [{"channel": other, "data": "a"}, {"channel": other, "data": "b", "key": "k"}]
    response = await stack.writer.request("POST", "/v1/publish", json=[*items[:4], *between, *items[4:]])
    ids = [result["id"].encode() for result in response.json()["results"] if result["channel"] == channel]

    entries = redis.call("XRANGE", key("s", channel), "-", "+")
    records = [b"t\n\n" + item["data"].encode() for item in items]
    *offsets, total = accumulate(map(len, records), initial=0)
    assert [int(id.split(b"-")[1]) for id in ids] == list(range(1, len(items) + 1))
    assert entries == [
        (id, {b"p": previous, b"o": b"%d" % offset, b"r": record})
        for id, previous, offset, record in zip(ids, [b"0-0", *ids], offsets, records, strict=False)
    ]
    last, _, counted, largest, *_ = redis.call("GET", key("h", channel)).split()
    assert (last, int(counted), int(largest)) == (ids[-1], total, max(map(len, records)))
    assert await stack.stored(other) == ["a", "b"]
