"""GET /v1/firehose: each entry once, in its channel's order, whoever stored it."""

import asyncio

import pytest

from tests.support import EDGE_KEY, WebSocket, bearer, problem, route, token, unique
from tests.support.firehose import Backend, told

pytestmark = pytest.mark.anyio


@pytest.fixture
def channel():
    return unique("thread")


@pytest.fixture
async def backend(stack, channel):
    return await Backend.from_now(stack.writer, match=f"{channel}*")


@pytest.mark.redis_server
async def test_the_events_are_a_subscribers_whoever_stored_them(stack, backend, channel):
    async def heard(events):
        [event] = await backend.page(timeout=25)
        assert event == await events.next()
        return event

    async with WebSocket(stack.edge).subscribe(channel) as events:
        await stack.post(channel, json={"a": 1}, params={"event": "note", "sender": "site"})
        first = await heard(events)
        poster = bearer(token(sub="ann", publish=[channel]))
        await stack.edge.request("POST", route("publish", channel), json="hello", headers=poster)
        assert (await heard(events))["sender"] == "ann"
        await stack.edit(channel, first["id"], {"a": 2})
        assert (await heard(events))["type"] == "edited"
        await stack.retract(channel, first["id"])
        assert (await heard(events))["target"] == first["id"]
        await stack.erase(channel)
        assert (await heard(events))["type"] == "deleted"
    assert await backend.rest() == []


async def test_a_channel_whose_rule_does_not_ask_for_it_is_left_out(stack):
    backend, plain = await Backend.from_now(stack.writer), unique()
    before = backend.cursor
    [id] = await stack.publish(plain, ["A"])
    await stack.retract(plain, id)
    await stack.erase(plain)
    assert await backend.page() == []
    assert backend.cursor == before


async def test_only_what_was_stored_is_there(stack, backend, channel):
    for data in ("A", "A", "another"):
        await stack.post(channel, json=data, headers={"Idempotency-Key": "one"})
    [message] = await backend.rest()
    await stack.retract(channel, message["id"], message["id"])
    await stack.erase(channel)
    await stack.erase(channel)
    assert told([message, *await backend.rest()]) == ["A", "deleted"]


@pytest.mark.redis_server
@pytest.mark.parametrize("limit", [7, 100, 1000])
async def test_the_limit_is_exact_inside_batches_and_over_many_channels(stack, backend, channel, limit):
    items = [{"channel": f"{channel}:{n % 150 if n % 2 else 0}", "data": n} for n in range(3 * limit + 2)]
    response = await stack.writer.request("POST", "/v1/publish", json=items)
    stored = [
        (item["channel"], result["id"])
        for item, result in zip(items, response.json()["results"], strict=True)
    ]
    pages = await backend.pages(limit=limit)
    assert [len(page) for page in pages] == [limit, limit, limit, 2]
    heard = [(event["channel"], event["id"]) for page in pages for event in page]
    assert sorted(heard, key=lambda each: each[0]) == sorted(stored, key=lambda each: each[0])


async def test_zero_starts_at_the_oldest_and_a_cursor_can_be_used_again(stack, backend, channel):
    start = backend.cursor
    await stack.publish(channel, ["A", "B"])
    for after in ("0", start, f" {start}\n"):
        assert told(await Backend(stack.writer, after, match=channel).rest()) == ["A", "B"]


async def test_removed_text_is_never_served(stack, backend, channel):
    erased = f"{channel}:erased"
    ids = await stack.publish(channel, ["A", "secret", "C"])
    await stack.retract(channel, ids[1])
    await stack.publish(erased, ["secret"] * 300)
    await stack.erase(erased)
    await stack.publish(erased, ["D"])
    events = await backend.rest(limit=1)
    assert told(event for event in events if event["channel"] == channel) == ["A", "C", "retracted"]
    assert told(event for event in events if event["channel"] == erased) == ["deleted", "D"]


async def test_superseded_text_is_never_served(stack, backend, channel):
    kept, retracted = await stack.publish(channel, ["secret", "secret"])
    await stack.edit(channel, kept, "secret too")
    newest = await stack.edit(channel, kept, "B")
    await stack.edit(channel, retracted, "secret too")
    await stack.retract(channel, retracted)
    events = await backend.rest(limit=1)
    assert told(events) == ["B", "edited: B", "retracted"]
    assert (events[0]["id"], events[0]["edited"]) == (kept, newest)


async def test_every_waiting_poll_is_answered_but_not_by_another_channel(stack, backend, channel):
    others = [Backend(stack.writer, backend.cursor, match=channel) for _ in range(5)]
    polls = asyncio.gather(*(each.page(timeout=25) for each in others))
    for _ in range(5):
        await stack.publish(unique("thread"), ["unwanted"])
    await stack.publish(channel, ["A"])
    assert [told(page) for page in await polls] == [["A"]] * 5


async def test_a_poll_that_times_out_has_passed_what_it_does_not_want(stack, backend):
    await stack.publish(unique("thread"), range(3000))
    assert await backend.page(timeout=0.1) == []
    assert await Backend(stack.writer, backend.cursor).rest() == []


async def test_a_backlog_in_one_channel_does_not_hold_up_an_older_message(stack, backend, channel):
    quiet = [f"{channel}:{n}" for n in range(20)]
    for each in quiet:
        await stack.publish(each, ["old"])
    await stack.publish(channel, range(1000))
    assert told(await backend.page(limit=100)).count("old") == 20


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ({"after": "1766656800417-42"}, "bad_cursor"),
        ({"after": "fAAAAAAAAAAAAAAAA"}, "bad_cursor"),
        ({"limit": 0}, "bad_parameter"),
        ({"limit": 1001}, "bad_parameter"),
        ({"timeout": "soon"}, "bad_parameter"),
        ({"channel": "thread:1"}, "bad_parameter"),
        ({"cursor": "0"}, "bad_parameter"),
        ({"match": "a\nb"}, "bad_channel"),
    ],
)
async def test_bad_input_is_named(backend, query, code):
    assert problem(await backend.ask(**query)) == (400, code)


async def test_only_the_backend_may_read_it(stack):
    for key in (token(sub="ann", subscribe=["*"]), EDGE_KEY):
        response = await stack.writer.request("GET", "/v1/firehose", headers=bearer(key))
        assert response.status_code in (401, 403)
    assert problem(await stack.edge.request("GET", "/v1/firehose")) == (404, "not_found")
