"""What a receiver gets, and what its answers lead to."""

import base64
import socketserver
import threading
from contextlib import contextmanager, suppress
from functools import partial

import pytest
from standardwebhooks import Webhook

from tests.support import eventually, route, unique
from tests.support.guards import HOOK_SECRET
from tests.support.memory import BOUND, peak
from tests.support.receivers import caught_up, state, state_when, webhook
from tests.support.scraping import Scrape, metered, reaches

pytestmark = pytest.mark.anyio


async def edit(stack, channel, id, data):
    response = await stack.writer.request("PUT", route("history", channel, id=id), json=data)
    assert response.status_code == 200, response.text


async def test_a_new_webhook_hears_its_channels_from_now_on(build_stack, hooked, receiver):
    earlier = build_stack(edges=0)
    await earlier.publish("thread:a", ["before"])
    stack = hooked(webhook("site", receiver.url, "*:a"), redis=earlier.redis)
    [id] = await stack.publish("thread:a", ["é"])
    await stack.publish("thread:b", ["another channel"])
    await stack.publish("open:a", ["no firehose"])
    await receiver.hears("é")
    await edit(stack, "thread:a", id, "new")
    await eventually(lambda: len(receiver.events()) == 2, "the edit")
    await stack.retract("thread:a", id)
    await eventually(lambda: len(receiver.events()) == 3, "the retraction")
    await stack.erase("thread:a")
    await caught_up(stack.writer)
    told = [(each["type"], each.get("target"), each.get("data")) for each in receiver.events()]
    assert told == [
        ("message", None, "é"),
        ("edited", id, "new"),
        ("retracted", id, None),
        ("deleted", None, None),
    ]
    assert len(receiver.calls) == 4


async def test_a_backlog_comes_in_order_in_bodies_that_any_framework_takes(hooked, receiver):
    stack, large = hooked(), "x" * 300_000
    sent = {unique("thread"): [f"{n:0{size}}" for n in range(600)] for size in (4, 10, 1000)}
    sent[unique("thread")] = ["before", large, "after"]
    receiver.open.clear()
    for channel, values in sent.items():
        await stack.publish(channel, values)
    receiver.open.set()
    await caught_up(stack.writer)
    events = receiver.events()
    assert {
        channel: [each["data"] for each in events if each["channel"] == channel] for channel in sent
    } == sent
    [oversized] = [call for call in receiver.calls if len(call.body) >= 100_000]
    assert [each["data"] for each in oversized.json()["events"]] == [large]
    assert len(receiver.calls) < 30


async def test_a_failed_request_is_repeated_as_it_was_and_no_redirect_is_followed(hooked, receiver):
    stack = hooked(writers=0)
    writer = metered(stack.add_writer)
    receiver.reply = (307, b"", {"Location": f"{receiver.url}/elsewhere"})
    await stack.publish("thread:a", [1])
    failing = await state_when(writer, lambda found: found["last_error"], "an error")
    assert "307" in failing["last_error"] and failing["lag"] > 0
    await stack.publish("thread:a", [2])
    receiver.reply = (None, b"")
    await state_when(writer, lambda found: "307" not in found["last_error"], "a second error")
    await reaches(writer, lambda lag: lag > 0, "webhook_lag_seconds", webhook="site")
    receiver.reply = (200, b"thanks")
    assert (await caught_up(writer))["last_error"] is None

    *attempts, last = receiver.calls
    assert len({(call.path, call.headers["webhook-id"], call.body) for call in attempts}) == 1
    assert attempts[0].headers["webhook-timestamp"] < attempts[-1].headers["webhook-timestamp"]
    assert last.headers["webhook-id"] != attempts[0].headers["webhook-id"]
    assert receiver.data() == [1, 2]
    await reaches(writer, 0, "webhook_lag_seconds", webhook="site")
    assert Scrape(writer)("webhook_events_total", webhook="site") == 2
    assert Scrape(writer)("webhook_failures_total", webhook="site") == len(attempts) - 1


async def test_text_that_was_removed_meanwhile_is_not_sent_again(hooked, receiver):
    stack = hooked()
    receiver.reply = (500, b"")
    receiver.open.clear()
    retracted, edited, _ = await stack.publish("thread:a", ["regret", "typo", "fine"])
    first = await receiver.next_call(after=0)
    assert b"regret" in first.body and b"typo" in first.body
    await stack.retract("thread:a", retracted)
    await edit(stack, "thread:a", edited, "mended")
    receiver.open.set()
    second = await receiver.next_call(after=1)
    receiver.reply = (204, b"")
    await caught_up(stack.writer)
    assert second.headers["webhook-id"] != first.headers["webhook-id"]
    assert not any(b"regret" in call.body or b"typo" in call.body for call in receiver.calls[1:])
    assert receiver.data() == ["mended", "fine"]


@contextmanager
def raw_receiver(answer):
    """Yields its URL. `answer(request, send, ended)` is given the first bytes of each connection."""
    ended = threading.Event()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                answer(self.request.recv(65536), self.request.sendall, ended)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            ended.set()
            server.shutdown()


def gigabyte(status, piece, pause, _, send, ended):
    send(b"HTTP/1.1 %d X\r\ncontent-length: 1000000000\r\n\r\n" % status)
    while not ended.wait(pause):
        send(piece)


async def test_only_the_status_counts_and_a_silent_receiver_holds_up_no_other(hooked, receiver):
    receiver.open.clear()
    with (
        raw_receiver(partial(gigabyte, 200, bytes(2**20), 0)) as floods,
        raw_receiver(partial(gigabyte, 200, b"x", 0.05)) as trickles,
        raw_receiver(partial(gigabyte, 500, bytes(2**20), 0)) as fails,
    ):
        urls = {"silent": receiver.url, "floods": floods, "trickles": trickles, "fails": fails}
        stack = hooked("".join(webhook(name, url) for name, url in urls.items()), fresh=True)
        for number in range(2):
            await stack.publish("thread:a", [number])
            await receiver.next_call(after=0)
            for name in "floods", "trickles":
                await caught_up(stack.writer, name)
        await state_when(stack.writer, lambda found: found["last_error"] == "status 500", "a 500", "fails")
        assert (await state(stack.writer, "silent"))["lag"] > 0
        assert peak(stack.writer) < BOUND


async def test_credentials_in_a_url_reach_the_receiver_alone(hooked, receiver):
    def echo(request, send, ended):
        send(request)
        ended.wait()

    def with_credentials(url):
        return url.replace("://", "://ann:hunter1@") + "/hunter2?key=hunter3"

    receiver.reply = (401, b"")
    with raw_receiver(echo) as echoes:
        tables = webhook("site", with_credentials(receiver.url)) + webhook("echo", with_credentials(echoes))
        stack = hooked(tables, writers=0, flags=["--log-level", "debug"])
        writer = metered(stack.add_writer)
        await stack.publish("thread:a", [1])
        for name in "site", "echo":
            await state_when(writer, lambda found: found["last_error"], "an error", name)
    call = receiver.calls[0]
    Webhook(HOOK_SECRET).verify(call.body, call.headers)
    assert call.path == "/hunter2?key=hunter3"
    assert call.headers["authorization"] == "Basic " + base64.b64encode(b"ann:hunter1").decode()
    assert "status 401" in writer.log
    assert (
        "hunter" not in writer.log + Scrape(writer).text + (await writer.request("GET", "/v1/webhooks")).text
    )
