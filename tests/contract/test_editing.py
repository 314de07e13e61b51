"""A backend edits a message, and every reader ends with the new body."""

import gzip

import pytest

from tests.support import problem, route, unique

pytestmark = pytest.mark.anyio


def put(stack, channel, id, key=None, headers=(), **options):
    headers = dict(headers) | ({"Idempotency-Key": key} if key else {})
    return stack.writer.request("PUT", route("history", channel, id=id), headers=headers, **options)


async def test_a_subscriber_hears_the_edit_and_a_later_one_gets_the_new_body(stack, transport, channel):
    labels = {"event": "comment", "sender": "ann", "info": '{"name": "Ann"}'}
    target = (await stack.post(channel, json="teh", params=labels)).json()["id"]
    await stack.publish(channel, ["next"])
    async with transport.subscribe(channel) as events:
        response = await put(stack, channel, target, json={"text": "the"})
        receipt = {"channel": channel, "id": (edit := response.json()["id"]), "target": target}
        assert (response.status_code, response.json()) == (200, receipt)
        assert await events.next() == {"type": "edited", **receipt, "data": {"text": "the"}}

    labels["info"] = {"name": "Ann"}
    now = {"type": "message", "channel": channel, "id": target, "data": {"text": "the"}, "edited": edit}
    async with transport.subscribe(channel, last=2) as events:
        assert await events.next() == now | labels
    page = await stack.history(channel, limit=2)
    assert [page["messages"][0], page["messages"][1]["data"]] == [now | labels, "next"]


async def test_a_key_names_one_edit_of_one_message(stack, channel):
    first, second = await stack.publish(channel, ["a", "b"])
    receipt = (await put(stack, channel, first, "k", json="x")).json()
    await stack.edit(channel, first, "later")
    again = await put(stack, channel, first, "k", json="x")
    assert (again.status_code, again.json()) == (200, receipt)
    assert problem(await put(stack, channel, first, "k", json="y")) == (422, "key_reused")
    assert problem(await put(stack, channel, second, "k", json="x")) == (422, "key_reused")
    assert problem(await stack.post(channel, json="x", headers={"Idempotency-Key": "k"})) == (
        422,
        "key_reused",
    )
    assert await stack.stored(channel) == ["later", "b"]


async def test_the_new_body_may_be_of_any_kind_large_or_packed(stack, channel):
    ids = await stack.publish(channel, range(3))
    packed = {"Content-Type": "text/plain", "Content-Encoding": "gzip"}
    await put(stack, channel, ids[0], content=gzip.compress(b"x" * 2**20), headers=packed)
    await put(stack, channel, ids[1], content=b"\xff", headers={"Content-Type": "image/png"})
    assert problem(
        await put(stack, channel, ids[2], content=gzip.compress(b"x" * (2**20 + 1)), headers=packed)
    ) == (413, "too_large")
    broken = await put(stack, channel, ids[2], content=b"{", headers={"Content-Type": "application/json"})
    assert problem(broken) == (400, "bad_json")
    assert await stack.stored(channel) == ["x" * 2**20, "/w==", 2]


async def test_only_a_message_that_is_there_can_be_edited(stack):
    channel = unique("keep3")
    ids = await stack.publish(channel, range(5))
    edit = await stack.edit(channel, ids[3], "new")
    await stack.retract(channel, ids[4])
    retraction = (await stack.info(channel))["last_id"]
    for id in (ids[0], ids[4], edit, retraction, "0-0", "1-1", f"{'9' * 19}-{'9' * 19}"):
        assert problem(await put(stack, channel, id, json=0)) == (404, "not_found"), id
    assert problem(await put(stack, channel, None, json=0)) == (400, "bad_parameter")
    assert problem(await put(stack, channel, "7", json=0)) == (400, "bad_cursor")
    assert problem(await put(stack, "unruled", ids[3], json=0)) == (404, "no_rule")
    assert problem(await put(stack, channel, ids[3], json=0, authorized=False)) == (401, "unauthorized")
    assert (await stack.info(channel))["last_id"] == retraction


async def test_a_publish_takes_info_as_json(stack, channel):
    assert (await stack.post(channel, json=1, params={"info": '{\n"n": 1180591620717411303424}'})).is_success
    for info, code in [
        ("Ann", "bad_json"),
        ("[" * 200 + "]" * 200, "too_deep"),
        (f'"{"x" * 8192}"', "too_large"),
    ]:
        assert problem(await stack.post(channel, json=2, params={"info": info}))[1] == code
    batch = await stack.writer.request("POST", "/v1/publish?info=1", json=[{"channel": channel, "data": 3}])
    assert problem(batch) == (400, "bad_parameter")
    assert [each["info"] for each in (await stack.history(channel))["messages"]] == [{"n": 2**70}]
