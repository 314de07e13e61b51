"""What a channel holds in one stack, to set beside what it holds in another."""

from tests.support import route


async def page(stack, channel, after):
    """The very bytes of a history page."""
    response = await stack.edge.request("GET", route("history", channel, after=after, limit=1000))
    assert response.status_code == 200, response.text
    return response.content


async def assert_alike(old, new, channel, cursors):
    for cursor in ["0", *cursors]:
        assert await page(new, channel, cursor) == await page(old, channel, cursor), cursor
    assert await new.info(channel) == await old.info(channel)


def key(stack, kind, channel):
    [found] = stack.redis.call("KEYS", f"tailrace:*:{kind}:{channel}")
    return found


def records(stack, channel):
    return [
        (id, fields[b"p"], fields[b"r"])
        for id, fields in stack.redis.call("XRANGE", key(stack, "s", channel), "-", "+")
    ]
