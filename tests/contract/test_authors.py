"""Authors edit and retract their own messages through an edge, and moderators retract anyone's."""

import gzip
import time

import pytest

from tailrace_shared.http.author import HEADER, Author
from tests.support import EDGE_KEY, WebSocket, bearer, eventually, problem, route, token, unique

pytestmark = pytest.mark.anyio

ANN, BOB = (token(sub=name, publish=["*"]) for name in ("ann", "bob"))
MODERATOR = token(sub="mo", publish=["*"], moderate=["*"])


@pytest.fixture
def stack(guarded):
    return guarded


async def written(stack, kind, sender="ann"):
    """A new channel, and the ID of its one message."""
    response = await stack.post(channel := unique(kind), json="first", params={"sender": sender})
    return channel, response.json()["id"]


async def test_an_author_edits_and_then_retracts(stack, poster):
    channel = unique("thread")
    id = (await poster.post(channel, "teh", token=token(sub="ann", publish=[channel], info="Ann"))).id
    async with WebSocket(stack.edges[1]).subscribe(channel) as events:
        reply, event = await poster.edit(channel, id, "the", token=ANN), await events.next()
        assert (event.type, event.id, event.target, event.data) == ("edited", reply.id, id, "the")
        [message] = (await stack.history(channel))["messages"]
        assert (message["data"], message["sender"], message["info"]) == ("the", "ann", "Ann")

        for _ in "first", "again":  # with a token that may no longer post
            assert (await poster.retract(channel, id, token=token(sub="ann"))).type == "ok"
        event = await events.next()
    assert (event.type, event.target, event.id) == ("retracted", id, (await stack.info(channel))["last_id"])
    assert (await poster.edit(channel, id, "back", token=ANN)).code == "not_found"


async def test_an_outsider_cannot_tell_which_messages_a_private_channel_holds(stack, poster):
    channel, id = await written(stack, "private-thread")
    for target in id, "1-1":
        assert (await poster.retract(channel, target, token=token(sub="bob"))).code == "forbidden"
        assert (await poster.edit(channel, target, "x", token=token(sub="bob"))).code == "forbidden"
    assert (await poster.retract(channel, id, token=token(sub="ann", subscribe=[channel]))).type == "ok"


async def test_nobody_else_changes_a_message(stack, poster):
    channel, id = await written(stack, "thread")
    nameless = token(sub=None, publish=["*"])
    for credential, code in [
        (None, "unauthorized"),
        (token(sub="ann", publish=["*"], key="another secret of 32 bytes or more"), "unauthorized"),
        (token(sub="ann", publish=["*"], expires_in=-1), "token_expired"),
        (BOB, "forbidden"),
        (nameless, "forbidden"),
        (token(sub="mo", publish=["*"], moderate=["other:*"]), "forbidden"),
    ]:
        if poster.name == "post" or code == "forbidden" or not credential:  # a bad token opens no WebSocket
            assert (await poster.edit(channel, id, "x", token=credential)).code == code
            assert (await poster.retract(channel, id, token=credential)).code == code
    for credential in MODERATOR, token(sub="ann"):
        assert (await poster.edit(channel, id, "x", token=credential)).code == "forbidden"
    assert await stack.stored(channel) == ["first"]

    channel, id = await written(stack, "thread", sender=None)
    for credential in ANN, nameless:
        assert (await poster.edit(channel, id, "x", token=credential)).code == "forbidden"
        assert (await poster.retract(channel, id, token=credential)).code == "forbidden"


async def test_the_rule_says_what_authors_may_do_and_a_moderator_needs_no_leave(stack, poster):
    closed, id = await written(stack, "comments")
    assert (await poster.edit(closed, id, "x", token=ANN)).code == "forbidden"
    assert (await poster.retract(closed, id, token=ANN)).code == "forbidden"
    for _ in "first", "again":
        assert (await poster.retract(closed, id, token=token(sub=None, moderate="comments:*"))).type == "ok"
    assert await stack.stored(closed) == []

    channel, id = await written(stack, "edit-only")
    assert (await poster.edit(channel, id, "x", token=token(sub="ann"))).type == "ok"
    assert (await poster.retract(channel, id, token=ANN)).code == "forbidden"


