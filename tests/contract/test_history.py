"""History pages, on the edge and on the writer."""

import pytest

from tests.support import problem, route, unique

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["edge", "writer"])
def server(request, stack):
    return getattr(stack, request.param)


def data(page):
    return [message["data"] for message in page["messages"]]


async def test_the_default_page_is_the_newest_fifty_oldest_first(stack, server, channel):
    ids = await stack.publish(channel, range(60))
    page = await stack.history(channel, server=server)
    assert data(page) == list(range(10, 60))
    assert (page["cursor"], page["more"]) == (ids[-1], True)
    assert "gap" not in page


async def test_paging_backwards(stack, server, channel):
    ids = await stack.publish(channel, range(7))
    middle = await stack.history(channel, server=server, limit=3, before=ids[6])
    oldest = await stack.history(channel, server=server, limit=3, before=middle["messages"][0]["id"])
    assert (data(middle), middle["more"]) == ([3, 4, 5], True)
    assert (data(oldest), oldest["more"]) == ([0, 1, 2], False)


async def test_paging_forwards(stack, server, channel):
    ids = await stack.publish(channel, range(6))
    cursor = "0"
    for expected in [([0, 1, 2], True), ([3, 4, 5], False), ([], False)]:
        page = await stack.history(channel, server=server, limit=3, after=cursor)
        assert (data(page), page["more"]) == expected
        assert "gap" not in page
        cursor = page["cursor"]
    assert cursor == ids[-1]


async def test_large_messages_make_short_pages_that_still_cover_everything(stack, channel):
    for n in range(12):
        await stack.post(channel, json=[n, "x" * 1_000_000])
    pages = [await stack.history(channel, after="0")]
    while pages[-1]["more"]:
        pages.append(await stack.history(channel, after=pages[-1]["cursor"]))
    assert len(pages) > 1
    assert [n for page in pages for n, _ in data(page)] == list(range(12))
    newest = await stack.history(channel)
    assert (data(newest)[-1][0], newest["more"]) == (11, True)


@pytest.mark.parametrize("before", [0, 5])
async def test_subscribing_after_a_page_neither_misses_nor_repeats(stack, transport, channel, before):
    await stack.publish(channel, range(before))
    page = await stack.history(channel)
    await stack.publish(channel, ["between"])
    async with transport.subscribe(channel, after=page["cursor"]) as events:
        await stack.publish(channel, ["live"])
        assert data(page) + await events.data(2) == [*range(before), "between", "live"]


async def test_a_lost_cursor_is_reported_with_the_page(stack, server):
    channel = unique("keep3")
    ids = await stack.publish(channel, range(10))
    page = await stack.history(channel, server=server, after=ids[0])
    assert page["gap"] == {"type": "gap", "channel": channel, "id": ids[6], "reason": "trimmed", "missed": 6}
    assert data(page) == [7, 8, 9]


async def test_bad_parameters_are_named(server, channel):
    for query, code in [
        ({"limit": 0}, "bad_parameter"),
        ({"limit": 1001}, "bad_parameter"),
        ({"limit": "ten"}, "bad_parameter"),
        ({"after": "1-1", "before": "2-2"}, "bad_parameter"),
        ({"after": "yesterday"}, "bad_cursor"),
        ({"before": "+"}, "bad_cursor"),
    ]:
        response = await server.request("GET", route("history", channel, **query))
        assert problem(response) == (400, code), query
        if code == "bad_parameter":
            assert next(iter(query)) in response.json()["detail"]


async def test_a_rule_that_needs_a_token_covers_history_on_the_edge(stack):
    channel = unique("private")
    await stack.publish(channel, ["secret"])
    assert problem(await stack.edge.request("GET", route("history", channel))) == (401, "unauthorized")
    assert await stack.stored(channel) == ["secret"]
