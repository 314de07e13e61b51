"""Asking a writer what is inside."""

from itertools import count

from .waiting import wait_until


def on_the_bus(stack, edge_workers=1):
    """Wait until every worker hears questions, which may be a moment after it is ready."""
    expected = [len(stack.edges) * edge_workers, len(stack.writers)]

    def listening():
        counts = stack.redis.call("PUBSUB", "NUMSUB", "tailrace:census:0", "tailrace:writers:0")
        return counts[1::2] == expected

    wait_until(listening, "every worker to subscribe")
    return stack


async def look(writer, name, **query):
    given = {key: value for key, value in query.items() if value is not None}
    response = await writer.request("GET", f"/v1/{name}", params=given)
    assert response.status_code == 200, response.text
    return response.json()


async def pages_of(writers, name, cursor=None, **query):
    """Each page's items, to the end. The writers take turns."""
    pages = []
    for turn in count():
        page = await look(writers[turn % len(writers)], name, cursor=cursor, **query)
        pages.append(page[name])
        if (cursor := page["cursor"]) is None:
            break
    return pages


async def listed(writers, **query):
    return [each["channel"] for page in await pages_of(writers, "channels", **query) for each in page]


async def fill(stack, channels):
    items = [{"channel": channel, "data": 1} for channel in channels]
    for at in range(0, len(items), 500):
        response = await stack.writer.request("POST", "/v1/publish", json=items[at : at + 500])
        assert all("id" in result for result in response.json()["results"])