async def test_an_id_that_is_not_a_shown_message_is_not_found(stack, poster):
    channel, id = await written(stack, "keep1-thread")
    newer = (await poster.post(channel, "second", token=ANN)).id
    edit = (await poster.edit(channel, newer, "edited", token=ANN)).id
    for target, code in [(id, "not_found"), (edit, "not_found"), ("0-0", "not_found"), ("x", "bad_cursor")]:
        assert (await poster.edit(channel, target, "x", token=ANN)).code == code
        assert (await poster.retract(channel, target, token=ANN)).code == code
    assert await stack.stored(channel) == ["edited"]


async def test_edit_for_ends_edits_but_not_their_repeats_or_retractions(stack, poster):
    async def edit_in_time():
        channel, id = await written(stack, "settling")
        reply = await poster.edit(channel, id, "second", token=ANN, key="k")
        return reply.type == "ok" and (channel, id, reply)

    channel, id, first = await eventually(edit_in_time, "an edit within a second")
    await eventually(lambda: time.time() * 1000 > int(id.partition("-")[0]) + 1100, "edit_for to pass")
    assert (await poster.edit(channel, id, "third", token=ANN, key="other")).code == "forbidden"
    assert (await poster.edit(channel, id, "third", token=ANN, key="k")).code == "key_reused"
    assert (await poster.edit(channel, id, "second", token=BOB, key="k")).code == "forbidden"
    assert await poster.edit(channel, id, "second", token=ANN, key="k") == first
    assert await stack.stored(channel) == ["second"]
    assert (await poster.retract(channel, id, token=ANN)).type == "ok"
    assert await poster.edit(channel, id, "second", token=ANN, key="k") == first


async def test_edits_share_the_size_and_rate_of_posts_and_retractions_do_not(stack, poster):
    channel, me = unique("limited-thread"), token(sub=unique())
    id = (await poster.post(channel, "first", token=me)).id
    assert (await poster.edit(channel, id, "x" * 101, token=me)).code == "too_large"
    replies = [await poster.edit(channel, id, key, token=me, key=key) for key in "aaba"]
    assert [reply.type for reply in replies] == ["ok"] * 4
    assert (await poster.edit(channel, id, "c", token=me)).code == "rate_limited"
    assert await stack.stored(channel) == ["b"]
    assert (await poster.retract(channel, id, token=me)).type == "ok"


async def test_the_filter_judges_an_edit(stack, site, poster):
    channel, ann = unique("filtered-thread"), token(sub="ann", info={"name": "Ann"})
    id = (await poster.post(channel, "first", token=ann, event="comment")).id
    assert (await poster.edit(channel, id, "not mine", token=BOB)).code == "forbidden"
    assert (
        await poster.edit(channel, id, {"status": 400, "body": {"detail": "no"}}, token=ann)
    ).detail == "no"
    held = await poster.edit(channel, id, {"status": 202}, token=ann, key="k")
    assert (held.type, held.held, "id" in held) == ("ok", True, False)
    assert await stack.stored(channel) == ["first"]
    await poster.edit(channel, id, {"status": 200, "body": {"data": "d**n"}}, token=ann)
    assert await stack.stored(channel) == ["d**n"]

    post, *edits = [call.json() for call in site.judged(channel)]
    assert ("target" in post, len(edits)) == (False, 3)
    assert edits[1] == post | {"target": id, "key": "k", "data": {"status": 202}}


