"""The status, senders and hidden messages: with several workers, a silent edge and changed rules."""

import asyncio
import time

import pytest

from tailrace import Client
from tests.support import API_KEY, Sse, eventually, token
from tests.support.inside import look, on_the_bus

pytestmark = pytest.mark.anyio

RULE = '[[channels]]\nmatch = "comments:*"\nkeep_messages = {}\n[limits]\nburst_seconds = 0\n'


@pytest.mark.slow
async def test_workers_count_as_one_process_and_a_silent_edge_is_told(build_stack, channel):
    stack = on_the_bus(build_stack(edges=2, writers=2, edge_flags=["--workers", 2]), edge_workers=2)

    async def everyone():
        status = await look(stack.writer, "status")
        return len(status["edges"]) == len(status["writers"]) == 2 and "incomplete" not in status and status

    async with Sse(stack.edge).subscribe(channel, token=token(sub="ann")):
        edges = (await eventually(everyone, "all to answer"))["edges"]
        assert sorted((each["workers"], each["connections"]) for each in edges) == [(2, 0), (2, 1)]
        with stack.edges[1].paused():
            asked = (look(stack.writer, name) for name in ("status", "senders", "senders/ann"))
            status, senders, ann = await asyncio.gather(*asked)
    assert [each["connections"] for each in status["edges"]] == [1]
    assert senders["senders"] == [{"sender": "ann", "connections": 1}] and ann["connections"] == 1
    assert all("workers did not answer" in each["incomplete"] for each in (status, senders, ann))


@pytest.mark.slow
async def test_hidden_messages_are_shown_until_the_rule_is_put_back(build_stack):
    stack = build_stack(edges=0, config=RULE.format(100))
    await stack.publish("comments:1", range(30))

    async def hidden_under(count):
        stack.writer.kill()
        stack.config_path.write_text(RULE.format(count))
        stack.writer.restart()

        async def counted():
            answer = await look(stack.writer, "hidden")
            return answer["counted_at"] and answer

        return (await eventually(counted, "a sweep"))["hidden"]

    (each,) = await hidden_under(10)
    assert (each["match"], each["messages"]) == ("comments:*", 20)
    assert 86_000 < each["deletes_at"] / 1000 - time.time() <= 86_400
    with Client(writer=stack.writer.url, api_key=API_KEY) as client:
        assert [round(one.deletes_at.timestamp() * 1000) for one in client.hidden()] == [each["deletes_at"]]
    assert await hidden_under(100) == []
