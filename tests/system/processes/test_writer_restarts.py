"""SIGTERM on a writer: what it accepted is stored and answered, and it exits 0."""

import asyncio
import signal

import httpx
import pytest

from tests.support import RawHttp, eventually, route, wait_until
from tests.support.ports import is_listening

pytestmark = [pytest.mark.anyio, pytest.mark.interpreter]


@pytest.mark.parametrize("workers", [1, 2])
async def test_publishes_under_way_are_finished(build_stack, lane, workers, channel):
    stack = build_stack(lane=lane, writer_flags=["--workers", workers])
    writer = stack.writer
    with RawHttp(writer) as waiting, RawHttp(writer) as uploading, RawHttp(writer) as idle:
        for http in (waiting, uploading, idle):  # an answer shows that the connection was accepted
            http.send(http.request("POST", route("publish", "open:other"), body=b"1"))
            assert http.response().status_code == 201
        upload = uploading.request("POST", route("publish", channel), {"Expect": "100-continue"}, b"upload")
        uploading.send(upload[:-6])
        assert uploading.response().status_code == 100
        with stack.redis.paused():
            waiting.send(waiting.request("POST", route("publish", channel), body=b"waiting"))
            await writer.request("GET", "/healthz")
            writer.send_signal(signal.SIGTERM)
            wait_until(lambda: not is_listening(writer.port), "the writer to stop listening")
        assert waiting.response().status_code == 201
        uploading.send(upload[-6:])
        assert uploading.response().status_code == 201
        assert writer.wait() == 0
        assert idle.is_closed()
    assert [message["data"] for message in (await stack.history(channel))["messages"]] == [
        "waiting",
        "upload",
    ]
    assert "Traceback" not in writer.log


async def test_under_traffic_what_is_stored_is_exactly_what_was_acknowledged(build_stack, lane, channel):
    stack = build_stack(lane=lane)
    acknowledged = set()

    async def publish():
        async with stack.writer.client() as client:
            while True:
                try:
                    response = await client.post(route("publish", channel), json=1)
                except httpx.TransportError:
                    return
                assert response.status_code == 201
                acknowledged.add(response.json()["id"])

    publishers = asyncio.gather(*(publish() for _ in range(8)))
    await eventually(lambda: len(acknowledged) > 50, "traffic")
    stack.writer.send_signal(signal.SIGTERM)
    await publishers
    assert stack.writer.wait() == 0
    stored = (await stack.history(channel, limit=1000))["messages"]
    assert {message["id"] for message in stored} == acknowledged


async def test_a_publish_that_is_cut_short_gets_no_answer(build_stack, lane, channel):
    stack = build_stack(lane=lane, edges=0)
    writer = stack.writer
    with RawHttp(writer) as waiting, stack.redis.paused():
        waiting.send(waiting.request("POST", route("publish", channel), body=b"waiting"))
        await writer.request("GET", "/healthz")
        writer.send_signal(signal.SIGINT)
        wait_until(lambda: not is_listening(writer.port), "the writer to stop listening")
        writer.send_signal(signal.SIGINT)
        assert waiting.socket.recv(100) == b""
        assert writer.wait() == 0
