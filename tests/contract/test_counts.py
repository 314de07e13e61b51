"""What an index page and a permalink need: counts of many channels, and one message by its ID."""

import pytest

from tests.support import bearer, problem, route, token, unique

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["edge", "writer"])
def server(request, stack):
    return getattr(stack, request.param)


def count(server, *channels, **options):
    return server.request("GET", "/v1/counts", params=[("channel", each) for each in channels], **options)


async def test_only_the_messages_that_history_shows_are_counted(stack, server):
    changed, trimmed, erased, empty = unique() + '/"ü"&', unique("keep3"), unique(), unique()
    ids = await stack.publish(changed, range(4))
    await stack.edit(changed, ids[0], "new")
    await stack.retract(changed, ids[1])
    for channel in trimmed, erased:
        await stack.publish(channel, range(5))
    await stack.erase(erased)
    response = await count(server, changed, trimmed, erased, empty, changed)
    assert response.json() == {"counts": {changed: 3, trimmed: 3, erased: 0, empty: 0}}


async def test_a_request_counts_up_to_a_hundred_channels(stack, server):
    channels = [unique() for _ in range(101)]
    await stack.publish(channels[99], ["one"])
    assert list((await count(server, *channels[:100])).json()["counts"].values()) == [0] * 99 + [1]
    assert (await count(server)).json() == {"counts": {}}
    assert problem(await count(server, *channels)) == (400, "too_many_channels")
    assert problem(await count(server, channels[0], "open:*")) == (400, "bad_channel")


async def test_unchanged_counts_are_not_sent_again(stack, server, channel):
    first = await count(server, channel)
    tag = first.headers["etag"]
    assert first.headers["cache-control"] == "private, no-cache"
    for known in tag, f'"other", W/{tag}':  # a proxy that compresses makes a tag weak
        again = await count(server, channel, headers={"If-None-Match": known})
        assert (again.status_code, again.content, again.headers["etag"]) == (304, b"", tag)
    await stack.publish(channel, [1])
    changed = await count(server, channel, headers={"If-None-Match": tag})
    assert (changed.json(), changed.headers["etag"] != tag) == ({"counts": {channel: 1}}, True)


async def test_counts_and_single_messages_need_the_right_to_read(stack, channel):
    [id] = await stack.publish(private := unique("private"), ["secret"])
    for target in f"/v1/counts?channel={channel}&channel={private}", route("history", private, id=id):
        for credential, status in (
            (None, 401),
            (token(subscribe=["other"]), 403),
            (token(subscribe=[private]), 200),
        ):
            headers = bearer(credential) | {"If-None-Match": '"x"'}
            assert (await stack.edge.request("GET", target, headers=headers)).status_code == status
        assert (await stack.writer.request("GET", target, authorized=False)).status_code == 401
    assert problem(await count(stack.edge, "unruled")) == (404, "no_rule")


@pytest.mark.parametrize("edited", [False, True], ids=["plain", "edited"])
async def test_an_id_gives_that_message_or_not_found(stack, server, edited):
    channel = unique("keep3")
    ids = await stack.publish(channel, [0, 1, "x" * 200_000, 3])
    absent = [ids[0], ids[3], "0-0", "1-1", f"1{ids[1]}", f"{'9' * 19}-{'9' * 19}"]
    if edited:
        absent += [await stack.edit(channel, ids[1], value) for value in ("superseded", "newest")]
    await stack.retract(channel, ids[3])
    absent.append((await stack.info(channel))["last_id"])

    messages = (await stack.history(channel))["messages"]
    assert [each["data"] for each in messages] == ["newest" if edited else 1, "x" * 200_000]
    for message in messages:
        page = await stack.history(channel, server=server, id=message["id"])
        assert page == {"messages": [message], "cursor": message["id"], "more": False}
    for id in absent:
        assert problem(await server.request("GET", route("history", channel, id=id))) == (404, "not_found"), (
            id
        )
    assert problem(await server.request("GET", route("history", channel) + "?id=")) == (400, "bad_parameter")
    for query, code in ({"id": "7"}, "bad_cursor"), ({"id": ids[1], "after": "0"}, "bad_parameter"):
        assert problem(await server.request("GET", route("history", channel, **query))) == (400, code)
