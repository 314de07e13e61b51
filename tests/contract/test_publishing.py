"""Single publishes: IDs, event names, the API key and idempotency."""

import asyncio
import re

import pytest

from tests.support import API_KEY, eventually, problem, route, unique

pytestmark = pytest.mark.anyio


async def test_a_publish_answers_with_an_id_that_counts_entries(stack, channel):
    for n in (1, 2, 3):
        response = await stack.post(channel, json={"n": n})
        assert response.status_code == 201
        assert response.headers["content-type"] == "application/json"
        assert response.json().keys() == {"channel", "id"}
        assert response.json()["channel"] == channel
        assert re.fullmatch(rf"\d{{13}}-{n}", response.json()["id"])


async def test_event_and_sender_appear_only_when_set(stack, transport, channel):
    async with transport.subscribe(channel) as events:
        plain = await stack.post(channel, json=1)
        named = await stack.post(channel, json=2, params={"event": "comment", "sender": 'u"17é'})
        first, second = await events.take(2)
    assert first == {"type": "message", "data": 1, **plain.json()}
    assert second == {"type": "message", "data": 2, "event": "comment", "sender": 'u"17é', **named.json()}


async def test_reserved_and_multiline_event_names_are_refused(stack, channel):
    types = ["subscribed", "message", "gap", "retracted", "deleted", "unsubscribed", "ping"]
    for name in [*types, "open", "error", "a\ndata: forged", "a\rb"]:
        response = await stack.post(channel, json=1, params={"event": name})
        assert problem(response) == (400, "bad_event"), name
    assert await stack.stored(channel) == []


async def test_concurrent_publishes_each_get_the_id_of_their_own_message(stack, channel):
    responses = await asyncio.gather(*(stack.post(channel, json=n) for n in range(40)))
    page = await stack.history(channel)
    assert {m["id"]: m["data"] for m in page["messages"]} == {
        response.json()["id"]: n for n, response in enumerate(responses)
    }
    assert [int(m["id"].split("-")[1]) for m in page["messages"]] == list(range(1, 41))


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", "Bearer", f"Basic {API_KEY}", API_KEY])
async def test_the_writer_wants_the_api_key(stack, channel, authorization):
    headers = {"Authorization": authorization} if authorization else {}
    for method, target, body in [
        ("POST", route("publish", channel), 1),
        ("POST", route("publish"), [{"channel": channel, "data": 1}]),
        ("GET", route("history", channel), None),
    ]:
        response = await stack.writer.request(method, target, json=body, headers=headers, authorized=False)
        assert problem(response) == (401, "unauthorized")
        assert response.headers["www-authenticate"].startswith("Bearer")
    assert await stack.stored(channel) == []


async def test_the_bearer_scheme_ignores_case(stack, channel):
    response = await stack.post(channel, json=1, headers={"authorization": f"bearer {API_KEY}"})
    assert response.status_code == 201


async def test_a_channel_without_a_rule_is_refused(stack):
    response = await stack.post("unruled:news", json=1)
    assert problem(response) == (404, "no_rule")
    assert "unruled:news" in response.json()["detail"]


async def test_a_repeated_key_stores_nothing_and_returns_the_first_id(stack, transport, channel):
    async with transport.subscribe(channel) as events:
        first = await stack.post(channel, json="once", headers={"Idempotency-Key": "k"})
        repeat = await stack.post(channel, json="once", headers={"Idempotency-Key": "k"})
        await stack.publish(channel, ["next"])
        assert await events.data(2) == ["once", "next"]
    assert (first.status_code, repeat.status_code) == (201, 200)
    assert repeat.json() == first.json()


async def test_racing_repeats_store_one_message(stack, channel):
    posts = [stack.post(channel, json="once", headers={"Idempotency-Key": "k"}) for _ in range(10)]
    responses = await asyncio.gather(*posts)
    assert sorted(response.status_code for response in responses) == [200] * 9 + [201]
    assert await stack.stored(channel) == ["once"]


async def test_a_key_with_another_body_is_refused(stack, channel):
    await stack.post(channel, json="first", headers={"Idempotency-Key": "k"})
    response = await stack.post(channel, json="second", headers={"Idempotency-Key": "k"})
    assert problem(response) == (422, "key_reused")
    assert await stack.stored(channel) == ["first"]


async def test_a_key_belongs_to_one_sender_on_one_channel(stack, channel):
    attempts = [(channel, "a", "b:c"), (channel, "a:b", "c"), (channel, "b", "c"), (unique(), "b", "c")]
    for name, sender, key in attempts:
        response = await stack.post(name, json=1, params={"sender": sender}, headers={"Idempotency-Key": key})
        assert response.status_code == 201


async def test_a_key_is_forgotten_after_dedupe_for(stack):
    channel = unique("brief")

    async def is_stored():
        return (await stack.post(channel, json=1, headers={"Idempotency-Key": "k"})).status_code == 201

    assert await is_stored()
    await eventually(is_stored, "the key to be forgotten")


async def test_an_overlong_key_is_refused(stack, channel):
    response = await stack.post(channel, json=1, headers={"Idempotency-Key": "k" * 2000})
    assert problem(response) == (400, "bad_key")