async def test_a_held_post_is_stored_once_the_site_publishes_it(stack, site, poster):
    channel, ann = unique("filtered"), token(sub="ann", info={"name": "Zoë"})
    reply = await poster.post(channel, {"status": 202}, token=ann, key="k")
    assert (reply.type, reply.held, "id" in reply) == ("ok", True, False)
    assert (await stack.info(channel))["last_id"] is None

    item = {name: value for name, value in site.judged(channel)[0].json().items() if name != "address"}
    await stack.writer.request("POST", "/v1/publish", json=[item])
    [message] = (await stack.history(channel))["messages"]
    assert (message["data"], message["sender"], message["info"]) == ({"status": 202}, "ann", {"name": "Zoë"})


async def test_the_answers_over_http(stack):
    channel, id = await written(stack, "filtered-thread")
    async with stack.edge.client() as client:
        client.headers.update(bearer(ANN))
        target = route("history", channel, id=id)
        edited = await client.put(target, content=gzip.compress(b"[1]"), headers={"Content-Encoding": "gzip"})
        edit = (await stack.history(channel))["messages"][0]["edited"]
        assert (edited.status_code, edited.json()) == (200, {"channel": channel, "id": edit, "target": id})
        assert await stack.stored(channel) == [[1]]
        for method, url in ("PUT", target), ("POST", route("publish", channel)):
            held = await client.request(method, url, json={"status": 202})
            assert (held.status_code, held.json()) == (202, {"channel": channel, "held": True})
        assert problem(await client.put(f"{target}&age=600", json=2)) == (409, "too_late")
        assert problem(await client.delete(route("history", channel))) == (400, "bad_parameter")
        retracted = await client.delete(target)
        assert (retracted.status_code, retracted.content) == (204, b"")

        asking = {"Origin": "https://blog.example", "Access-Control-Request-Method": "PUT"}
        allowed = (await client.options(target, headers=asking)).headers["access-control-allow-methods"]
        assert set(allowed.split(", ")) == {"GET", "PUT", "DELETE"}


async def test_a_websockets_edits_and_retractions_keep_their_order(stack):
    channel, id = await written(stack, "thread")
    async with WebSocket(stack.edge).open(headers=bearer(ANN)) as events:
        for number, op in enumerate(["edit", "edit", "retract", "edit"]):
            fields = f'"ref": {number}, "channel": "{channel}", "target": "{id}", "data": {number}'
            await events.socket.send(f'{{"op": "{op}", {fields}}}')
        replies = [await events.reply() for _ in range(4)]
        assert [(each.ref, each.type) for each in replies] == list(enumerate(["ok", "ok", "ok", "error"]))
        assert (await events.command("edit", ref=4, channel=channel, data=1)).code == "bad_command"


async def test_the_writer_checks_what_an_edge_passes_on(stack):
    async def ask(method, name, channel, id=None, **author):
        headers = bearer(EDGE_KEY) | ({HEADER: Author("192.0.2.1", **author).header()} if author else {})
        return problem(await stack.writer.request(method, route(name, channel, id=id), headers=headers))

    (thread, id), (closed, closed_id) = await written(stack, "thread"), await written(stack, "comments")
    ann, refused = {"sender": "ann", "granted": True}, (403, "forbidden")
    for method in "PUT", "DELETE":
        assert await ask(method, "history", thread, id) == refused
        assert await ask(method, "history", thread, id, sender="bob", granted=True) == refused
        assert await ask(method, "history", closed, closed_id, **ann) == refused
        assert await ask(method, "history", "unruled", id, **ann, moderates=True) == (404, "no_rule")
    assert await ask("PUT", "history", thread, id, sender="ann") == refused
    assert await ask("PUT", "history", thread, id, sender="mo", granted=True, moderates=True) == refused
    for method, name in ("GET", "history"), ("GET", "counts"), ("DELETE", "channels"):
        assert await ask(method, name, thread, **ann, moderates=True) == refused
    assert await stack.stored(thread) == await stack.stored(closed) == ["first"]
