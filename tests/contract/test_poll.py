"""What only a long poll has: its answers, its timeout and its cursor."""

import asyncio
import signal
import time

import pytest

from tests.support import Poll, RawHttp, eventually, problem, route, unique
from tests.support.raw_streams import RawStream

pytestmark = pytest.mark.anyio


async def poll(edge, *channels, **query):
    response = await edge.request("GET", Poll(edge).target(*channels, **query))
    assert response.status_code == 200, response.text
    assert response.headers["content-type"].startswith("application/json")
    return response.json()


async def waiting(stack, channel, count=1):
    async def is_counted():
        return (await stack.info(channel))["subscribers"] == count

    await eventually(is_counted, f"{count} waiting polls")


async def test_without_a_cursor_the_answer_comes_at_once(stack, channel):
    ids = await stack.publish(channel, range(3))
    assert await poll(stack.edge, channel, timeout=300) == {
        "events": [{"type": "subscribed", "channel": channel, "id": ids[2], "head": ids[2]}],
        "cursor": ids[2],
    }
    answer = await poll(stack.edge, channel, timeout=300, last=2)
    assert [event.get("data", event["type"]) for event in answer["events"]] == ["subscribed", 1, 2]
    assert answer["cursor"] == ids[2]


async def test_with_a_cursor_what_follows_it_comes_at_once(stack, channel):
    ids = await stack.publish(channel, range(3))
    answer = await poll(stack.edge, channel, timeout=300, after=ids[0])
    assert ([event["id"] for event in answer["events"]], answer["cursor"]) == (ids[1:], ids[2])


async def test_a_poll_waits_for_the_next_message(stack, channel):
    (old,) = await stack.publish(channel, ["old"])
    async with asyncio.TaskGroup() as tasks:
        answer = tasks.create_task(poll(stack.edge, channel, timeout=300, after=old))
        await waiting(stack, channel)
        (new,) = await stack.publish(channel, ["new"])
    message = {"type": "message", "channel": channel, "id": new, "data": "new"}
    assert answer.result() == {"events": [message], "cursor": new}


@pytest.mark.parametrize("timeout", [0, 0.3])
async def test_a_timeout_is_an_empty_answer_with_the_same_cursor(stack, channel, timeout):
    (id,) = await stack.publish(channel, [1])
    started = time.monotonic()
    assert await poll(stack.edge, channel, timeout=timeout, after=id) == {"events": [], "cursor": id}
    assert time.monotonic() - started > timeout - 0.05


async def test_a_bad_timeout_is_refused(stack, channel):
    for timeout in ["-1", "300.5", "soon", "nan", "inf", "9" * 5000]:
        response = await stack.edge.request("GET", route("poll", channel, timeout=timeout))
        assert problem(response) == (400, "bad_parameter"), timeout


async def test_no_answer_may_be_cached(stack, channel):
    (id,) = await stack.publish(channel, [1])
    for target, status in [
        (route("poll", channel), 200),
        (route("poll", channel, after="0"), 200),
        (route("poll", channel, after=id, timeout=0.01), 200),
        (route("poll", channel, after="now"), 400),
        (route("poll", unique("private")), 401),
        (route("poll", "unruled"), 404),
    ]:
        response = await stack.edge.request("GET", target, headers={"If-None-Match": "*"})
        assert (response.status_code, response.headers["cache-control"]) == (status, "no-store"), target
        assert response.headers["access-control-allow-origin"] == "*"


async def test_one_cursor_covers_several_channels_on_any_edge(stack):
    a, b = unique(), unique()
    cursor = (await poll(stack.edge, a, b))["cursor"]
    for n, edge in enumerate(stack.edges * 2):
        channel = (a, b)[n // 2]
        await stack.publish(channel, [n])
        answer = await poll(edge, b, a, after=cursor)
        assert [(event["channel"], event["data"]) for event in answer["events"]] == [(channel, n)]
        cursor = answer["cursor"]
    assert (await poll(stack.edge, a, b, after=cursor, timeout=0))["events"] == []


async def test_a_lost_answer_can_be_asked_for_again(stack, channel):
    ids = await stack.publish(channel, range(3))
    first = await poll(stack.edge, channel, after=ids[0])
    assert await poll(stack.edge, channel, after=ids[0]) == first


async def test_a_large_backlog_comes_in_several_answers(stack, channel):
    for n in range(12):
        await stack.post(channel, json=[n, "x" * 1_000_000])
    answers, cursor = [], "0"
    while sum(map(len, answers)) < 12:
        answer = await poll(stack.edge, channel, after=cursor)
        answers.append([event["data"][0] for event in answer["events"]])
        cursor = answer["cursor"]
    assert [n for answer in answers for n in answer] == list(range(12))
    assert len(answers) > 1


async def test_a_poll_whose_client_left_is_let_go(stack, channel):
    with RawHttp(stack.edge) as http:
        http.send(http.request("GET", route("poll", channel, after="0", timeout=300)))
        await waiting(stack, channel)
    await waiting(stack, channel, 0)


async def test_polls_follow_each_other_on_one_connection(stack, channel):
    cursor = "0"
    with RawHttp(stack.edge) as http:
        for n in range(3):
            http.send(http.request("GET", route("poll", channel, after=cursor)))
            await stack.publish(channel, [n])
            answer = http.response().json()
            assert [event["data"] for event in answer["events"]] == [n]
            cursor = answer["cursor"]


async def test_a_stopping_edge_answers_its_waiting_polls(build_stack, lane, channel):
    stack = build_stack(lane=lane)
    (id,) = await stack.publish(channel, [1])
    # A poll is counted while the edge still reads its channel, so have another client get that read done.
    with RawStream(stack.edge, "sse", channel) as stream:
        stream.read_until(b"subscribed")
        async with asyncio.TaskGroup() as tasks:
            answer = tasks.create_task(poll(stack.edge, channel, timeout=300, after=id))
            await waiting(stack, channel, 2)
            stack.edge.send_signal(signal.SIGTERM)
    assert answer.result() == {"events": [], "cursor": id}
    assert stack.edge.wait() == 0
