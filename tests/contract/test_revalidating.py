"""Pages of history behind a cache: their tags, and who may store them."""

import pytest

from tests.support import bearer, eventually, route, token, unique

pytestmark = pytest.mark.anyio


async def get(server, channel, headers=None, **query):
    return await server.request("GET", route("history", channel, **query), headers=headers)


def listed(response, name):
    return set(response.headers.get_list(name, split_commas=True))


async def test_a_tag_holds_on_every_server_and_in_every_encoding(stack, channel):
    ids = await stack.publish(channel, ["text " * 300] * 3)
    tags = set()
    for query in {}, {"limit": 2}, {"before": ids[2]}, {"after": ids[1]}, {"id": ids[0]}:
        tags.add(tag := (await get(stack.writer, channel, **query)).headers["etag"])
        for server in stack.writer, *stack.edges:
            whole = await get(server, channel, {"Accept-Encoding": "identity"}, **query)
            again = await get(server, channel, {"If-None-Match": f'"other", {tag}'}, **query)
            assert (whole.headers["etag"], again.status_code, again.content) == (tag, 304, b"")
            for name in "etag", "cache-control", "vary":
                assert again.headers[name] == whole.headers[name]
    assert len(tags) == 5


async def test_every_change_gives_a_new_tag_and_a_retracted_message_is_never_confirmed(stack, channel):
    first, _ = await stack.publish(channel, ["teh", "other"])
    for change, permalink in [
        (lambda: stack.edit(channel, first, "the"), 200),
        (lambda: stack.publish(channel, ["new"]), 304),
        (lambda: stack.retract(channel, first), 404),
        (lambda: stack.erase(channel), 404),
    ]:
        page, one = await get(stack.edge, channel), await get(stack.edge, channel, id=first)
        await change()
        assert (await get(stack.edge, channel, {"If-None-Match": page.headers["etag"]})).status_code == 200
        again = await get(stack.edge, channel, {"If-None-Match": one.headers.get("etag", "*")}, id=first)
        assert again.status_code == permalink
    assert again.headers["cache-control"] == "no-store"


async def test_an_empty_channel_has_a_tag_although_its_cursor_moves(stack, channel):
    async def is_confirmed():  # the tag changes once an hour
        known = {"If-None-Match": (await get(stack.writer, channel)).headers["etag"]}
        return [(await get(edge, channel, known)).status_code for edge in stack.edges] == [304, 304] and known

    known = await eventually(is_confirmed, "two edges to confirm the writer's tag")
    await stack.publish(channel, [1])
    assert (await get(stack.edge, channel, known)).status_code == 200


async def test_a_shared_cache_may_store_only_what_anyone_may_read(stack, channel):
    anyones = await get(stack.edge, channel)
    assert listed(anyones, "cache-control") == {"public", "no-cache", "max-age=0", "must-revalidate"}
    assert listed(anyones, "vary") == {"accept-encoding"}
    assert "etag" in listed(anyones, "access-control-expose-headers")
    private = unique("private")
    allowed = token(subscribe=[private])
    for response in [
        await get(stack.edge, private, bearer(allowed)),
        await get(stack.edge, private, token=allowed),
        await get(stack.writer, channel),
    ]:
        assert (response.status_code, response.headers["cache-control"]) == (200, "private, no-cache")
        assert listed(response, "vary") == {"accept-encoding", "authorization"}
